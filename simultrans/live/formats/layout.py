"""Where a caption's text is best broken: into lines, and into cues."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise

from simultrans.data import units
from simultrans.live.text.lexicon import function_words

COLUMNS = 42
COLUMNS_PER_SECOND = 21  # A quick reader's pace. It is above that of speech, so no backlog grows.
CLOSING_MARKS = frozenset(".,;:!?。、，！？")
_STRAY = 12  # A line of fewer columns beside a long one looks lost.
_MOST_WORDS = 90  # In a cue, where each is a character.


def width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


class Layout:
    def __init__(self, language: str, gap: str | None = None) -> None:
        """`gap` stands between words."""
        self.gap = units.gap(units.unit_of(language)) if gap is None else gap
        self._function_words = function_words(language)

    def words(self, text: str) -> list[str]:
        """What no break may part. A closing mark stays with what it closes."""
        if self.gap:
            return re.findall(r"(?:[«„] )?\S+(?: [»;:!?]+[.,]?(?!\S))*", text)
        return re.findall(rf"\s*(?:[!-~]+|\S)[{''.join(CLOSING_MARKS)}」）]*", text)

    def join(self, words: Sequence[str]) -> str:
        return self.gap.join(words).strip()

    def break_cost(self, words: Sequence[str], cut: int) -> float:
        """A break is best after a mark, then before a function word, and worst after one or
        within a name."""
        before = words[cut - 1]
        after = words[cut]
        if before[-1] in CLOSING_MARKS:
            return -20
        if before.lower() in self._function_words or before[0].isdigit():
            return 12
        if before[0].isupper() and (after[0].isdigit() or after[0].isupper()):
            return 18
        return -6 if after.lower() in self._function_words else 0

    def lines(self, words: Sequence[str]) -> list[str] | None:
        """One line, or two broken at a phrase. None if they cannot hold the words."""
        found = self._best_lines(words)
        return found[1] if found else None

    def _best_lines(self, words: Sequence[str]) -> tuple[float, list[str]] | None:
        if (size := width(self.join(words))) <= COLUMNS:
            return 0, [self.join(words)]
        options = []
        for cut in range(1, len(words)) if size <= 2 * COLUMNS + 1 else ():
            lines = [self.join(words[:cut]), self.join(words[cut:])]
            short, long = sorted(map(width, lines))
            if long <= COLUMNS:
                cost = (
                    self.break_cost(words, cut) + (long - short) / 2 + (25 if short < _STRAY else 0)
                )
                options.append((cost, lines))
        return min(options, default=None)

    def wrap(self, words: Sequence[str]) -> list[str]:
        """In two lines if they fit, and else in more."""
        parts = [words] if len(words) < 2 or self.lines(words) else self.cues(words, 1)
        return [line for part in parts for line in self.lines(part) or [self.join(part)]]

    def cues(self, words: Sequence[str], fewest: int) -> list[Sequence[str]]:
        """Parts of about equal length, each of which fits two lines."""
        size = width(self.join(words))
        count = min(max(fewest, math.ceil(size / (2 * COLUMNS))), len(words))

        def cost(start: int, stop: int) -> float:
            if stop - start > _MOST_WORDS or not (found := self._best_lines(words[start:stop])):
                return 100 if stop - start == 1 else math.inf
            own = width(self.join(words[start:stop]))
            return (
                30
                + max(found[0], 0) / 2
                + (own - size / count) ** 2 / 60
                + (40 if own < _STRAY else 0)
            )

        # The cheapest way to reach each place, with the place before.
        best: list[tuple[float, int]] = [(0, 0)]
        for stop in range(1, len(words) + 1):
            cut = self.break_cost(words, stop) if stop < len(words) else 0
            starts = range(max(stop - _MOST_WORDS // (3 if self.gap else 1), 0), stop)
            best.append(min((best[start][0] + cost(start, stop) + cut, start) for start in starts))
        cuts = [len(words)]
        while cuts[0]:
            cuts.insert(0, best[cuts[0]][1])
        return [words[start:stop] for start, stop in pairwise(cuts)]

    def share_out(self, words: Sequence[str], sizes: Sequence[int]) -> list[Sequence[str]]:
        """A part for each size, about in proportion, and none empty while words remain."""
        ends = list(accumulate((width(word) + len(self.gap) for word in words), initial=0))
        cuts = [0]
        for number, reached in enumerate(accumulate(sizes[:-1]), 1):
            wanted = ends[-1] * reached / sum(sizes)
            least = min(cuts[-1] + 1, len(words))
            places = range(least, max(len(words) - (len(sizes) - number), least) + 1)
            costs = {
                place: abs(ends[place] - wanted) * 1.5
                + (self.break_cost(words, place) if 0 < place < len(words) else 0)
                for place in places
            }
            cuts.append(min(costs, key=costs.__getitem__))
        return [words[start:stop] for start, stop in pairwise([*cuts, len(words)])]
