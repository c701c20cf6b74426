"""The words of a talk's context that a recogniser needs help with."""

import re
from functools import lru_cache

from simultrans.data.languages import is_unspaced
from simultrans.live.text.lexicon import function_words
from simultrans.live.text.placeholders import fold

_COMMON_WORDS = 5000
_ORDINARY_WORDS = 10_000
_KNOWN_WORDS = 30_000
# A name is written if it is at most so much less likely than what was heard, as a logarithm.
_BOOST_PER_LETTER = 0.9
_KNOWN_BOOST_PER_LETTER = 0.5  # For an ordinary word, which the model can spell anyway.
_LARGEST_BOOST = 12.0
_BOOST_OVER_ODD_WORD = 3.0  # More, where the model would otherwise write no ordinary word.
_KEPT_CONTEXTS = 32
LONGEST_NAME = 3  # In words.
_SHORTEST = 2  # In letters.
_WORD = r"[^\W_]+(?:['’-][^\W_]+)*"


def names_in(context: str, language: str) -> list[str]:
    """Its uncommon words, and their runs, such as "Marco Turchi", as they are written there."""
    common = function_words(language, _COMMON_WORDS)
    names: list[str] = []
    for phrase in re.findall(rf"{_WORD}(?: {_WORD})*", context):
        run: list[str] = []
        for word in phrase.split():
            is_rare = word.casefold() not in common and any(map(str.isalpha, word))
            run = [*run, word][-LONGEST_NAME:] if is_rare else []
            names += [" ".join(run[first:]) for first in range(len(run))]
    return list(dict.fromkeys(names))


def _folded_words(text: str) -> list[str]:
    return [fold(word) for word in re.findall(r"\w+", text) if len(fold(word)) >= _SHORTEST]


class NameBoosts:
    """How far a recogniser is to prefer each name."""

    def __init__(self, context: str, language: str) -> None:
        self._ordinary = function_words(language, _ORDINARY_WORDS)
        # Where a language has no spaces, a recogniser's word is only a piece of one of the context.
        self._words = fold(context) if is_unspaced(language) else set(_folded_words(context))
        names = names_in(context, language)
        # In a title, an ordinary word has a capital too.
        known = function_words(language, _KNOWN_WORDS)
        names += [name.lower() for name in names if name.istitle() and name.casefold() in known]
        self.letters = {name: fold(name) for name in names}
        self.boosts = {}
        for name in names:
            each = _KNOWN_BOOST_PER_LETTER if name.casefold() in known else _BOOST_PER_LETTER
            self.boosts[name] = min(each * sum(map(str.isalpha, name)), _LARGEST_BOOST)

    def has(self, heard: str) -> bool:
        """Whether it holds a word of the context."""
        return any(word in self._words for word in _folded_words(heard))

    def over(self, heard: str) -> float:
        """What any name gains by taking the place of this text."""
        words = re.findall(_WORD, heard.casefold())
        return 0.0 if self._ordinary.issuperset(words) else _BOOST_OVER_ODD_WORD


name_boosts = lru_cache(_KEPT_CONTEXTS)(NameBoosts)
