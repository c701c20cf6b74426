"""Which language each of a speaker's utterances is in."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from simultrans.data.languages import language_name
from simultrans.live.text.lexicon import function_words
from simultrans.live.text.words import bare
from simultrans.speech.words import HeardWord

_ENGLISH_WORDS = 100
_OWN_WORDS = 1000
_LOANS = frozenset({"the", "and", "you"})  # Titles make these common in every language.
_SWITCH_ODDS = 3.0  # The log-odds that a second of speech needs to change the language.
_SURE = 0.9
_LEAST_SECONDS = 2.5
_WARNING_CHECKS = 2  # An accent can mislead a recogniser once, but seldom twice in a row.


def drifts(words: Sequence[HeardWord], codes: Sequence[str]) -> bool:
    """Whether words that should be in one of these languages have slipped into English."""
    own = [function_words(code, _OWN_WORDS) for code in codes]
    if "en" in codes or not all(own):
        return False
    english = function_words("en", _ENGLISH_WORDS).difference(*(words - _LOANS for words in own))
    return sum(bare(word.text.strip()) in english for word in words) >= 2


class Languages:
    def __init__(self, codes: Sequence[str], warn: Callable[[str], None]) -> None:
        self.codes = codes
        self._warn = warn
        self.current = codes[0]
        self.several = len(codes) > 1
        self._foreign: Counter[str] = Counter()
        self._told: set[str] = set()

    @property
    def has_warned(self) -> bool:
        return bool(self._told)

    def choose(self, chances: Mapping[str, float], seconds: float) -> str:
        """For an utterance with so much speech. The shorter it is, the surer a change must be."""
        odds = {code: math.log(chances.get(code, 0) + 1e-9) for code in self.codes}
        odds[self.current] += _SWITCH_ODDS / max(seconds, 0.3) ** 2
        return max(odds, key=odds.__getitem__)

    def check(self, chances: Callable[[], Mapping[str, float]], seconds: float) -> None:
        """Warn, once, of a language that is none of those expected."""
        if seconds < _LEAST_SECONDS or not (found := chances()):
            return
        best = max(found, key=found.__getitem__)
        foreign = best not in self.codes and found[best] >= _SURE
        self._foreign = Counter({best: self._foreign[best] + 1} if foreign else {})
        if self._foreign[best] >= _WARNING_CHECKS and best not in self._told:
            self._told.add(best)
            expected = " or ".join(map(language_name, self.codes))
            self._warn(
                f"The speech sounds like {language_name(best)}, not {expected}, so its captions "
                "will be wrong. Check the source language of --pair."
            )
