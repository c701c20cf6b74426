"""What BLEU does not show: whether numbers, names and terms survive, and loops and dropped text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

FIDELITY = ("numbers", "names", "terms", "loops", "dropped")

_NUMBER = re.compile(r"\d+(?:[.,\s]\d{3}(?!\d))*(?:[.,]\d+)?")
_WORD = re.compile(r"[^\W\d_]+")
_DROPPED = 0.6  # Of the reference's length.
_LONGEST_PHRASE = 8


class Translated(NamedTuple):
    source: str
    translation: str
    reference: str


def _numbers(text: str) -> Counter[str]:
    return Counter(re.sub(r"\D", "", number) for number in _NUMBER.findall(text))


def repeats(text: str) -> bool:
    """Whether a phrase stands three times in a row, or one of three words three times at all."""
    words = re.findall(r"\w+", text.lower())
    triples = Counter(zip(words, words[1:], words[2:], strict=False))
    return max(triples.values(), default=0) >= 3 or any(
        words[start : start + size] * 3 == words[start : start + 3 * size]
        for size in range(1, _LONGEST_PHRASE + 1)
        for start in range(len(words) - 3 * size + 1)
    )


def _share(flags: Iterable[bool]) -> float | None:
    outcomes = list(flags)
    return 100 * sum(outcomes) / len(outcomes) if outcomes else None


def fidelity(
    sentences: Sequence[Translated], terms: Sequence[tuple[str, str]] = ()
) -> dict[str, float | None]:
    """Percentages. A number or a name counts only if the reference too has kept it."""
    numbers: list[bool] = []
    names: list[bool] = []
    kept_terms: list[bool] = []
    for source, translation, reference in sentences:
        written = _numbers(translation)
        numbers += [number in written for number in _numbers(source) & _numbers(reference)]
        inner = {word for word in _WORD.findall(source)[1:] if word[0].isupper() and len(word) > 1}
        names += [name in translation for name in inner & set(_WORD.findall(reference))]
        for term, wanted in terms:
            case = re.IGNORECASE if term == term.lower() or " " in term else 0
            count = len(re.findall(rf"(?<![\w-]){re.escape(term)}(?![\w-])", source, case))
            kept_terms += [n < translation.count(wanted) for n in range(count)]
    filled = [sentence for sentence in sentences if sentence.source]
    return {
        "numbers": _share(numbers),
        "names": _share(names),
        "terms": _share(kept_terms),
        "loops": _share(repeats(s.translation) and not repeats(s.source) for s in filled),
        "dropped": _share(len(s.translation) < _DROPPED * len(s.reference) for s in filled),
    }
