"""A word and the marks around it."""

import unicodedata
from functools import lru_cache


def _is_mark(char: str) -> bool:
    """A combining mark is part of its letter, as a vowel sign is in Devanagari."""
    return unicodedata.category(char)[0] not in "LNM"


def edges(word: str) -> tuple[str, str, str]:
    """The marks before a word, the word, and the marks after it."""
    start = 0
    end = len(word)
    while start < end and (_is_mark(word[start]) or unicodedata.category(word[start])[0] == "M"):
        start += 1
    while start < end and (_is_mark(word[end - 1]) or word[end - 1] == "\ufe0f"):
        end -= 1
    return word[:start], word[start:end], word[end:]


@lru_cache(1 << 14)
def bare(word: str) -> str:
    """A word as a speech recogniser would give it: lower case, and no punctuation around it."""
    marks = "".join(char for char in word if unicodedata.category(char).startswith("P"))
    return word.strip(marks).lower()
