"""Grouping committed words into caption cues, and writing those as WebVTT or SRT."""

import html
import re
import unicodedata
from collections.abc import Callable
from typing import Literal

_COLUMNS = 42
_LINES = 2
_TRAILING = frozenset(".,;:!?。、！？")  # Committed on their own, they join the word before.
_LONGEST_SECONDS = 6.0
_SHORTEST_SECONDS = 1.0
_COLUMNS_PER_SECOND = 21  # A quick reader's pace. It is above that of speech, so no backlog grows.


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


class Captions:
    """A cue starts when its first word is committed, and is written when it is full or its
    sentence ends. Cues never overlap."""

    def __init__(self, kind: Literal["vtt", "srt"], gap: str, write: Callable[[str], None]) -> None:
        """`gap` stands between words."""
        self.kind, self.gap, self.write = kind, gap, write
        self._lines: list[str] = []
        self._start = self._latest = self._free_from = 0.0
        self._count = 0
        if kind == "vtt":
            write("WEBVTT\n\n")

    def add(self, word: str, time: float) -> None:
        if self._lines and word in _TRAILING and _width(self._lines[-1]) < _COLUMNS:
            self._lines[-1] += word
        else:
            if self._lines and time - self._start > _LONGEST_SECONDS:
                self.end_cue()
            self._append(word, time)
        self._latest = time

    def _append(self, word: str, time: float) -> None:
        if self._lines and _width(joined := self._lines[-1] + self.gap + word) <= _COLUMNS:
            self._lines[-1] = joined
            return
        if len(self._lines) == _LINES:
            self._latest = time  # A full cue stays up until the next is ready.
            self.end_cue()
        if not self._lines:
            self._start = time
        self._lines.append(word.strip())

    def end_cue(self) -> None:
        if not self._lines:
            return
        start = max(self._start, self._free_from)
        needed = max(_SHORTEST_SECONDS, sum(map(_width, self._lines)) / _COLUMNS_PER_SECOND)
        self._free_from = end = max(self._latest, start + needed)
        self._count += 1
        number = f"{self._count}\n" if self.kind == "srt" else ""
        text, self._lines = "\n".join(map(self._escape, self._lines)), []
        self.write(f"{number}{self._stamp(start)} --> {self._stamp(end)}\n{text}\n\n")

    def _stamp(self, seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        point = "." if self.kind == "vtt" else ","
        return (
            f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{point}{milliseconds:03d}"
        )

    def _escape(self, text: str) -> str:
        text = html.escape(text, quote=False)
        if self.kind == "vtt":
            return text
        # SRT players differ on entities, so a harmless "&" is left bare. They also obey {\an8}.
        text = re.sub(r"&amp;(?![#\w]+;)", "&", text)
        return text.replace("{", "{\u2060")
