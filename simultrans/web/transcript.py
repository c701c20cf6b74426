"""What a room has said in one language. It only grows, so a count of words is a place in it."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from simultrans.live.formats.captions import FORMATS, Captions

DOWNLOADS = {"txt": "text/plain", "srt": "application/x-subrip", "vtt": "text/vtt"}


class Entry(NamedTuple):
    line: int
    text: str  # With the space before it, if it takes one.
    time: float


class Transcript:
    def __init__(self, language: str, gap: str) -> None:
        """`gap` stands between words."""
        self.language, self.gap = language, gap
        self.entries: list[Entry] = []
        self.sources: dict[int, str] = {}  # By line.

    @property
    def next_line(self) -> int:
        return self.entries[-1].line + 1 if self.entries else 0

    def add(self, line: int, words: Iterable[tuple[str, float]], source: str) -> None:
        self.entries += (Entry(line, text, time) for text, time in words)
        self.sources[line] = source

    def lines(self, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
        """The text to add to each line, and all of that line's source."""
        return [
            {"line": line, "text": "".join(e.text for e in entries), "source": self.sources[line]}
            for line, entries in groupby(self.entries[start:stop], key=lambda entry: entry.line)
        ]

    def download(self, kind: str) -> str:
        if kind not in FORMATS:
            return "".join(line["text"].strip() + "\n" for line in self.lines())
        parts: list[str] = []
        captions = Captions(kind, self.gap, parts.append, self.language)
        for _, entries in groupby(self.entries[:], key=lambda entry: entry.line):
            for _, text, time in entries:
                joins = not text.startswith(self.gap)
                captions.add(text.removeprefix(self.gap), time, joins)
            captions.end_cue()
        return "".join(parts)
