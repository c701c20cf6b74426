"""Features that any back end can give, by name. Stored policies depend on them: change none.

STATE describes the candidate and the words around it, and PACE the path that led there.
"""

import math
from collections.abc import Sequence

from simultrans.nmt.interface import Answer, Candidate
from simultrans.policies.machine import Machine

# English words after which the next one matters most. In other languages these features are zero.
_CLASSES = {
    "determiner": "the a an this these those my your his her its our their some any no every each",
    "preposition": "of in on at for with from by about as into over after before between through "
    "during against under without than like",
    "to": "to",
    "auxiliary": "is are was were be been being am has have had do does did will would can could "
    "should may might must shall",
    "conjunction": "and or but nor so",
    "subordinator": "that which who whom whose if when because while although where what how why",
    "pronoun": "i you he she it we they there",
    "modifier": "not very more most also just so too much many only even still",
}
_CLASS_OF = {word: name for name, words in _CLASSES.items() for word in words.split()}
_ENDINGS = ("ed", "ing", "ly", "s")
_DEPTHS = 6
_FAR = 12  # Words back. Anything further counts as this far.

STATE = {
    "word_probability": "The candidate's probability, from −2 to 2, as are all shares",
    "probability": "Its first token's",
    "margin": "That token's lead over the next best",
    "entropy": "Of the choice of that token",
    "end_probability": "Of ending the translation instead",
    "last_word_attention": "The share of attention on the last word read",
    "previous_word_attention": "On the word before",
    "other_attention": "On the prompt and the end token",
    "attention_distance": "How far back attention falls, in tokens",
    "next_probability": "Of the first token of the word after the candidate",
    "next_end_probability": "Of ending after the candidate",
    "next_last_word_attention": "Attention on the last word read, after the candidate",
    "doubt": "The logarithm of 1 less the candidate's probability",
    "log_end_probability": "The logarithm of `end_probability`",
    "log_next_end_probability": "The logarithm of `next_end_probability`",
    "lag": "Words read less words written",
    "character_lag": "The same in characters",
    "read": "Words read",
    "nothing_written": "Whether this is the first word",
    "candidate_length": "In characters",
    "candidate_tokens": "In tokens",
    "candidate_capital": "Whether it starts with a capital",
    "candidate_mark": "Whether it ends in a mark",
    "candidate_is_mark": "Whether it is a mark alone",
    "candidate_repeats": "Whether it is among the last eight words written",
    "candidate_copies": "Whether it starts like a word read",
    "copy_distance": "How far back that word is",
    "last_length": "Of the last word read",
    "last_capital": "Whether that starts with a capital",
    "last_mark": "Whether it ends in a mark",
    "last_digit": "Whether it holds a digit",
    "since_mark": "Words read since one ended in a mark",
    "since_auxiliary": "Since an auxiliary verb",
    "since_subordinator": "Since a word that opens a clause",
    **{f"last_{name}": "Whether the last word is of this class" for name in _CLASSES},
    **{f"previous_{name}": "The same for the word before it" for name in _CLASSES},
    **{f"last_ends_{ending}": "Whether the last word has this ending" for ending in _ENDINGS},
    **{
        f"alignment_{depth}": "How many words back attention peaks, at six depths of the decoder"
        for depth in range(1, _DEPTHS + 1)
    },
    "nearest_alignment": "The least of those, over the upper half",
    "unchanged": "After a WAIT, 1 if the candidate stayed and −1 if it changed; otherwise 0",
    "probability_change": "After a WAIT, the change in the candidate's probability",
}
ENGLISH = [
    *("since_auxiliary", "since_subordinator"),
    *(f"{place}_{name}" for place in ("last", "previous") for name in _CLASSES),
    *(f"last_ends_{ending}" for ending in _ENDINGS),
]
AFTER_WAIT = 2  # The last so many are zero unless the last action was a WAIT.

PACE = {
    "wanted_lag": "The LAAL wanted, in quarters, less 1",
    "excess_lag": "The lag less the LAAL wanted, in quarters",
    "excess_mean_lag": "The same for the mean lag of the words written",
    "excess_peak_lag": "The same for their largest lag",
    "below_peak": "Whether the lag is under that peak, so that a WAIT adds nothing to DAL",
    "written": "Words written",
}


def state_features(
    source: Sequence[str], written: Sequence[str], answer: Answer, passed_over: Candidate | None
) -> list[float]:
    assert answer.scalars is not None
    scalars = answer.scalars
    candidate = answer.words[0]
    last = source[-1]
    text = candidate.text
    recent = [word.lower() for word in reversed(source[-_FAR:])]
    classes = [_CLASS_OF.get(word) for word in recent]
    stem = text.lower().strip(".,;:!?\"'„“”«»()")[:4]
    copy = _first([len(stem) > 2 and word.lstrip("\"'“‘(").startswith(stem) for word in recent])
    layers = answer.alignment or (0,)
    depths = [layers[-(-depth * len(layers) // _DEPTHS) - 1] for depth in range(1, _DEPTHS + 1)]
    return [
        *(4 * value - 2 for value in scalars[:3]),
        scalars.entropy - 1,
        *(4 * value - 2 for value in scalars[4:8]),
        2 * scalars.attention_distance - 2,
        *(4 * value - 2 for value in scalars[9:]),
        math.log(max(1 - candidate.probability, 1e-3)) / 2 + 1,
        math.log(max(scalars.end_probability, 1e-6)) / 4 + 2,
        math.log(max(scalars.next_end_probability, 1e-6)) / 4 + 2,
        3 * math.asinh((len(source) - len(written)) / 3) - 2,
        math.asinh((sum(map(len, source)) - sum(map(len, written))) / 12),
        math.log(len(source)) - 2,
        not written,
        math.log(len(text)) - 1.5,
        math.log(len(candidate.tokens)),
        text[0].isupper(),
        not text[-1].isalnum(),
        not any(map(str.isalnum, text)),
        text in written[-8:],
        copy < _FAR,
        _back(copy),
        math.log(len(last)) - 1.5,
        last[0].isupper(),
        not last[-1].isalnum(),
        any(map(str.isdigit, last)),
        _back(_first([not word[-1].isalnum() for word in recent])),
        _back(_first([name == "auxiliary" for name in classes])),
        _back(_first([name == "subordinator" for name in classes])),
        *(classes[0] == name for name in _CLASSES),
        *(classes[1:2] == [name] for name in _CLASSES),
        *map(recent[0].endswith, _ENDINGS),
        *map(_back, depths),
        _back(min(depths[_DEPTHS // 2 :])),
        0 if passed_over is None else 1 if passed_over.text == text else -1,
        0 if passed_over is None else 2 * (candidate.probability - passed_over.probability),
    ]


def machine_features(machine: Machine) -> list[float]:
    assert machine.answer is not None
    return state_features(machine.source, machine.words, machine.answer, machine.passed_over)


def pace_features(machine: Machine, wanted: float, longest: float = math.inf) -> list[float]:
    """A lag wanted past the `longest` is shown as that one, with all lags so much shorter."""
    lags: Sequence[float] = machine.lags or (wanted,)
    return [
        min(wanted, longest) / 4 - 1,
        (machine.lag - wanted) / 4,
        (sum(lags) / len(lags) - wanted) / 4,
        (max(lags) - wanted) / 4,
        machine.lag < max(machine.lags, default=0),
        math.asinh(machine.written / 4),
    ]


def _first(flags: list[bool]) -> int:
    return flags.index(True) if True in flags else _FAR


def _back(words: int) -> float:
    return math.log1p(min(words, _FAR)) - 1.5
