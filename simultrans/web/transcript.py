"""What a room has said in one language. It only grows, so a count of words is a place in it."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from simultrans.data import units
from simultrans.live.formats.captions import FORMATS, Captions

DOWNLOADS = {"txt": "text/plain", "srt": "application/x-subrip", "vtt": "text/vtt"}


class Entry(NamedTuple):
    line: int
    text: str  # With the space before it, if it takes one.
    time: float


def _line_of(entry: Entry) -> int:
    return entry.line


class Transcript:
    def __init__(self, language: str, struck: Container[int]) -> None:
        """The `struck` lines keep their places, and show no text."""
        self.language = language
        self._struck = struck
        self.entries: list[Entry] = []
        self.sources: dict[int, str] = {}  # By line.
        self.amended: set[int] = set()  # Lines whose source changed after their last word.

    def add(self, line: int, words: Sequence[tuple[str, float]], source: str) -> None:
        if not words and self.sources.get(line, source) != source:
            self.amended.add(line)
        self.entries += (Entry(line, text, time) for text, time in words)
        self.sources[line] = source

    def timed_words(self, line: int, unit: units.Unit) -> list[tuple[str, float]]:
        span = (find(self.entries, line, key=_line_of) for find in (bisect_left, bisect_right))
        entries = self.entries[slice(*span)]
        return [(word, e.time) for e in entries for word in units.split_rest(e.text, unit)]

    def lines(self, start: int, stop: int) -> list[dict[str, Any]]:
        """The text to add to each line, and all of that line's source."""
        last = self.entries[start - 1 : start]
        amended = [entry._replace(text="") for entry in last if entry.line in self.amended]
        return [
            {"line": line, "text": "".join(e.text for e in entries), "source": self.sources[line]}
            if line not in self._struck
            else {"line": line, "text": "", "source": ""}
            for line, entries in groupby(amended + self.entries[start:stop], key=_line_of)
        ]

    def download(self, kind: str) -> str:
        """Another thread may ask for it while words are added."""
        lines = groupby([e for e in self.entries[:] if e.line not in self._struck], key=_line_of)
        if kind not in FORMATS:
            return "".join("".join(e.text for e in line).strip() + "\n" for _, line in lines)
        parts: list[str] = []
        captions = Captions(kind, " ", parts.append, self.language)
        for _, group in lines:
            entries = list(group)
            captions.layout.gap = gap = " " if entries[0].text.startswith(" ") else ""
            for _, text, time in entries:
                captions.add(text.removeprefix(gap), time, not text.startswith(gap))
            captions.end_cue()
        return "".join(parts)
