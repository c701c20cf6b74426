"""A recogniser's guesses at one utterance, each of which replaces the one before."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from enum import Enum
from functools import lru_cache

from simultrans.live.text.words import bare

_NEGATIONS = frozenset({"no", "not", "never", "nicht", "kein", "keine", "nie", "ne", "pas"})
_COMPARED = 24  # Of what is already out, only the end tells where a new guess goes on.
_DRIFT = 48  # And that end is sought no further than this from where it was.
_UNLIKE = 1.5


def _negates(word: str) -> bool:
    return bare(word) in _NEGATIONS or bare(word).endswith(("n't", "n’t"))


@lru_cache(1 << 12)
def _difference(old: str, new: str) -> float:
    """Less than dropping the old word costs only if the new one is a respelling of it."""
    old = bare(old)
    new = bare(new)
    if old == new:
        return 0.0
    if _negates(old) != _negates(new):
        return _UNLIKE
    as_digits = new[:1].isdigit() and not old[:1].isdigit()
    return 0.5 if as_digits or SequenceMatcher(None, old[:30], new[:30]).ratio() >= 0.6 else _UNLIKE


def shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    """How many first words are the same, but for their case and marks."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((i for i, (a, b) in pairs if bare(a) != bare(b)), min(len(old), len(new)))


def covered(old: Sequence[str], guess: Sequence[str]) -> tuple[int, float]:
    """How many first words of `guess` stand for the `old` ones, and the edits that takes."""
    same = shared_start(old, guess)
    skipped = max(len(old) - _COMPARED, same)
    first = max(same, min(skipped, len(guess)) - _DRIFT)
    rest = guess[first : len(old) + _DRIFT]
    costs = [abs(first + i - skipped) / (2 if skipped > same else 1) for i in range(len(rest) + 1)]
    for word in old[skipped:]:
        above = costs
        costs = [costs[0] + 1]
        for i, new in enumerate(rest):
            costs.append(min(above[i] + _difference(word, new), above[i + 1] + 1, costs[i] + 1))
    # Of equal readings the longest, so that a word inserted before the last one does not double it.
    count = min(range(len(costs)), key=lambda count: (costs[count], -count))
    return first + count, costs[count]


class Relation(Enum):
    """Of a guess to the utterance so far."""

    REVISES = 0
    FOLLOWS = 1  # The recogniser has started afresh without a final.
    UNCLEAR = 2  # It is much shorter, and later guesses will tell which.


@dataclass
class Utterance:
    guess: list[str] = field(default_factory=list)
    times: list[float] = field(default_factory=list)  # At which each of its words first came.
    passed: int = 0  # So many of its first words have been passed on,
    settled: int = 0  # and so many are in sentences that have ended.
    paused: bool = False  # A silence has ended it, though the recogniser has not said so.
    shrank: bool = False  # The last guess was unclear.

    def relation(self, guess: Sequence[str], final: bool, start: float | None) -> Relation:
        old = self.guess[: self.passed]
        if not old:
            return Relation.REVISES
        if self.paused and start is not None and start > self.times[-1]:
            return Relation.FOLLOWS
        # "twenty five thousand" may shrink to "25,000".
        as_digits = _has_digits(guess) and not _has_digits(old)
        short = len(guess) < len(old) if self.shrank else 2 * len(guess) <= len(old) > 2
        if short and not (final or self.paused or as_digits):
            differs = len(guess) > 2 and covered(guess, old)[1] >= 0.4 * len(guess)
            return Relation.FOLLOWS if differs else Relation.UNCLEAR
        count, cost = covered(old, guess)
        if self.paused or self.shrank:
            # "The shop is closed" and "The shop is open" are two sentences.
            ends_alike = count and _difference(old[-1], guess[count - 1]) < 1
            close = cost < len(old) / 2 if ends_alike else cost <= len(old) / 8
            alike = close and sum(map(_negates, old)) == sum(map(_negates, guess[:count]))
            revises = not cost or (alike and (final or len(guess) > count))
        else:
            shared = set(map(bare, old)) & set(map(bare, guess[: len(old) + 2]))
            revises = len(old) <= 2 or bool(shared) or cost < len(old)
        return Relation.REVISES if revises else Relation.FOLLOWS

    def revise(self, guess: list[str], final: bool, time: float) -> None:
        """A word is passed on once two guesses in a row have it."""
        settled = covered(self.guess[: self.settled], guess)[0]
        count = max(settled, covered(self.guess[: self.passed], guess)[0])
        count += shared_start(self.guess[self.passed :], guess[count:])
        self.paused = self.paused and settled == len(guess)
        self.shrank = False
        self.guess = guess
        self.settled = settled
        self.passed = len(guess) if final else count
        self.times = self.times[: len(guess)] + [time] * (len(guess) - len(self.times))


def _has_digits(words: Sequence[str]) -> bool:
    return any(map(str.isdigit, "".join(words)))
