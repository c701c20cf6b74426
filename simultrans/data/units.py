"""The unit of delay: whitespace words, or characters for text written without spaces."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

from simultrans.data.languages import is_unspaced
from simultrans.errors import UserError

Unit = Literal["word", "char"]

# Decoding cost grows with the square of a sentence's length, so these bound one sentence.
MAX_SENTENCE_UNITS = 400
MAX_WORD_CHARACTERS = 300
MAX_ADDRESS_CHARACTERS = 8000  # The translator is given a placeholder for one.
CHARACTERS_PER_WORD = 2  # Scales a limit in words, for text that is counted in characters.

ADDRESS = re.compile(
    r"(?i)(?:\b[a-z][a-z+]{0,30}://|www\.)\S*[\w/#=]|\w[\w.+~%=-]{0,63}@[\w-]+(?:\.[\w-]+)+"
)

# Stands for the space before a character, so that "New York" survives inside Japanese text.
_SPACE = "␣"


def unit_of(language: str) -> Unit:
    return "char" if is_unspaced(language) else "word"


def clean(text: str) -> str:
    """Compose accents, drop byte-order marks and NULs, and make each run of whitespace a space."""
    return " ".join(
        unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\0", "").split()
    )


def gap(unit: Unit) -> str:
    """What stands between two units."""
    return " " if unit == "word" else ""


def split(text: str, unit: Unit) -> list[str]:
    words = clean(text).split()
    if unit == "word":
        return words
    return [
        _SPACE + char if w and not c else char
        for w, word in enumerate(words)
        for c, char in enumerate(word)
    ]


def split_rest(text: str, unit: Unit) -> list[str]:
    """Text that goes on from other text, so that a space at its start counts."""
    return split(f"x{text}", unit)[1:] if text[:1].isspace() else split(text, unit)


def join(units: Iterable[str], unit: Unit) -> str:
    if unit == "word":
        return " ".join(units)
    return "".join(units).replace(_SPACE, " ").strip()


def spell(unit: str) -> str:
    """One unit as text. A character keeps the space that came before it."""
    return unit.replace(_SPACE, " ") if len(unit) > 1 and unit[0] == _SPACE else unit


def without_space(text: str) -> str:
    """The first units of a line, which no space precedes."""
    return text[1:] if len(text) > 1 and text[0] == _SPACE and text[1] != " " else text


def spaced(text: str, unit: Unit) -> str:
    """Units with spaces between them, as BLEU is given them."""
    return " ".join(split(text, unit))


def most_characters(word: str) -> int:
    """That this word may have."""
    address = len(word) > MAX_WORD_CHARACTERS and ADDRESS.search(word[:MAX_ADDRESS_CHARACTERS])
    rest = min(len(word), MAX_ADDRESS_CHARACTERS) - len(address[0]) if address else len(word)
    return MAX_ADDRESS_CHARACTERS if address and rest < MAX_WORD_CHARACTERS else MAX_WORD_CHARACTERS


def split_sentence(text: str, unit: Unit, where: str) -> list[str]:
    """Split a sentence that is to be translated, refusing one that is past the limits."""
    units = split(text, unit)
    if len(units) > MAX_SENTENCE_UNITS:
        raise UserError(
            f"{where} has {len(units):,} {unit}s, and the limit is {MAX_SENTENCE_UNITS}. "
            "Put one sentence on each line."
        )
    for word in units:
        if len(word) > (most := most_characters(word)):
            raise UserError(
                f"{where} has a word of {len(word):,} characters, and the limit is {most:,}. "
                "Shorten or remove it."
            )
    return units


def guess_unit(language: str, sample: Sequence[str]) -> Unit:
    """Characters for a language written without spaces, unless the sample has been segmented."""
    if not is_unspaced(language):
        return "word"
    words = [word for text in sample for word in text.split()]
    return "char" if sum(map(len, words)) > 4 * len(words) else "word"
