"""What a translator cannot be trusted with goes round it.

It is given a placeholder that it will copy, and the original is put back into the translation.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from anyascii import anyascii

from simultrans.live.text.normalise import edges

_ADDRESS = re.compile(r"(?i)(?:[a-z][a-z+]*://|www\.)\S*[\w/#=]|\w[\w.+~%=-]*@[\w-]+(?:\.[\w-]+)+")
CODE = re.compile(r"(?i)ZX[- ]?(\d+)")  # Of several tried, t5-small copied this kind most surely.


class Placeholder(NamedTuple):
    text: str  # What the translator was given. Empty for a symbol that it was not given at all.
    original: str
    position: int  # The words of its piece that came before it.
    heard: int  # The words of the stream that had arrived when it was made.
    required: bool  # If the translation lacks it, it is added at the end.


def code(number: int) -> str:
    return f"ZX{number}"


def fold(text: str) -> str:
    """The letters and digits, as they compare whatever the accents and the case."""
    return re.sub(r"[\W_]", "", anyascii(text)).lower()


def split_address(word: str) -> tuple[str, str, str] | None:
    """What precedes a URL or an e-mail address, the address, and what follows it."""
    found = ("." in word or ":" in word) and (_ADDRESS.search(word))
    return (word[: found.start()], found[0], word[found.end() :]) if found else None


def readable(word: str, lacks: Callable[[str], bool]) -> tuple[str, str, str]:
    """The word in characters that the model has; the part of it to put back; and its symbols."""
    kept, symbols = [], []
    for char in word:
        kind = unicodedata.category(char)[0]
        if not lacks(char):
            kept.append(char)
        elif kind in "LNP" and (plain := anyascii(char)) and not any(map(lacks, plain)):
            kept.append(plain)
        else:
            symbols.append(char)
    text = "".join(kept)
    if any(map(str.isdigit, text)) and symbols:  # ¥500 stays in one piece.
        return text, word.strip(".,;:!?\"'()“”"), ""
    core = edges("".join(char for char in word if char not in symbols))[1]
    renamed = any(char.isalnum() and lacks(char) for char in core)
    return text, core if renamed else "", "".join(symbols)
