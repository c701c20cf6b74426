"""Where a caption's text is best broken: into lines, and into cues."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import budoux
import regex

from simultrans.data import units
from simultrans.data.languages import language_code, short_tag
from simultrans.live.text.lexicon import function_words

CLOSING_MARKS = frozenset(".,;:!?。、，！？")
_STRAY = 12  # A line of fewer columns beside a long one looks lost.
_MOST_WORDS = 32  # In a cue.
_LOOSELY = 1.25  # A line that cannot be broken may be so many times as long.


class Limits(NamedTuple):
    """In columns, of which a Chinese, Japanese or Korean character takes two."""

    line: int = 42
    per_second: int = 17


# The usual ones for adults, as Netflix's style guides give them.
_LIMITS = {
    "ar": Limits(42, 20),
    "en": Limits(42, 20),
    "hi": Limits(42, 22),
    "ja": Limits(26, 8),
    "ko": Limits(32, 24),
    "th": Limits(35, 17),
    "yue": Limits(32, 18),
    "zh": Limits(32, 18),
}
_PHRASE_PARSERS = {
    "ja": budoux.load_default_japanese_parser,
    "th": budoux.load_default_thai_parser,
    "yue": budoux.load_default_traditional_chinese_parser,
    "zh": budoux.load_default_simplified_chinese_parser,
    "zh-Hant": budoux.load_default_traditional_chinese_parser,
}
# A character with all that is drawn on it, or a word in Latin letters, and the marks around it.
_CHARACTER = regex.compile(
    rf"\s*[「（『]*(?:[!-~\p{{Latin}}]+\p{{M}}*|\X)[{''.join(CLOSING_MARKS)}」）』ー]*"
)


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


@cache
def _phrase_parser(language: str) -> budoux.Parser | None:
    load = _PHRASE_PARSERS.get(short_tag(language)) if language else None
    return load() if load else None


class Layout:
    def __init__(self, language: str, gap: str | None = None) -> None:
        """`gap` stands between words."""
        self.gap = units.gap(units.unit_of(language)) if gap is None else gap
        self.limits = _LIMITS.get(language_code(language), Limits())
        self._language = language
        self._function_words = function_words(language)

    def words(self, text: str) -> list[str]:
        """What no break may part. A closing mark stays with what it closes."""
        if self.gap:
            return re.findall(r"(?:[«„] )?\S+(?: [»;:!?]+[.,]?(?!\S))*", text)
        text = text.rstrip()
        parser = _phrase_parser(self._language)
        starts = set(accumulate(map(len, parser.parse(text)))) if parser and text else None
        words: list[str] = []
        for found in _CHARACTER.finditer(text):
            opens = starts is None or found.start() in starts or found[0][0] == " "
            if not words or opens or width(words[-1] + found[0]) > self.limits.line:
                words.append("")
            words[-1] += found[0]
        return words

    def reading_seconds(self, words: Sequence[str]) -> float:
        return width(self.join(words)) / self.limits.per_second

    def fits_loosely(self, words: Sequence[str]) -> bool:
        return width(self.join(words)) <= _LOOSELY * self.limits.line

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
        return list(map(self.join, found[1])) if found else None

    def _best_lines(self, words: Sequence[str]) -> tuple[float, list[Sequence[str]]] | None:
        columns = self.limits.line
        if (size := width(self.join(words))) <= columns:
            return 0, [words]
        options = []
        for cut in range(1, len(words)) if size <= 2 * columns + 1 else ():
            lines = [words[:cut], words[cut:]]
            short, long = sorted(width(self.join(line)) for line in lines)
            if long <= columns:
                stray = 25 if short < _STRAY else 0
                options.append((self.break_cost(words, cut) + (long - short) / 2 + stray, lines))
        return min(options, default=None)

    def wrap(self, words: Sequence[str]) -> list[str]:
        """In two lines if they fit, and else in more."""
        return list(map(self.join, self.wrapped(words)))

    def wrapped(self, words: Sequence[str]) -> list[Sequence[str]]:
        """The words of each of those lines."""
        parts = [words] if len(words) < 2 or self._best_lines(words) else self.cues(words, 1)
        return [line for part in parts for line in (self._best_lines(part) or (0, [part]))[1]]

    def cues(self, words: Sequence[str], fewest: int) -> list[Sequence[str]]:
        """Parts of about equal length, each of which fits two lines."""
        size = width(self.join(words))
        count = min(max(fewest, math.ceil(size / (2 * self.limits.line))), len(words))

        def cost(start: int, stop: int) -> float:
            if not (found := self._best_lines(words[start:stop])):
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
            starts = range(max(stop - _MOST_WORDS, 0), stop)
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
