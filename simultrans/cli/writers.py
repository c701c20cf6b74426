"""The ways in which `translate` writes a stream's words. Each flushes as it goes."""

import json
import sys
from collections.abc import Sequence

from rich.live import Live
from rich.table import Table
from rich.text import Text

from simultrans.live.formats.captions import Captions
from simultrans.live.session import Word


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def record(line: int, text: str, read: int, joins: bool, **more: float) -> str:
    """A word as a line of JSON."""
    fields = {"line": line, "word": text.strip(), "read": read, **more}
    return json.dumps(fields | ({"joins": True} if joins else {}), ensure_ascii=False)


class Writer:
    def heard(self, source: Sequence[str]) -> None:
        """The source words of the current sentence."""

    def word(self, word: Word) -> None:
        raise NotImplementedError

    def tick(self, time: float) -> None:
        """Time has passed."""

    def end_line(self, source: Sequence[str]) -> None:
        """A sentence is over."""

    def close(self) -> None:
        """Nothing more will come."""


class TextWriter(Writer):
    def __init__(self, gap: str) -> None:
        self.gap = gap
        self._open = False

    def word(self, word: Word) -> None:
        if not self._open:
            _write(word.lstrip())
        else:
            _write(word if word.joins else self.gap + word)
        self._open = True

    def end_line(self, source: Sequence[str]) -> None:
        _write("\n")
        self._open = False


class JSONWriter(Writer):
    def word(self, word: Word) -> None:
        _write(record(word.line, word, word.read, word.joins, time=round(word.time, 3)) + "\n")


class CaptionWriter(Writer):
    def __init__(
        self, kind: str, gap: str, language: str, source_gap: str | None, live: bool
    ) -> None:
        """With a `source_gap`, each cue shows the source words settled since the last. A cue
        that is `live` starts when its first word was committed, and any other with its source."""
        self._captions = Captions(kind, gap, _write, language)
        self._source_gap = source_gap
        self._shown = 0
        self._live = live

    def word(self, word: Word) -> None:
        self._captions.add(word, word.time if self._live else word.spoken, word.joins)
        self._show(word.source[: word.settled])

    def _show(self, source: Sequence[str]) -> None:
        if self._source_gap is not None:
            self._captions.source += "".join(self._source_gap + w for w in source[self._shown :])
            self._shown = max(self._shown, len(source))

    def tick(self, time: float) -> None:
        if self._live:
            self._captions.tick(time)

    def end_line(self, source: Sequence[str]) -> None:
        self._show(source)
        self._captions.end_cue()
        self._shown = 0

    def close(self) -> None:
        self.end_line(())


class SideBySide(Writer):
    """For a terminal: the source on the left, and its translation growing on the right."""

    def __init__(self, source_gap: str, target_gap: str) -> None:
        self._gaps = (source_gap, target_gap)
        self._sides = ["", ""]
        self._live = Live(auto_refresh=False, transient=True, redirect_stdout=False)
        self._live.start()

    def _row(self) -> Table:
        table = Table.grid(padding=(0, 3), expand=True)
        for style in ("dim", "bold"):
            table.add_column(style=style, ratio=1, overflow="fold")
        table.add_row(*(Text(side.strip()) for side in self._sides))
        return table

    def heard(self, source: Sequence[str]) -> None:
        self._sides[0] = self._gaps[0].join(source)
        self._live.update(self._row(), refresh=True)

    def word(self, word: Word) -> None:
        self._sides[1] += word if word.joins else self._gaps[1] + word
        self.heard(word.source)

    def end_line(self, source: Sequence[str]) -> None:
        row = self._row()
        self._sides = ["", ""]
        self._live.update(self._row())
        self._live.console.print(row)

    def close(self) -> None:
        self._live.stop()
