"""What a talk has said in one language. A count of its words is a place in it, for good."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from simultrans.data import units
from simultrans.rooms.events import Timed


@dataclass
class Line:
    words: Timed = field(default_factory=list)
    source: str = ""
    rewritten: str | None = None  # It stands in place of the words.

    @property
    def text(self) -> str:
        if self.rewritten is not None:
            return self.rewritten
        return "".join(text for text, _ in self.words)

    def timed(self) -> Timed:
        """A rewritten line's words are spread over the time of those that were said."""
        if self.rewritten is None:
            return [(text, time) for text, time in self.words if text]
        if self.rewritten.startswith(" "):
            texts = [f" {word}" for word in self.rewritten.split()]
        else:
            texts = [units.spell(char) for char in units.split(self.rewritten, "char")]
        first, last = (self.words[0][1], self.words[-1][1]) if self.words else (0.0, 0.0)
        step = (last - first) / max(len(texts) - 1, 1)
        return [(text, first + step * place) for place, text in enumerate(texts)]


class Transcript:
    def __init__(self, language: str) -> None:
        self.language = language
        self.lines: dict[int, Line] = {}
        self.places: list[int] = []  # The line of each word.
        self._starts: dict[int, int] = {}  # The place of each line's first word.
        self.revised: set[int] = set()  # Lines that have changed since they were said.
        self.revisions = 0  # How often that has happened,
        self.revised_at = 0  # and the count of words when it last did.
        self.amended: set[int] = set()  # Lines whose source grew after their last word.

    def add(self, number: int, words: Timed, source: str) -> None:
        if not words and number in self.lines:
            self.amended.add(number)
        line = self.lines.setdefault(number, Line())
        self._starts.setdefault(number, len(self.places))
        line.words += ((text, time) for text, time in words)
        line.source = source
        self.places += [number] * len(words)

    def revise(self, number: int, line: Line) -> None:
        self.lines[number] = line
        self._starts.setdefault(number, len(self.places))
        self.revised.add(number)
        self.revisions += 1
        self.revised_at = len(self.places)

    def blank(self, number: int) -> None:
        if line := self.lines.get(number):
            self.lines[number] = Line([("", time) for _, time in line.words])
        self.revised.discard(number)

    def text(self, number: int, start: int, stop: int) -> str:
        """Of a line, between two places. All of a rewritten line stands at its first place."""
        line = self.lines[number]
        first = self._starts[number]
        if line.rewritten is not None:
            return line.rewritten if start <= first else ""
        words = line.words[max(start - first, 0) : max(stop - first, 0)]
        return "".join(text for text, _ in words)

    def between(self, start: int, stop: int) -> list[dict[str, Any]]:
        """The text to add to each line, and all of that line's source."""
        last = [n for n in self.places[max(start - 1, 0) : start] if n in self.amended]
        return [
            {"line": n, "text": self.text(n, start, stop), "source": self.lines[n].source}
            for n, _ in groupby(last + self.places[start:stop])
        ]

    def revised_before(self, stop: int) -> list[dict[str, Any]]:
        """The whole text, up to that place, of each line that has changed."""
        return [
            {"line": n, "text": self.text(n, 0, stop), "source": self.lines[n].source}
            for n in sorted(self.revised)
            if self._starts[n] < stop or not self.lines[n].words
        ]
