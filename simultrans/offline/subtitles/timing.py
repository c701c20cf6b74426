"""Whole sentences, laid as cues over the speech that they came from."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

from simultrans.live.formats.captions import Cue
from simultrans.live.formats.layout import CLOSING_MARKS, Layout, width
from simultrans.live.inputs import Input
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.source import Source

if TYPE_CHECKING:  # Speech is an optional extra.
    from simultrans.speech.words import HeardWord

_SHORTEST_SECONDS = 1.0
_LONGEST_SECONDS = 7.0
_GAP_SECONDS = 0.04
_LAST_WORD_SECONDS = 0.6
_LINGERING_SECONDS = 0.4
_NEAR = 0.12  # The share of a sentence within which a cut moves to the speaker's own comma.


class TimedTranslation(NamedTuple):
    """A sentence's text, and the words that were spoken, each with its start."""

    text: str
    language: str
    words: Sequence[str]
    times: Sequence[float]
    end: float = 0.0  # Of the last, if that is known.


class Part(NamedTuple):
    start: float  # Of its speech, as `end` is.
    end: float
    lines: list[str]
    reading: float  # The seconds that it takes to read.


def sentences_of(words: Sequence["HeardWord"], source: Source) -> list[tuple[Sentence, float]]:
    """Each with the time at which its last word ends."""
    ends = {word.time: word.end for word in words}
    inputs = [
        *(Input(word.text, word.time, start=word.time) for word in words),
        Input("", end=True),
    ]
    taken = (sentence for given in inputs for sentence in source.take(given))
    return [(each, ends.get(each.times[-1], 0.0)) for each in taken if each.ended and each.words]


def cues_over_speech(passages: Sequence[TimedTranslation]) -> list[Cue]:
    parts = [part for passage in passages for part in parts_over_speech(passage)]
    return list(cues_in_order(parts))


def parts_over_speech(passage: TimedTranslation) -> list[Part]:
    """Each starts with the word that stands at the same share of the spoken sentence."""
    layout = Layout(passage.language)
    end = max(passage.times[-1] + _LAST_WORD_SECONDS, passage.end)
    words = layout.words(passage.text)
    parts = layout.cues(words, int((end - passage.times[0]) / _LONGEST_SECONDS) + 1)
    while True:
        sizes = list(accumulate((width(layout.join(part)) for part in parts), initial=0))
        starts = [_start_at(passage, size / sizes[-1]) for size in sizes[:-1]]
        spans = list(pairwise([*starts, end]))
        halved = [
            layout.share_out(part, [1, 1])
            if stop - start > _LONGEST_SECONDS and part[1:]
            else [part]
            for part, (start, stop) in zip(parts, spans, strict=True)
        ]
        if len(parts) == len(parts := [half for halves in halved for half in halves]):
            break
    return [
        Part(*span, layout.wrap(part), layout.reading_seconds(part))
        for part, span in zip(parts, spans, strict=True)
    ]


def cues_in_order(parts: Sequence[Part]) -> Iterator[Cue]:
    """They never overlap. Each stays while its words are said, and long enough to be read where
    there is time."""
    free = 0.0
    for number, part in enumerate(parts, 1):
        following = parts[number].start if number < len(parts) else float("inf")
        start = max(part.start, free)
        wanted = start + min(max(part.reading, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        lingering = min(part.end + _LINGERING_SECONDS, start + _LONGEST_SECONDS)
        end = min(max(part.end, lingering, wanted), following - _GAP_SECONDS)
        # A cue that is too brief to read holds the next one up, but only a little.
        end = max(end, min(wanted, following + 0.25), start + 0.4)
        yield Cue(number, start, end, part.lines, "")
        free = end + _GAP_SECONDS


def _start_at(passage: TimedTranslation, share: float) -> float:
    sizes = list(accumulate((len(word) + 1 for word in passage.words), initial=0))

    def cost(place: int) -> float:
        after_mark = place and share and passage.words[place - 1][-1:] in CLOSING_MARKS
        return abs(sizes[place] / sizes[-1] - share) - (_NEAR if after_mark else 0)

    return passage.times[min(range(len(passage.words)), key=cost)]
