"""From words as they are spoken or shouted to the written forms that a translator knows.

Each rule leaves a word alone when it is in doubt. `benchmarks/experiments/rewritten.py` lists what
the rules change in a text.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from text_to_num import alpha2digit

from simultrans.live.text.lexicon import function_words
from simultrans.live.text.words import edges

# Not "mm", which is a unit, nor "mhm" and "uh-huh", which mean yes.
_HESITATIONS = {
    "en": re.compile(r"u+h+m*|u+m+|erm?|hmm+"),
    "de": re.compile(r"ä+h+m*|öhm?|hmm+"),
    "fr": re.compile(r"euh+|heu"),
}
_NUMBER_LANGUAGES = frozenset({"en", "de", "fr", "es", "it", "nl", "pt"})
_CONNECTORS = frozenset({"and", "point", "und", "komma", "et", "virgule", "y", "coma"})
# After these, number words may be a range, or only a part of the number.
_BEFORE_DOUBT = frozenset({"a", "between", "zwischen", "entre", "tra", "fra", "tussen"})
_BEFORE_YEAR = frozenset({"in", "since", "until"})
_SCALES = re.compile(r"(m|b|tr)illi(on|ard)\w*")  # These are written out: 37 million.
_LONGEST_NUMBER = 12
_SHOUTED_WORDS = 4  # Fewer in a row may all be acronyms.
_MOSTLY_ACRONYMS = frozenset({"us", "un", "eu", "ai"})
_ALSO_ACRONYMS = _MOSTLY_ACRONYMS | {"who", "it", "am"}
_COMMON_WORDS = 5000
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:[-'’][^\W\d_]+)*")


def is_hesitation(word: str, previous: str, language: str, shouted: bool = False) -> bool:
    """A capital makes a name or an acronym of it ("Umm Kulthum", "the ER"), unless a mark sets it
    off. After a number it may be a unit, and in quotation marks it is being talked about."""
    (before, core, after) = edges(word)
    pattern = _HESITATIONS.get(language)
    if before or after.strip(".,;:!?…-–—") or not (pattern and pattern.fullmatch(core.lower())):
        return False
    if core.lower() == "um" and previous[-1:].isdigit():
        return False
    return shouted or core.islower() or (core.istitle() and bool(after))


def is_shouted(words: Sequence[str], language: str, whole: bool) -> bool | None:
    """Whether a sentence's first words are prose in capitals. None if more must be awaited."""
    text = "".join(words)
    if not text.isupper():
        return False
    if len(words) < _SHOUTED_WORDS and not whole:
        return None if sum(map(str.isalpha, text)) > 1 else False  # "I" is too common to wait on.
    cores = {core.lower() for word in words if len(core := edges(word)[1]) > 1}
    return len(words) > 1 and bool((cores - _ALSO_ACRONYMS) & function_words(language))


def usual_case(word: str, language: str, count_tokens: Callable[[str], int]) -> str:
    """The spelling that the translator knows best: `london` is `London`, and `DOORS` is `doors`.
    Of spellings that it knows equally well, the one given stays, unless the word is common."""
    before, core, after = edges(word)
    if language == "en" and re.fullmatch(r"i(['’]\w+)?", core.lower()):
        return before + core.capitalize() + after
    if not _PLAIN_WORD.fullmatch(core) or not (core.islower() or core.isupper()):
        return word
    if (lower := core.lower()) in function_words(language) - _ALSO_ACRONYMS:
        return before + lower + after
    common = lower in function_words(language, _COMMON_WORDS) and lower not in _MOSTLY_ACRONYMS
    forms = [lower, core] if common else [core, lower]
    return before + min([*forms, lower.capitalize()], key=count_tokens) + after


def as_first_word(word: str, language: str, lacks: Callable[[str], bool]) -> str:
    """With a capital, if it is a plain word in lower case: not `iPhone`, `@ana` or `bit.ly`."""
    before, core, after = edges(word)
    dotted = core[:1] == "i" and language in ("tr", "az")
    capital = "İ" if dotted else core[:1].title()
    plain = core.islower() and _PLAIN_WORD.fullmatch(core) and not before.strip("\"'“‘«„([¿¡")
    usable = plain and len(capital) == 1 and not lacks(capital)
    return before + capital + core[1:] + after if usable else word


@lru_cache(1 << 14)
def is_number_word(core: str, language: str) -> bool:
    if language not in _NUMBER_LANGUAGES or not core.replace("-", "").isalpha():
        return False
    return alpha2digit(core, language, 0) != core


def spoken_number(
    words: Sequence[str], previous: Sequence[str], language: str, last: bool
) -> tuple[int, str] | None:
    """How many of the first words spell a number, and it in digits. None if more may yet come.

    Only a whole run of number words counts, and only if it is one cardinal: "fifteen twenty
    minutes" and "forty second delay" stay words. So does a number of one word, as in writing.
    """
    earlier = [edges(word.lower())[1] for word in ("", "", *previous[-2:])[-2:]]
    goes_on = is_number_word(earlier[0 if earlier[1] in _CONNECTORS else 1], language)
    if goes_on or earlier[1] in _BEFORE_DOUBT or earlier == ["a", "hundred"]:
        return 0, ""
    cores: list[str] = []
    for word in words:
        before, core, after = edges(word.lower())
        inside = cores and core in _CONNECTORS and cores[-1] not in _CONNECTORS
        if not (inside or is_number_word(core, language)) or (cores and before):
            break
        cores.append(core)
        if len(cores) > _LONGEST_NUMBER:
            return 0, ""
        if after:
            break
    else:
        if not last:
            return None
    while cores and (cores[-1] in _CONNECTORS or _SCALES.fullmatch(cores[-1])):
        cores.pop()
    digits = alpha2digit(" ".join(cores), language, 0) if len(cores) > 1 else ""
    if earlier[1] in _BEFORE_YEAR:
        digits = re.sub(r"^19 (\d\d)$", r"19\1", digits)
    if not re.fullmatch(r"[1-9]\d*([.,]\d+)?|0[.,]\d+", digits):
        return 0, ""
    return len(cores), edges(words[0])[0] + digits + edges(words[len(cores) - 1])[2]
