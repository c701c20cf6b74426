"""Whole lines, many at once, read and restored just as a live stream of them would be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from simultrans.data import units
from simultrans.live.inputs import Input
from simultrans.live.segmentation.sentences import Segmentation, Segmenter
from simultrans.live.source import Source
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.prepare import Chunk, Preparation, Preparer
from simultrans.live.text.restore import Restorer, Written
from simultrans.nmt.interface import Translator
from simultrans.policies.base import Policy
from simultrans.policies.driver import BATCH, drive
from simultrans.policies.machine import Pacing, Refusal
from simultrans.policies.rules import Batch

# Given sentences, each with the number of its line: their translations' words and delays.
Engine = Callable[[list[tuple[int, Chunk]]], Iterable[tuple[list[str], list[int]]]]


def translate_lines(
    translator: Translator,
    policy: Policy,
    sources: Iterable[Sequence[str]],
    pacing: Pacing = "read-write",
    glossary: Glossary | None = None,
    batch: int = BATCH,
    verbatim: bool = False,
    about: str = "",
    first: int = 0,
    refusals: dict[int, list[Refusal]] | None = None,
) -> Iterator[list[Written]]:
    """Yield each line's translation, in order. `first` is the number of the first. `refusals` is
    filled with what each line's WAITs turned down."""

    def engine(chunks: list[tuple[int, Chunk]]) -> Iterable[tuple[list[str], list[int]]]:
        lines = [first + line for line, _ in chunks]
        words = [chunk.words for _, chunk in chunks]
        backgrounds = (preparation.background(chunk) for _, chunk in chunks)
        machines = drive(translator, policy, words, pacing, batch, lines, True, backgrounds)
        for line, (_, chunk), machine in zip(lines, chunks, machines, strict=True):
            if refusals is not None:
                own = (each._replace(read=chunk.heard[each.read - 1]) for each in machine.refusals)
                refusals.setdefault(line, []).extend(own)
            yield machine.words, machine.delays

    preparation = Preparation(
        translator.info, translator.alphabet, policy.head_start, glossary, verbatim, about=about
    )
    return through(engine, preparation, sources, batch)


def search_lines(
    translator: Translator,
    search: Callable[[list[str]], list[str]],
    sources: Iterable[Sequence[str]],
    glossary: Glossary | None = None,
    verbatim: bool = False,
    style: Segmenter | None = None,
) -> Iterator[list[Written]]:
    """`search` translates whole sentences, as text."""
    # It gives a chat model no background, so its terms need placeholders too.
    info = replace(translator.info, takes_background=False)

    def engine(chunks: list[tuple[int, Chunk]]) -> Iterable[tuple[list[str], list[int]]]:
        found = search([units.join(chunk.words, info.source_unit) for _, chunk in chunks])
        for text, (_, chunk) in zip(found, chunks, strict=True):
            words = units.split(text, info.target_unit)
            yield words, [len(chunk.words)] * len(words)

    preparation = Preparation(
        info, translator.alphabet, Batch.head_start, glossary, verbatim, style
    )
    return through(engine, preparation, sources)


def through(
    engine: Engine, preparation: Preparation, sources: Iterable[Sequence[str]], batch: int = BATCH
) -> Iterator[list[Written]]:
    lines = enumerate(sources)
    while group := [(line, chunks_of(preparation, words)) for line, words in islice(lines, batch)]:
        results = iter(engine([(line, chunk) for line, chunks in group for chunk in chunks]))
        for _, chunks in group:
            written: list[Written] = []
            for chunk in chunks:
                words, delays = next(results)
                heard = [*chunk.heard[:-1], chunk.closed_at or 0]
                reads = [heard[delay - 1] for delay in delays]
                written += Restorer(preparation).take(chunk, words, reads, done=True)
            yield written


def chunks_of(preparation: Preparation, words: Sequence[str]) -> list[Chunk]:
    """What the translator is given for a line."""
    info = preparation.info
    terms = (preparation.glossary,) if preparation.glossary else ()
    source = Source(Segmentation(info.languages[0], info.source_unit, glossaries=terms), 0)
    sentences = source.take(Input(units.join(words, info.source_unit), end=True))
    preparer = Preparer(preparation)
    return [chunk for sentence in sentences for chunk in preparer.take(sentence)]


def joined(written: Sequence[Written]) -> tuple[list[str], list[int]]:
    """The words as they stand in the text, and their delays. A late mark is no word of its own."""
    words: list[str] = []
    delays: list[int] = []
    for text, read, joins in written:
        if joins and words:
            words[-1] += text
        else:
            words.append(text)
            delays.append(read)
    return words, delays
