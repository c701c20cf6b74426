"""The ways in which `translate` writes a stream's words. Each flushes as it goes."""

import json
import sys
from typing import Literal

from rich.live import Live
from rich.table import Table
from rich.text import Text

from simultrans.live.captions import Captions
from simultrans.live.session import Word


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


class Writer:
    def heard(self, text: str) -> None:
        """A source word of the current sentence."""

    def word(self, word: Word, time: float) -> None:
        raise NotImplementedError

    def end_line(self) -> None:
        """A sentence is over."""

    def close(self) -> None:
        """Nothing more will come."""


class TextWriter(Writer):
    def __init__(self, gap: str) -> None:
        self.gap, self._open = gap, False

    def word(self, word: Word, time: float) -> None:
        _write(self.gap + word if self._open else word.lstrip())
        self._open = True

    def end_line(self) -> None:
        _write("\n")
        self._open = False


class JSONWriter(Writer):
    def word(self, word: Word, time: float) -> None:
        fields = {
            "line": word.line,
            "word": word.strip(),
            "read": word.read,
            "time": round(time, 3),
        }
        _write(json.dumps(fields, ensure_ascii=False) + "\n")


class CaptionWriter(Writer):
    def __init__(self, kind: Literal["vtt", "srt"], gap: str) -> None:
        self._captions = Captions(kind, gap, _write)

    def word(self, word: Word, time: float) -> None:
        self._captions.add(word, time)

    def end_line(self) -> None:
        self._captions.end_cue()

    close = end_line


class SideBySide(Writer):
    """For a terminal: the source on the left, and its translation growing on the right."""

    def __init__(self, source_gap: str, target_gap: str) -> None:
        self._gaps, self._sides = (source_gap, target_gap), ["", ""]
        self._live = Live(auto_refresh=False, transient=True, redirect_stdout=False)
        self._live.start()

    def _row(self) -> Table:
        table = Table.grid(padding=(0, 3), expand=True)
        for style in ("dim", "bold"):
            table.add_column(style=style, ratio=1, overflow="fold")
        printable = ("".join(filter(str.isprintable, side)).strip() for side in self._sides)
        table.add_row(*map(Text, printable))
        return table

    def _add(self, side: int, text: str) -> None:
        self._sides[side] += self._gaps[side] + text
        self._live.update(self._row(), refresh=True)

    def heard(self, text: str) -> None:
        self._add(0, text)

    def word(self, word: Word, time: float) -> None:
        self._add(1, word)

    def end_line(self) -> None:
        row, self._sides = self._row(), ["", ""]
        self._live.update(self._row())
        self._live.console.print(row)

    def close(self) -> None:
        self._live.stop()
