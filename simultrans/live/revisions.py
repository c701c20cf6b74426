"""A recogniser's guesses at one utterance, each of which replaces the one before."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from simultrans.live.segmentation.linear import bare

_NEGATIONS = frozenset({"no", "not", "never", "nicht", "kein", "keine", "nie", "ne", "pas"})
_COMPARED = 24  # Of what is already out, only the end tells where a new guess goes on.
_UNLIKE = 1.5


@lru_cache(1 << 12)
def _difference(old: str, new: str) -> float:
    """Less than dropping the old word costs only if the new one is a respelling of it."""
    old, new = bare(old), bare(new)
    if old == new:
        return 0.0
    negations = [word in _NEGATIONS or word.endswith(("n't", "n’t")) for word in (old, new)]
    if negations[0] != negations[1]:
        return _UNLIKE
    as_digits = new[:1].isdigit() and not old[:1].isdigit()
    return 0.5 if as_digits or SequenceMatcher(None, old, new).ratio() >= 0.6 else _UNLIKE


def covered(old: Sequence[str], guess: Sequence[str]) -> tuple[int, float]:
    """How many first words of `guess` stand for the `old` ones, and the edits that takes."""
    same = 0
    while same < min(len(old), len(guess)) and bare(old[same]) == bare(guess[same]):
        same += 1
    old, rest = old[same:], guess[same:]
    skipped = max(len(old) - _COMPARED, 0)
    costs = [float(abs(count - skipped)) / (2 if skipped else 1) for count in range(len(rest) + 1)]
    for word in old[skipped:]:
        above, costs = costs, [costs[0] + 1]
        for i, new in enumerate(rest):
            costs.append(min(above[i] + _difference(word, new), above[i + 1] + 1, costs[i] + 1))
    # Of equal readings the longest, so that a word inserted before the last one does not double it.
    count = min(range(len(costs)), key=lambda count: (costs[count], -count))
    return same + count, costs[count]


class Utterance:
    def __init__(self) -> None:
        self.guess: list[str] = []
        self.passed: list[str] = []  # Its first words, as the session has them.
        self.paused = False  # A silence has ended it, though the recogniser has not said so.

    def is_continued_by(self, guess: Sequence[str]) -> bool:
        """Or the recogniser has started afresh without a final."""
        passed = self.passed
        if self.paused:
            return not passed or covered(passed, guess)[1] < len(passed) / 2
        shared = set(map(bare, passed)) & set(map(bare, guess[: len(passed) + 2]))
        return len(passed) <= 2 or bool(shared) or covered(passed, guess)[1] < len(passed)

    def agreed(self, guess: Sequence[str]) -> int:
        """How many words of the new guess to pass on: those that are out, and any after them
        that the last guess had too."""
        count = covered(self.passed, guess)[0]
        for new, old in zip(guess[count:], self.guess[len(self.passed) :], strict=False):
            if bare(new) != bare(old):
                break
            count += 1
        return count
