"""Noticing text that is not in the language that it was given as."""

import logging
import math
from collections.abc import Iterable, Sequence
from itertools import islice

from simultrans.data.languages import language_code, language_name

_SENTENCES = 200
_LEAST_CHARACTERS = 100
_MOST_CHARACTERS = 20_000
_OVERCONFIDENCE = 3.0  # The identifier counts each letter several times over.
_PLAUSIBLE = 3  # Close relatives are easily confused, so any of the likeliest few will do.

log = logging.getLogger(__name__)


def likeliest_language(text: str, labels: Sequence[str]) -> str | None:
    """None if the identifier does not know them all."""
    import py3langid

    ranks = {code: rank for rank, (code, _) in enumerate(py3langid.rank(text[:_MOST_CHARACTERS]))}
    known = all(language_code(label) in ranks for label in labels)
    return min(labels, key=lambda label: ranks[language_code(label)]) if known else None


def language_chances(text: str, codes: Sequence[str]) -> dict[str, float]:
    """The probability of each of these languages."""
    import py3langid

    scores = {code: float(score) for code, score in py3langid.rank(text) if code in codes}
    best = max(scores.values())
    odds = {code: math.exp((score - best) / _OVERCONFIDENCE) for code, score in scores.items()}
    return {code: each / sum(odds.values()) for code, each in odds.items()}


def warn_of_wrong_language(
    origin: object, sides: Sequence[Iterable[str]], languages: Sequence[str]
) -> None:
    """Says nothing of a language that the identifier does not know, or of very little text."""
    codes = [language_code(language) for language in languages]
    if any(len(code) > 3 for code in codes):
        return
    for side, code in zip(sides, codes, strict=False):
        text = " ".join(islice(filter(None, side), _SENTENCES))[:_MOST_CHARACTERS]
        if len(text) < _LEAST_CHARACTERS:
            continue
        import py3langid

        ranked = [found for found, _ in py3langid.rank(text)]
        likelier = ranked[: ranked.index(code)] if code in ranked else []
        if len(likelier) >= _PLAUSIBLE or set(likelier) & set(codes):
            log.warning(
                f"{origin}: the text given as {language_name(code)} looks like "
                f"{language_name(likelier[0])}. Check the pair, and the order of files or columns."
            )
