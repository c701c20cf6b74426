"""From words as they are spoken or shouted to the written forms that a translator knows."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from text_to_num import alpha2digit

_EDGES = re.compile(r"(\W*)(.*?)(\W*)", re.DOTALL)
_HESITATIONS = {
    "en": re.compile(r"u+h+m*|u+m+|erm?|hm+|mm+|mhm|mm-hmm"),
    "de": re.compile(r"ä+h+m*|öhm?|hm+"),
    "fr": re.compile(r"euh+|heu|hum"),
}
_NUMBER_LANGUAGES = frozenset({"en", "de", "fr", "es", "it", "nl", "pt"})
_CONNECTORS = frozenset({"and", "point", "komma", "et", "virgule", "y", "coma"})
_SCALES = re.compile(r"(m|b|tr)illi(on|ard)\w*")  # These are written out: 37 million.
_LONGEST_NUMBER = 12


def edges(word: str) -> tuple[str, str, str]:
    """The marks before a word, the word, and the marks after it."""
    match = _EDGES.fullmatch(word)
    assert match is not None
    return match[1], match[2], match[3]


def is_hesitation(word: str, language: str, any_case: bool) -> bool:
    """Unless in `any_case`, capitals make it an acronym: the ER."""
    core, pattern = edges(word)[1], _HESITATIONS.get(language)
    return bool(pattern and (any_case or not core.isupper()) and pattern.fullmatch(core.lower()))


def usual_case(word: str, count_tokens: Callable[[str], int], capitals: bool) -> str:
    """The spelling that the translator knows best: `london` is `London`, and `DOORS` is `doors`."""
    before, core, after = edges(word)
    if re.fullmatch(r"i(['’]\w+)?", lower := core.lower()):
        return before + lower.capitalize() + after
    forms = [lower, lower.capitalize(), *[core] * capitals]
    return before + min(forms, key=count_tokens) + after if core else word


def as_first_word(word: str, language: str, lacks: Callable[[str], bool]) -> str:
    """With a capital, unless it has one of its own, as `iPhone` does."""
    before, core, after = edges(word)
    dotted = core[:1] == "i" and language in ("tr", "az")
    capital = "İ" if dotted else core[:1].title()
    usable = core.islower() and len(capital) == 1 and not lacks(capital)
    return before + capital + core[1:] + after if usable else word


@lru_cache(1 << 14)
def _is_number(core: str, language: str) -> bool:
    return core.replace("-", "").isalpha() and alpha2digit(core, language, 0) != core


def spoken_number(words: Sequence[str], language: str, last: bool) -> tuple[int, str] | None:
    """How many of the first words spell a number, and it in digits. None if more may yet come.

    A number of one word stays a word, as it would in writing.
    """
    cores: list[str] = []
    for word in words[:_LONGEST_NUMBER] if language in _NUMBER_LANGUAGES else ():
        before, core, after = edges(word.lower())
        inside = cores and not before and core in _CONNECTORS
        if not (inside or _is_number(core, language)) or (cores and before):
            break
        cores.append(core)
        if after:
            break
    else:
        if cores and not last and len(cores) < _LONGEST_NUMBER:
            return None
    while cores and (cores[-1] in _CONNECTORS or _SCALES.fullmatch(cores[-1])):
        cores.pop()
    for count in range(len(cores), 0, -1):
        digits = alpha2digit(" ".join(cores[:count]), language, 0)
        digits = re.sub(r"^(1[5-9]|20) (\d\d)$", r"\1\2", digits)  # A year.
        if (
            " " not in digits
            and "/" not in digits
            and (count > 1 or "-" in cores[0])
            and digits[0].isdigit()
        ):
            return count, edges(words[0])[0] + digits + edges(words[count - 1])[2]
    return 0, ""
