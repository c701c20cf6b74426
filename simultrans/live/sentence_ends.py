"""Whether a word's punctuation ends its sentence."""

import re
from collections.abc import Callable
from functools import cache

_FINAL = re.compile(r"[.!?…。！？؟।]+[\"'”’»«“)\]」』）]*$")
_INITIALS = re.compile(r"(\w{1,2}\.)+\w|[^\W_]|\d{1,2}")


def sentence_ender(language: str) -> Callable[[str], bool]:
    abbreviations = _abbreviations(language)

    def ends(word: str) -> bool:
        if not (match := _FINAL.search(word)):
            return False
        stem = word[: match.start()].lstrip("\"'“‘«(")
        return match[0] != "." or not (stem in abbreviations or _INITIALS.fullmatch(stem))

    return ends


@cache
def _abbreviations(language: str) -> frozenset[str]:
    """Moses's list, less those that count only before a number, such as "No."."""
    from sacremoses.corpus import NonbreakingPrefixes

    return frozenset(word for word in NonbreakingPrefixes().words(language) if "#" not in word)
