"""What a room has said in one language. It only grows, so a count of words is a place in it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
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
    def __init__(self, language: str, gap: str) -> None:
        """`gap` stands between words."""
        self.language, self.gap = language, gap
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
            for line, entries in groupby(amended + self.entries[start:stop], key=_line_of)
        ]

    def download(self, kind: str) -> str:
        """Another thread may ask for it while words are added."""
        lines = groupby(self.entries[:], key=_line_of)
        if kind not in FORMATS:
            return "".join("".join(e.text for e in line).strip() + "\n" for _, line in lines)
        parts: list[str] = []
        captions = Captions(kind, self.gap, parts.append, self.language)
        for _, entries in lines:
            for _, text, time in entries:
                joins = not text.startswith(self.gap)
                captions.add(text.removeprefix(self.gap), time, joins)
            captions.end_cue()
        return "".join(parts)
