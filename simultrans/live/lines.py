"""Whole lines, many at once, read and restored just as a live stream of them would be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from simultrans.live.text.glossary import Glossary
from simultrans.live.text.prepare import Chunk, Preparation, Reader
from simultrans.live.text.restore import Restorer, Written
from simultrans.nmt.interface import Translator
from simultrans.policies.driver import BATCH, drive
from simultrans.policies.machine import Machine, Pacing
from simultrans.policies.rules import Policy

# Given sentences, each with the number of its line: their translations' words and delays.
Engine = Callable[[list[tuple[int, list[str]]]], Iterable[tuple[list[str], list[int]]]]


def translate_lines(
    translator: Translator,
    policy: Policy,
    sources: Iterable[Sequence[str]],
    pacing: Pacing = "read-write",
    glossary: Glossary | None = None,
    batch: int = BATCH,
) -> Iterator[list[Written]]:
    """Yield each line's translation, in order."""

    def engine(sentences: list[tuple[int, list[str]]]) -> Iterable[tuple[list[str], list[int]]]:
        lines, words = [line for line, _ in sentences], [words for _, words in sentences]
        machines: Iterable[Machine] = drive(translator, policy, words, pacing, batch, lines, True)
        return ((machine.words, machine.delays) for machine in machines)

    reading = Preparation(translator.info, translator.alphabet, policy.simultaneous, glossary)
    return through(engine, reading, sources, batch)


def through(
    engine: Engine, reading: Preparation, sources: Iterable[Sequence[str]], batch: int = BATCH
) -> Iterator[list[Written]]:
    lines = enumerate(sources)
    while group := [(line, _pieces(reading, words)) for line, words in islice(lines, batch)]:
        results = iter(engine([(line, piece.words) for line, pieces in group for piece in pieces]))
        for _, pieces in group:
            written: list[Written] = []
            for piece in pieces:
                words, delays = next(results)
                heard = [*piece.heard[:-1], piece.closed_at or 0]
                reads = [heard[delay - 1] for delay in delays]
                written += Restorer(reading).take(piece, words, reads, done=True)
            yield written


def _pieces(reading: Preparation, words: Sequence[str]) -> list[Chunk]:
    reader = Reader(reading)
    return [
        piece for i, word in enumerate(words, 1) for piece in reader.push(word, i == len(words))
    ]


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
