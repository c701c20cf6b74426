"""Where a long sentence is cut, as each read costs more the more words precede it."""

import re

from simultrans.data.units import CHARACTERS_PER_WORD, Unit

# A chunk ends at a clause's mark, or anywhere, from this many words on.
_AT_CLAUSE, _ANYWHERE = 45, 64
_CLAUSE = re.compile("[,;:—–、，；：][\"'”’»«“)\\]」』）]*$")


def is_cut(word: str, length: int, unit: Unit, simultaneous: bool) -> bool:
    """Whether a chunk of `length` units, whose last is `word`, is to be translated on its own.
    It looks at no later word, so a live stream is cut just as a file is."""
    words = length / (CHARACTERS_PER_WORD if unit == "char" else 1)
    if not simultaneous:  # It is then encoded once, and only its length is a burden.
        words /= 2
    return words >= _ANYWHERE or (words >= _AT_CLAUSE and bool(_CLAUSE.search(word)))
