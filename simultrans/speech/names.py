"""The words of a talk's context that a recogniser needs help with."""

import re

from simultrans.live.text.lexicon import function_words

_COMMON_WORDS = 5000
_LONGEST_NAME = 3  # In words.
_WORD = r"[^\W_]+(?:['’-][^\W_]+)*"


def names_in(context: str, language: str) -> list[str]:
    """Its uncommon words, and their runs, such as "Marco Turchi", as they are written there."""
    common = function_words(language, _COMMON_WORDS)
    names: list[str] = []
    for phrase in re.findall(rf"{_WORD}(?: {_WORD})*", context):
        run: list[str] = []
        for word in phrase.split():
            is_rare = word.lower() not in common and any(map(str.isalpha, word))
            run = [*run, word][-_LONGEST_NAME:] if is_rare else []
            names += [" ".join(run[first:]) for first in range(len(run))]
    return list(dict.fromkeys(names))
