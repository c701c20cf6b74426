"""Where a long sentence is cut, as each read costs more the more words precede it."""

import re

from simultrans.data.units import CHARACTERS_PER_WORD, Unit

# A chunk ends at a clause's mark, or anywhere, from this many words on.
_AT_CLAUSE = 45
_ANYWHERE = 64
_CLAUSE = re.compile("[,;:—–、，；：][\"'”’»«“)\\]」』）]*$")


def is_cut(word: str, length: int, unit: Unit, head_start: float) -> bool:
    """Whether a chunk of `length` units, whose last is `word`, is to be translated on its own.
    It looks at no later word, so a live stream is cut just as a file is."""
    scale = CHARACTERS_PER_WORD if unit == "char" else 1
    words = length / scale
    # For a policy that waits past the first cut, it is encoded once, and only its length matters.
    if head_start >= _AT_CLAUSE * scale:
        words /= 2
    return words >= _ANYWHERE or (words >= _AT_CLAUSE and bool(_CLAUSE.search(word)))
