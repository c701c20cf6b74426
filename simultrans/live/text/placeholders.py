"""What a translator cannot be trusted with goes round it.

It is given a placeholder that it will copy, and the original is put back into the translation.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from anyascii import anyascii

from simultrans.data.units import ADDRESS
from simultrans.live.text.words import edges

CODE = re.compile(r"(?i)ZX[- ]?(\d+)")  # Of several tried, t5-small copied this kind most surely.
_BRACKETED = re.compile(r"[<{]\S*\w\S*[>}]|(?<!\w)(?:</?|\{+)[^\W\d]\w*|\w*[^\W\d][>}]+(?!\w)")
_JOINERS = "\u200d\ufe0f"  # Of an emoji's parts. A tokeniser drops them and does not lack them.
_PUNCTUATION = ".,;:!?\"'()[]“”‘’«»„…"


class Placeholder(NamedTuple):
    text: str  # What the translator was given. Empty for a symbol that it was not given at all.
    original: str
    position: int  # The words of its chunk that came before it.
    heard: int  # The words of the line that had arrived when it was made.
    required: bool  # If the translation lacks it, it is added at the end.


class Span(NamedTuple):
    """A word, around the part of it that is given as a code."""

    before: str
    original: str
    after: str


def code(number: int) -> str:
    return f"ZX{number}"


def fold(text: str) -> str:
    """The letters and digits, as they compare whatever the accents and the case."""
    return re.sub(r"[\W_]", "", anyascii(text)).lower()


def find_address(word: str) -> Span | None:
    """A URL or an e-mail address, or what would be mistaken for a code."""
    found = (("." in word or ":" in word) and ADDRESS.search(word)) or CODE.search(word)
    return Span(word[: found.start()], found[0], word[found.end() :]) if found else None


def find_bracketed(word: str) -> Span | None:
    """A key or a variable, such as <Enter> or {count}, or an end of one, as in <Page Down>."""
    found = _BRACKETED.search(word)
    return Span(word[: found.start()], found[0], word[found.end() :]) if found else None


def find_unspellable(word: str, lacks: Callable[[str], bool]) -> Span | None:
    """A word that would lose its meaning in the model's characters: a name in another script,
    a sign such as `<`, or a symbol between digits."""
    lost = [char for char in word if lacks(char) and not _plain(char, lacks)]
    core = edges(word)[1]
    signs = any(unicodedata.category(char) == "Sm" for char in lost)
    alone = not core and any(unicodedata.category(char) == "Sc" for char in lost)
    if signs or alone:
        core = word.strip(_PUNCTUATION)
    elif not any(char in core for char in lost):
        return None
    return Span(*word.partition(core))


def _plain(char: str, lacks: Callable[[str], bool]) -> str:
    """A Latin letter without its accent, or a mark's ASCII form."""
    latin = unicodedata.name(char, "").startswith("LATIN")
    plain = (
        anyascii(char)
        if latin or unicodedata.category(char)[0] == "P"
        else {"`": "'"}.get(char, "")
    )
    return "" if any(map(lacks, plain)) else plain


def readable(word: str, lacks: Callable[[str], bool]) -> tuple[str, str, str]:
    """The word in characters that the model has; the part of it to put back; and its symbols."""
    spelt = [_plain(char, lacks) if lacks(char) else char for char in word]
    for place, char in enumerate(word[1:], 1):
        if char in _JOINERS and not spelt[place - 1]:
            spelt[place] = ""
    text = "".join(spelt)
    symbols = "".join(char for char, plain in zip(word, spelt, strict=True) if not plain)
    if any(map(str.isdigit, text)) and symbols and not CODE.search(text):
        return text, word.strip(_PUNCTUATION), ""  # ¥500 stays in one piece.
    core = edges("".join(char for char in word if char not in symbols))[1]
    renamed = any(char.isalnum() and lacks(char) for char in core)
    return text, core if renamed else "", symbols
