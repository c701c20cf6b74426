"""Translating a subtitle file: only its words change."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from difflib import SequenceMatcher
from itertools import accumulate, groupby, pairwise

import numpy as np

from simultrans.data import units
from simultrans.live.formats.layout import Layout
from simultrans.live.inputs import Input
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.source import Source
from simultrans.live.text.words import bare
from simultrans.offline.subtitles.document import Document
from simultrans.offline.subtitles.markup import Markup, closes
from simultrans.offline.subtitles.turns import Turn, passages, turns_of


def translated(
    document: Document,
    source: Source,
    translate: Callable[[Sequence[Sentence]], list[str]],
    language: str,
) -> Document:
    """`source` finds the sentences, and `language` is that of their translations."""
    file = deepcopy(document)
    cues = turns_of(file)
    runs = passages(cues, source.segmentation.language)
    turns = [turn for run in runs for turn in run]
    sentences = list(_sentences(runs, source))
    layout = Layout(language)
    changed = set()
    for sentence, text in zip(sentences, translate(sentences), strict=True):
        said = units.join(sentence.words, source.segmentation.unit)
        own = [turns[int(number)] for number in sentence.times]
        if text and text != said:
            changed.update(own)
        sizes = dict[Turn, int]()
        for word, turn in zip(sentence.words, own, strict=True):
            sizes[turn] = sizes.get(turn, 0) + len(word) + 1
        in_capitals = own[0].text.isupper() and sum(map(str.isalpha, said)) > 3
        words = layout.words(text.upper() if in_capitals and text else text or said)
        for turn, part in zip(sizes, layout.share_out(words, list(sizes.values())), strict=True):
            # Too few words are shown for longer, lest a cue be empty.
            turn.translation += part or words[-1:]
    for cue in cues:
        written = [
            _written(turn, file.markup, layout, len(cue) > 1)
            if (turn.repeats or turn) in changed
            else turn.raw
            for turn in cue
        ]
        if changed.intersection(turn.repeats or turn for turn in cue):
            cue[0].event.text = file.markup.line_break.join(
                line for lines in written for line in lines
            )
    return file


def _sentences(runs: Sequence[Sequence[Turn]], source: Source) -> Iterator[Sentence]:
    """Each word's time is the number of its turn."""
    number = 0
    for run in runs:
        inputs = [Input(_readable(turn), at, start=at) for at, turn in enumerate(run, number)]
        number += len(run)
        for given in (*inputs, Input("", end=True)):
            yield from (each for each in source.take(given) if each.ended and each.words)


def _readable(turn: Turn) -> str:
    """A translator would take a sound in capitals for a name."""
    return turn.text.capitalize() if turn.stands_alone and turn.text.isupper() else turn.text


def _written(turn: Turn, markup: Markup, layout: Layout, shares_cue: bool) -> list[str]:
    """Its translation's lines, with its tags at the same places among the words."""
    words = list((turn.repeats or turn).translation)
    words[0] = turn.opening + words[0]
    if turn.closing and turn.text[-1].isalnum():  # A translator likes to finish a sentence.
        words[-1] = words[-1].removesuffix(".")
    words[-1] += turn.closing
    # A line for each speaker, and for each line that rolls, even if it is a little long.
    lines = [words] if shares_cue and layout.fits_loosely(words) else layout.wrapped(words)
    marked = list(map(markup.escape, words))
    for place, tags in _tags(turn, markup, words):
        closing = "".join(tag for tag in tags if closes(tag)) if 0 < place < len(words) else ""
        opening = "".join(tag for tag in tags if not (closing and closes(tag)))
        if place == len(words):
            marked[-1] += opening
        else:
            marked[place] = opening + marked[place]
        if closing:
            marked[place - 1] += closing
    cuts = list(accumulate(map(len, lines), initial=0))
    return [layout.join(marked[start:stop]) for start, stop in pairwise(cuts)]


def _tags(turn: Turn, markup: Markup, words: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The tags at each place between the `words`. Words that both sides have, such as names, fix
    the places, and the rest are in proportion."""
    pieces = markup.pieces(" ".join(turn.raw))
    said = "".join(pieces[::2])
    ends = list(accumulate(map(len, pieces[::2])))
    source = said.split()
    if len(source) < len(words) / 4:  # It is written without spaces.
        source = list("".join(source))
    letters = list(accumulate(map(len, source), initial=0))
    blocks = SequenceMatcher(None, list(map(bare, source)), list(map(bare, words)), False)
    fixed = {
        a + step: b + step
        for a, b, size in blocks.get_matching_blocks()
        for step in range(size + 1)
    } | {0: 0, len(source): len(words)}
    known = sorted(fixed)
    tags = [
        (float(np.interp(len("".join(said[:end].split())), letters, range(len(letters)))), tag)
        for end, tag in zip(ends, pieces[1::2], strict=False)
    ]
    places: dict[int, list[str]] = {}
    last = -1
    for at, group in groupby(tags, key=lambda tag: tag[0]):
        place = round(float(np.interp(at, known, [fixed[each] for each in known])))
        if 0 < at < len(source):
            place = min(
                max(min(place, len(words) - 1), last + 1, 1), len(words)
            )  # A span keeps a word.
        last = max(place, last)
        places.setdefault(last, []).extend(tag for _, tag in group if not tag.startswith("<rt"))
    yield from places.items()
