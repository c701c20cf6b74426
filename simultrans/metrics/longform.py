"""Scoring a whole talk as IWSLT does: its words are dealt to the reference's segments, and latency
is LongYAAL. The definitions are those of OmniSTEval 0.1.10, given no language."""

import unicodedata
from collections.abc import Sequence

import numpy as np

_MARKS = frozenset(".!?,;:-()。！？，；：—（）ー")
_MATCH, _SKIP_REFERENCE, _SKIP_WORD = range(3)


class _Similarity:
    """The share of two words' characters that both have. A lone mark is like no word at all."""

    def __init__(self, words: Sequence[str], others: Sequence[str]) -> None:
        alphabet = {char: i for i, char in enumerate(set("".join([*words, *others])))}
        self._columns = [[alphabet[char] for char in set(other)] for other in others]
        self._other_is_mark = [other in _MARKS for other in others]
        self._has = np.zeros((len(alphabet), len(words)), bool)
        for i, word in enumerate(words):
            self._has[[alphabet[char] for char in word], i] = True
        self._sizes = self._has.sum(0)
        self._is_mark = np.array([word in _MARKS for word in words], bool)

    def __call__(self, other: int) -> np.ndarray:
        """Of each word to one of the others."""
        shared = self._has[self._columns[other]].sum(0)
        share = shared / (self._sizes + len(self._columns[other]) - shared)
        return np.where(self._is_mark == self._other_is_mark[other], share, -np.inf)


def _folded(words: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFKC", word).lower() for word in words]


def resegment(words: Sequence[str], references: Sequence[Sequence[str]]) -> list[int]:
    """For each of a talk's words, the index of its segment."""
    owners = [index for index, reference in enumerate(references) for _ in reference]
    if not owners:
        return [0] * len(words)
    similarity = _Similarity(_folded(words), _folded([w for r in references for w in r]))
    # The best monotone matching, a row for each reference word. Gaps are free.
    moves = np.empty((len(owners), len(words)), np.int8)
    totals = np.zeros(len(words) + 1)
    for row in range(len(owners)):
        matched = totals[:-1] + similarity(row)
        above = totals[1:]
        best = np.maximum.accumulate(np.maximum(matched, above))
        moves[row] = np.select(
            [matched >= best, above >= best], [_MATCH, _SKIP_REFERENCE], _SKIP_WORD
        )
        totals = np.concatenate([[0], best])

    before: list[tuple[int, bool]] = []  # For each word, the reference word at or before it.
    row = len(owners) - 1
    while (column := len(words) - 1 - len(before)) >= 0:
        move = moves[row, column] if row >= 0 else _SKIP_WORD
        if move != _SKIP_REFERENCE:
            before.append((row, move == _MATCH))
        row -= move != _SKIP_WORD

    # An unmatched word stays with the reference word before it, until one is more like the next.
    chosen: list[int] = []
    for column, (row, is_matched) in enumerate(reversed(before)):
        if not is_matched and row + 1 < len(owners):
            passed = row < 0 or (chosen and chosen[-1] > row)
            row += bool(passed or similarity(row + 1)[column] > similarity(row)[column])
        chosen.append(row)
    return [owners[row] for row in chosen]


def word_lags(
    times: Sequence[float], duration: float, reference_length: int, talk_end: float
) -> list[float]:
    """Of one segment, behind an even writer. Their mean is its LongYAAL. `times` and `talk_end`
    count from its start, and words written once the talk is over are left out."""
    pace = duration / max(len(times), reference_length, 1)
    return [time - i * pace for i, time in enumerate(times) if time < talk_end]
