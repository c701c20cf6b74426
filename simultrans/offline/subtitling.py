"""Subtitles to publish: whole sentences, laid over the speech or the cues that they came from."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from simultrans.data import units
from simultrans.live.formats.captions import Cue
from simultrans.live.formats.layout import CLOSING_MARKS, COLUMNS_PER_SECOND, Layout, width
from simultrans.live.inputs import Input
from simultrans.live.segmentation.sentences import Segmenter, Sentence
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.prepare import Preparation
from simultrans.live.translation import Translation
from simultrans.nmt.interface import Translator
from simultrans.offline.lines import joined, search_lines
from simultrans.policies.driver import advance
from simultrans.policies.rules import Batch

_SHORTEST_SECONDS = 1.0
_LONGEST_SECONDS = 7.0
_GAP_SECONDS = 0.04
_LAST_WORD_SECONDS = 0.6
_LINGERING_SECONDS = 0.4
_NEAR = 0.12  # The share of a sentence within which a cut moves to the speaker's own comma.
_SPEAKER = re.compile(r"[-–—]\s*(?=\D)")

WholeTranslator = Callable[[Sequence[Sentence]], list[str]]


class TimedTranslation(NamedTuple):
    """A sentence's text, and the words that were spoken, each with its start."""

    text: str
    language: str
    words: Sequence[str]
    times: Sequence[float]


def whole_translator(
    translator: Translator,
    glossary: Glossary | None,
    about: str,
    verbatim: bool,
    style: Segmenter | None = None,
    search: Callable[[list[str]], list[str]] | None = None,
) -> WholeTranslator:
    """Of ended sentences, in order. Without a `search`, a chat model is told the ones before."""
    info = translator.info
    preparation = Preparation(
        info, translator.alphabet, Batch.head_start, glossary, verbatim, style, about
    )
    translation = Translation(preparation, "read-write")

    def in_turn(sentence: Sentence) -> str:
        translation.queue.append(sentence)
        while machine := translation.next_machine():
            advance(translator, Batch(), [machine])
        words = translation.take_words()
        gap = units.gap(info.target_unit)
        return "".join(word if word.joins else gap + word for word in words).strip()

    if search is None:
        return lambda sentences: list(map(in_turn, sentences))
    return lambda sentences: [
        units.join(joined(written)[0], info.target_unit)
        for written in search_lines(
            translator, search, (s.words for s in sentences), glossary, verbatim, style
        )
    ]


Part = tuple[float, float, list[str]]  # The start and end of its speech, and its lines.


def cues_over_speech(passages: Sequence[TimedTranslation]) -> list[Cue]:
    parts = [part for passage in passages for part in parts_over_speech(passage)]
    return list(cues_in_order(parts))


def parts_over_speech(passage: TimedTranslation) -> list[Part]:
    """Each starts with the word that stands at the same share of the spoken sentence."""
    layout = Layout(passage.language)
    end = passage.times[-1] + _LAST_WORD_SECONDS
    words = layout.words(passage.text)
    seconds = end - passage.times[0]
    parts = layout.cues(words, int(seconds / _LONGEST_SECONDS) + 1)
    sizes = list(accumulate((width(layout.join(part)) for part in parts), initial=0))
    starts = [_start_at(passage, size / sizes[-1]) for size in sizes[:-1]]
    return list(zip(starts, [*starts[1:], end], map(layout.wrap, parts), strict=True))


def cues_in_order(timed: Sequence[Part]) -> Iterator[Cue]:
    """They never overlap, and each stays long enough to be read where there is time."""
    free = 0.0
    neighbours = pairwise([*timed, (float("inf"), 0, [])])
    for number, ((start, end, lines), (following, *_)) in enumerate(neighbours, 1):
        start = max(start, free)
        wanted = max(start + sum(map(width, lines)) / COLUMNS_PER_SECOND, start + _SHORTEST_SECONDS)
        end = min(
            max(end + _LINGERING_SECONDS, wanted),
            start + _LONGEST_SECONDS,
            following - _GAP_SECONDS,
        )
        # A cue that is too brief to read holds the next one up, but only a little.
        end = max(end, min(wanted, following + 0.25), start + 0.4)
        yield Cue(number, start, end, lines, "")
        free = end + _GAP_SECONDS


def _start_at(passage: TimedTranslation, share: float) -> float:
    sizes = list(accumulate((len(word) + 1 for word in passage.words), initial=0))

    def cost(place: int) -> float:
        after_mark = place and share and passage.words[place - 1][-1:] in CLOSING_MARKS
        return abs(sizes[place] / sizes[-1] - share) - (_NEAR if after_mark else 0)

    return passage.times[min(range(len(passage.words)), key=cost)]


class Turn(NamedTuple):
    """One speaker's part of a cue."""

    cue: int
    dash: str
    text: str


def turns_of(cues: Sequence[Cue]) -> Iterator[Turn]:
    for number, cue in enumerate(cues):
        turns: list[Turn] = []
        for line in cue.lines:
            if (dash := _SPEAKER.match(line)) or not turns:
                turns.append(
                    Turn(number, dash[0] if dash else "", line[dash.end() if dash else 0 :])
                )
            else:
                turns[-1] = turns[-1]._replace(text=f"{turns[-1].text} {line}")
        yield from turns


def inputs_of(cues: Sequence[Cue], turns: Sequence[Turn], silence: float) -> Iterator[Input]:
    """Timed by their turns' numbers. A sentence ends with its speaker's turn or at a `silence`. A
    turn with no word in it, such as "♪", is left out."""
    for number, turn in enumerate(turns):
        paused = number and cues[turn.cue].start - cues[turns[number - 1].cue].end > silence
        spoken = any(map(str.isalnum, turn.text))
        if turn.dash or paused or not spoken:
            yield Input("", end=True)
        if spoken:
            yield Input(turn.text, number, start=number)


def cues_in_place(
    cues: Sequence[Cue], turns: Sequence[Turn], passages: Sequence[TimedTranslation]
) -> list[Cue]:
    """A passage's `times` are the numbers of its words' turns, among which its text is shared."""
    parts: dict[int, list[str]] = {}
    for passage in passages:
        layout = Layout(passage.language)
        sizes = dict[int, int]()
        for word, place in zip(passage.words, map(int, passage.times), strict=True):
            sizes[place] = sizes.get(place, 0) + len(word) + 1
        shared = layout.share_out(layout.words(passage.text), list(sizes.values()))
        for place, part in zip(sizes, shared, strict=True):
            parts.setdefault(place, []).extend(part)
    layout = Layout(passages[0].language if passages else "")
    laid = list[Cue]()
    spoken = {int(turn) for passage in passages for turn in passage.times}
    texts: list[list[tuple[str, list[str]]]] = [[] for _ in cues]
    for number, turn in enumerate(turns):
        words = parts.get(number, []) if number in spoken else layout.words(turn.text)
        if words:
            texts[turn.cue].append((turn.dash, words))
    for cue, own in zip(cues, texts, strict=True):
        if not own and laid:  # Its sentence's translation has too few words to reach it.
            laid[-1] = laid[-1]._replace(end=max(laid[-1].end, cue.end))
        elif own:
            lines = [
                line for dash, words in own for line in layout.wrap([dash + words[0], *words[1:]])
            ]
            laid.append(cue._replace(number=len(laid) + 1, lines=lines))
    return laid
