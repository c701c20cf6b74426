"""Where a long sentence is cut, as each read costs more the more words precede it."""

import re

from simultrans.data.units import Unit

# A piece ends at a sentence's mark, at a clause's mark, or anywhere, from this many words on.
_AT_SENTENCE, _AT_CLAUSE, _ANYWHERE = 30, 45, 64
_CLOSERS = "[\"'”’»«“)\\]」』）]*$"
_SENTENCE = re.compile(f"[.!?。！？]{_CLOSERS}")
_CLAUSE = re.compile(f"[,;:—–、，；：]{_CLOSERS}")
CHARACTERS_PER_WORD = 2  # Scales a limit in words, for text that is counted in characters.


def is_cut(word: str, length: int, unit: Unit, simultaneous: bool) -> bool:
    """Whether a piece of `length` units, whose last is `word`, is to be translated on its own.
    It looks at no later word, so a live stream is cut just as a file is."""
    words = length / (CHARACTERS_PER_WORD if unit == "char" else 1)
    if not simultaneous:  # It is then encoded once, and only its length is a burden.
        words /= 2
    return (
        words >= _ANYWHERE
        or (words >= _AT_CLAUSE and bool(_CLAUSE.search(word)))
        or (words >= _AT_SENTENCE and bool(_SENTENCE.search(word)))
    )
