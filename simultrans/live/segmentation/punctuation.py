"""Whether a word's punctuation ends its sentence.

Most words settle it alone, and cost no delay. The rest wait for the word after them.
"""

import re
from functools import cache

from simultrans.live.text.lexicon import function_words

_OPENERS = "\"'“‘«„(["
_FINAL = re.compile(r"([.!?…。！？؟।]+)([\"'”’»«“)\]」』）]*)$")
_INITIALS = re.compile(r"([^\W\d_]{1,2}\.)+[^\W\d_]{1,2}|[^\W\d_]")
_TITLES = "Mr Mrs Ms Dr Prof Rev Capt Det Sgt Lt Gen Gov Sen Rep Mme Hr vs e.g i.e"
_ABBREVIATIONS = (
    "etc al approx ca cf dept est fig vol inc ltd co corp jr sr ave blvd rd ft oz lb lbs jan feb "
    "apr jun jul aug sep sept oct nov dec usw bzw ggf evtl nr"
)


class SentenceEnds:
    def __init__(self, language: str) -> None:
        self._language = language

    def after(self, word: str) -> bool | None:
        """None if that depends on the next word."""
        if not (match := _FINAL.search(word)):
            return False
        stem = word[: match.start()].lstrip(_OPENERS)
        marks = match[1]
        if marks.endswith(("..", "…")) or (match[2] and marks[-1] in "!?"):
            return None  # As in: "Stop!" he said.
        if marks != "." or match[2]:
            return True
        if stem in _TITLES.split():
            return False
        return (
            None
            if self._is_short_form(stem)
            or stem in self._before_numbers
            or re.fullmatch(r"\d{1,2}", stem)
            else True
        )

    def between(self, word: str, following: str) -> bool:
        """For a word that `after` left open."""
        following = following.lstrip(_OPENERS)
        stem = word.lstrip(_OPENERS).removesuffix(".")
        if not following[:1].isupper():
            return False
        ordinal = stem.isdigit() and self._language != "en"  # As in: am 3. Oktober
        if not (ordinal or self._is_short_form(stem)):
            return not (word.endswith(("..", "…")) and re.fullmatch(r"I(['’]\w+)?", following))
        # A name may follow "U.S.", and only a sentence starts with "The".
        opening = re.split(r"\W", following.lower())[0]
        return opening in function_words(self._language) and not _INITIALS.fullmatch(
            following[:-1] if following.endswith(".") else ""
        )

    def _is_short_form(self, stem: str) -> bool:
        listed = (
            stem in moses_abbreviations(self._language)[0] or stem.lower() in _ABBREVIATIONS.split()
        )
        return listed or bool(_INITIALS.fullmatch(stem))

    @property
    def _before_numbers(self) -> frozenset[str]:
        return moses_abbreviations(self._language)[1]


@cache
def moses_abbreviations(language: str) -> tuple[frozenset[str], frozenset[str]]:
    """Moses's abbreviations, and those that count only before a number, such as "No."."""
    from sacremoses.corpus import NonbreakingPrefixes

    words = list(NonbreakingPrefixes().words(language))
    numeric = frozenset(word.split()[0] for word in words if "#" in word)
    return frozenset(word for word in words if "#" not in word), numeric | {"no"}
