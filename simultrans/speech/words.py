"""Recognised words, and the speech between them that got none."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from simultrans.speech.voice import FRAME_SECONDS

SENTENCE_MARKS = tuple(".!?。！？।؟")
_DIGIT_SECONDS = 0.45


class HeardWord(NamedTuple):
    text: str  # With the space before it, if it has one.
    time: float  # In seconds, as `end` is.
    probability: float = 1.0
    end: float = 0.0

    def later(self, seconds: float) -> "HeardWord":
        return self._replace(time=self.time + seconds, end=self.end + seconds)


class Gap(NamedTuple):
    after: int  # So many of the words come before it.
    start: float
    end: float


def text_of(words: Iterable[HeardWord]) -> str:
    return "".join(word.text for word in words)


def said_by(word: HeardWord) -> float:
    """Its end, at the latest. A number can be one token, which takes seconds to say."""
    return max(word.end, word.time + _DIGIT_SECONDS * sum(map(str.isdigit, word.text)))


def gaps(
    words: Sequence[HeardWord], voice: Sequence[bool], origin: float, since: float, least: float
) -> Iterator[Gap]:
    """The stretches after `since` that have `least` seconds of voice and no word. `voice` has a
    flag for each frame from `origin` on."""
    ends = [*(word.time for word in words), origin + len(voice) * FRAME_SECONDS]
    start = max(since, origin)
    for after, end in enumerate(ends):
        first, last = (max(round((time - origin) / FRAME_SECONDS), 0) for time in (start, end))
        if sum(voice[first:last]) * FRAME_SECONDS >= least:
            yield Gap(after, start, end)
        if after < len(words):
            start = max(start, said_by(words[after]))
