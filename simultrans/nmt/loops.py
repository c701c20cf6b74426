"""Telling a translation that has begun to repeat itself from a speaker who does."""

import re
from collections import Counter
from collections.abc import Sequence

_MARKS = ".,;:!?…\"'„“”‘’«»()[]"
_LONGEST_PHRASE = 12
_SCATTERED = 3  # A phrase this long may not come a third time, even with other words between.
# A syllable may come three times: erschienenen.
_INNER_LOOP = re.compile(r"\b(\w+(?:-\w+)??)(?:-\1\b){2}|([^\W\d][^\d\s-]{1,5}?)\2{3}")


def _plain(words: Sequence[str]) -> list[str]:
    return [word.strip(_MARKS).lower() or word for word in words]


def _copies(words: list[str], end: int, size: int) -> int:
    """How many times in a row the `size` words before `end` stand there."""
    count = 1
    while (start := end - size * (count + 1)) >= 0 and words[start : start + size] == words[
        end - size : end
    ]:
        count += 1
    return count


def _most_copies(words: list[str]) -> int:
    """Of any phrase, in a row."""
    ends = range(1, len(words) + 1)
    sizes = ((end, size) for end in ends for size in range(1, min(end // 2, _LONGEST_PHRASE) + 1))
    return max((_copies(words, end, size) for end, size in sizes), default=1)


def _most_occurrences(words: list[str], size: int) -> int:
    phrases = Counter(zip(*(words[i:] for i in range(size)), strict=False))
    return max(phrases.values(), default=0)


def closes_loop(translation: Sequence[str], source: Sequence[str]) -> bool:
    """Whether the last word completes a repetition that the source gives no ground for."""
    words = _plain(translation)
    if words[-1] not in words[:-1]:
        return False
    for size in range(1, min(len(words) // 2, _LONGEST_PHRASE) + 1):
        copies = _copies(words, len(words), size)
        # "die die" is good German, and a longer phrase twice over is not.
        if copies > (2 if size == 1 else 1) and copies > _most_copies(_plain(source)):
            return True
    phrase = words[-_SCATTERED:]
    count = sum(words[i : i + _SCATTERED] == phrase for i in range(len(words)))
    return count > 2 and count > _most_occurrences(_plain(source), _SCATTERED - 1)


def before_inner_loop(word: str, source: Sequence[str]) -> str | None:
    """Of a word such as "sechs-Punkte-Punkte-Punkte" or "dadadada", the part up to its repeat."""
    found = _INNER_LOOP.search(word)
    if not found or any(map(_INNER_LOOP.search, source)):
        return None
    return word[: found.end(found.lastindex or 0)]
