"""What `features=live` adds to the named ones. Stored policies depend on them: change none."""

import math
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from simultrans.nmt.codec import SENTENCE_MARKS
from simultrans.nmt.interface import Answer, Candidate
from simultrans.policies.features.named import ENGLISH, STATE, state_features
from simultrans.policies.machine import Action, Guess

LIVE_CHOICES = (Action.WAIT, Action.COMMIT, Action.DOUBT, Action.END)

SPEECH = {
    "has_classes": "Whether the source is English. If not, the word classes are as for no class",
    "has_attention": "Whether the translator shows its attention. If not, it is as if none fell",
    "spoken": "Whether the words are a recogniser's guess. If not, the rest of these are 0",
    "unconfirmed": "How many of the last words may yet change",
    "new": "How many differ from the guess before",
    "revised": "Whether that guess had a word that this one takes back",
    "last_doubt": "1 less the recogniser's probability of the last word",
    "most_doubt": "The largest of those, over the unconfirmed words",
    "aligned_unconfirmed": "Whether the candidate attends most to an unconfirmed word",
    "aligned_doubt": "1 less the probability of that word",
    "quiet": "Seconds since the voice stopped, times 3",
    "closing_mark": "Whether the recogniser would end the sentence here",
    "doubted": "Whether DOUBT has left the last word out",
    "closed": "Whether END has added the mark",
    "may_doubt": "Whether DOUBT can be chosen",
    "may_end": "Whether END can be chosen",
}
SEEN = (*STATE, *SPEECH)  # All that depends on the state alone, and not on the path to it.

_ATTENTION_SHARES = [name for name in STATE if "attention" in name]
_ALIGNMENTS = [name for name in STATE if "alignment" in name]
_NO_CLASS = math.log(13) - 1.5  # As for a word that lies further back than is looked.
# The values that some features take for another source language, and with no attention.
WITHOUT = {
    "has_classes": {name: _NO_CLASS if name.startswith("since") else 0.0 for name in ENGLISH},
    "has_attention": dict.fromkeys(_ATTENTION_SHARES, -2.0)
    | dict.fromkeys(_ALIGNMENTS, -1.5)
    | {"aligned_unconfirmed": 0.0, "aligned_doubt": 0.0},
}
_HIDDEN = {
    flag: ([SEEN.index(name) for name in (flag, *values)], np.array([0.0, *values.values()]))
    for flag, values in WITHOUT.items()
}


def hide(features: np.ndarray, flag: str, rows: np.ndarray) -> None:
    """In place, in [N, len(SEEN)]: make these rows as they are when the `flag` is 0."""
    columns, values = _HIDDEN[flag]
    features[np.flatnonzero(rows)[:, None], columns] = values


def seen_features(
    source: Sequence[str],
    written: Sequence[str],
    answer: Answer,
    passed_over: Candidate | None,
    guess: Guess | None,
    english: bool,
) -> list[float]:
    values = [*state_features(source, written, answer, passed_over), 1.0, 1.0]
    values += _stability(guess, answer) if guess else [0.0] * (len(SPEECH) - 2)
    for flag, known in (("has_classes", english), ("has_attention", bool(answer.alignment))):
        for column, value in zip(*_HIDDEN[flag], strict=True) if not known else ():
            values[column] = value
    return values


def _stability(guess: Guess, answer: Answer) -> list[float]:
    words = guess.words
    stability = guess.stability
    doubted = guess.reading == Action.DOUBT
    doubts = [1 - confidence for confidence in reversed(stability.confidences)][doubted:]
    pairs = zip(words, guess.earlier, strict=False)
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    back = answer.alignment[2 * len(answer.alignment) // 3 - 1] if answer.alignment else 0
    return [
        1.0,
        math.log1p(len(doubts)),
        math.log1p(len(words) - same),
        same < len(guess.earlier),
        2 * sum(doubts[:1]),
        2 * max(doubts, default=0),
        back < len(doubts),
        2 * sum(doubts[back : back + 1]),
        3 * min(stability.quiet, 1),
        stability.mark in SENTENCE_MARKS,
        doubted,
        guess.reading == Action.END,
        Action.DOUBT in guess.readings,
        Action.END in guess.readings,
    ]
