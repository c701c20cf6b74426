"""A sentence's grid: every state that a policy can reach in it, labelled once by the translator.

A state is a snapshot of the source and a number of words written. What is written follows the
whole sentence's translation, whatever the candidate was, so that paths meet again. A candidate's
*support* says how far waiting would have confirmed it, and is what a COMMIT is judged by.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from simultrans.files import read_arrays, write_arrays
from simultrans.nmt.interface import END, Answer, Detail, Request, Translator
from simultrans.policies.features.live import LIVE_CHOICES, SEEN, seen_features
from simultrans.policies.machine import Action, Guess, Machine, stretch_of

_LEAST_LAG = -1
_MOST_LAG = 9
_SUPPORTED = 0.9


class Snapshot(NamedTuple):
    words: tuple[str, ...]
    clock: float  # When they were known, in words since the sentence began.
    guess: Guess | None = None


class Arrival(NamedTuple):
    """How one sentence arrived."""

    snapshots: Sequence[Snapshot]  # Before its end was known.
    final: tuple[str, ...]
    end: float  # The clock when that was.
    duration: float  # Of the sentence itself, by the same clock.
    truth: tuple[str, ...] = ()  # What was really said, if it was spoken.

    @classmethod
    def of_text(cls, words: Sequence[str]) -> Self:
        final = tuple(words)
        snapshots = [Snapshot(final[:read], read) for read in range(1, len(final))]
        return cls(snapshots, final, len(final), len(final))


class StateText(NamedTuple):
    source: tuple[str, ...]
    words: tuple[str, ...]
    candidate: str
    probability: float
    whole: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    features: np.ndarray  # [states, len(SEEN)], as if the state had not been reached by a COMMIT
    support: np.ndarray  # [states], from 0 to 1
    cells: np.ndarray  # [states, 3]: words read, words written, and the clock
    moves: np.ndarray  # [states, len(LIVE_CHOICES)]: how many rows on each leads, or 0 to the end
    sentences: np.ndarray  # [sentences, 5]: its states and target words, end, duration, if spoken
    # For plug-ins: in UTF-8, a JSON line for each sentence, which `texts` reads.
    words: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))

    @property
    def has_words(self) -> bool:
        """Those from earlier releases have none."""
        return np.count_nonzero(self.words == ord("\n")) == len(self.sentences)

    def texts(self) -> Iterator[StateText]:
        """Of each state, in order."""
        for line in self.words.tobytes().splitlines():
            whole, target, sources, states = json.loads(line)
            whole, *sources = map(tuple, (whole, *sources))
            for source, written, candidate, probability in states:
                words = tuple(" ".join(target[:written]).split())
                yield StateText(sources[source], words, candidate, probability, whole)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # RLlib and Gymnasium copy an env's arguments often.

    @classmethod
    def join(cls, grids: Sequence[Self]) -> Self:
        parts = zip(*(vars(grid).values() for grid in grids), strict=True)
        return cls(*map(np.concatenate, parts))

    def save(self, path: Path) -> None:
        write_arrays(path, "grid", vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**read_arrays(path, "grid", unmarked=1))


class _Cell(NamedTuple):
    sentence: int
    snapshot: int
    reading: Action | None
    written: int


def _columns(source: Arrival, length: int) -> Iterator[tuple[int, Guess | None, range]]:
    """Each reading of each snapshot, with the numbers of words that may be written by then."""
    before = 0
    for number, (words, _, guess) in enumerate(source.snapshots):
        low = max(min(len(words), before + 1) - _MOST_LAG, 0)
        band = range(low, min(len(words) - _LEAST_LAG + 1, length))
        before = len(words)
        if band:
            yield number, guess, band
            for reading in guess.readings if guess else ():
                yield number, guess and guess._replace(reading=reading), band


def label(translator: Translator, sources: Sequence[Arrival], ending: str = "") -> Grid:
    """The translation is teacher-forced under each snapshot, in one pass of the decoder."""
    stretch = stretch_of(translator.info)
    english = translator.info.languages[0] == "en"
    wholes = translator.answer([Machine(s.final, stretch=stretch).hindsight() for s in sources])
    requests: dict[_Cell, Request] = {}
    guesses = {}
    passes = []
    for i, (source, whole) in enumerate(zip(sources, wholes, strict=True)):
        tokens = tuple(chain.from_iterable(word.tokens for word in whole.words))
        ends = list(accumulate((len(word.tokens) for word in whole.words), initial=0))
        for number, guess, band in _columns(source, len(whole.words)):
            words = guess.source if guess else source.snapshots[number].words
            reading = guess.reading if guess else None
            asked = Request(
                words, detail=Detail.ALIGNMENT, unsure_end=reading == Action.END, ending=ending
            )
            for written in band:
                cell = _Cell(i, number, reading, written)
                target = tokens[: ends[written]]
                requests[cell] = asked._replace(target=target, reads=(len(words),) * len(target))
                guesses[cell] = guess
            first = requests[_Cell(i, number, reading, band[0])]
            passes.append(first._replace(draft=tokens[ends[band[0]] : ends[band[-1] + 1]]))
    translator.answer(passes)
    answers = dict(zip(requests, translator.answer(list(requests.values())), strict=True))

    proposals = {cell: (requests[cell].target, answers[cell].words[0].tokens) for cell in requests}
    support = _support(translator, [source.final for source in sources], wholes, proposals)
    # A misheard word is no fault of the policy's, and nor is one that the recogniser later spoils.
    doubtful = {
        cell: proposal
        for cell, proposal in proposals.items()
        if support[cell] < _SUPPORTED
        and sources[cell.sentence].truth not in ((), sources[cell.sentence].final)
    }
    for cell, value in _support(translator, [s.truth for s in sources], wholes, doubtful).items():
        support[cell] = max(support[cell], value)

    features = []
    cells = []
    read: list[dict[tuple[str, ...], int]] = [{} for _ in sources]  # Each source, numbered.
    states: list[list[tuple[int, int, str, float]]] = [[] for _ in sources]
    for cell, answer in answers.items():
        words = requests[cell].source
        said = wholes[cell.sentence].words[: cell.written]
        before = answers.get(
            cell._replace(snapshot=cell.snapshot - (not cell.reading), reading=None)
        )
        texts = [word.text for word in said]
        passed_over = before.words[0] if before else None
        features.append(seen_features(words, texts, answer, passed_over, guesses[cell], english))
        clock = sources[cell.sentence].snapshots[cell.snapshot].clock
        cells.append((len(words), cell.written, clock))
        number = read[cell.sentence].setdefault(words, len(read[cell.sentence]))
        candidate = answer.words[0]
        states[cell.sentence].append((number, cell.written, candidate.text, candidate.probability))
    sizes = list(map(len, states))
    lines = (
        json.dumps([source.final, [word.text for word in whole.words], list(seen), own]) + "\n"
        for source, whole, seen, own in zip(sources, wholes, read, states, strict=True)
        if own
    )
    sentences = [
        (size, len(whole.words), source.end, source.duration, bool(source.truth))
        for size, whole, source in zip(sizes, wholes, sources, strict=True)
        if size
    ]
    return Grid(
        np.array(features, np.float16).reshape(-1, len(SEEN)),
        np.array([support[cell] for cell in answers], np.float16),
        np.array(cells, np.float32).reshape(-1, 3),
        np.array(list(_moves(list(answers), sources)), np.int32).reshape(-1, len(LIVE_CHOICES)),
        np.array(sentences, np.float32).reshape(-1, 5),
        np.frombuffer("".join(lines).encode(), np.uint8),
    )


def _support(
    translator: Translator,
    judges: Sequence[tuple[str, ...]],
    wholes: Sequence[Answer],
    proposals: dict[_Cell, tuple[tuple[int, ...], tuple[int, ...]]],
) -> dict[_Cell, float]:
    """Of each cell's candidate after its target, given its sentence's judge as the whole source."""

    def judged(i: int, target: tuple[int, ...], proposal: tuple[int, ...]) -> Request:
        whole = (*judges[i], END)
        return Request(whole, target, (len(whole),) * len(target), proposal=proposal)

    translator.answer(
        [
            judged(i, (), wholes[i].words[0].tokens)._replace(
                draft=tuple(chain.from_iterable(word.tokens for word in wholes[i].words))
            )
            for i in sorted({cell.sentence for cell in proposals})
        ]
    )
    verdicts = translator.answer([judged(cell.sentence, *proposals[cell]) for cell in proposals])
    return {cell: verdict.support for cell, verdict in zip(proposals, verdicts, strict=True)}


def _moves(cells: Sequence[_Cell], sources: Sequence[Arrival]) -> Iterator[list[int]]:
    """Below the grid's band a policy is made to wait. Above it, words are written for it."""
    rows = {cell: row for row, cell in enumerate(cells)}
    lowest = dict[tuple[int, int], int]()
    for cell in cells:
        lowest.setdefault((cell.sentence, cell.snapshot), cell.written)

    def later(cell: _Cell) -> int | None:
        for number in range(cell.snapshot + 1, len(sources[cell.sentence].snapshots)):
            written = max(cell.written, lowest.get((cell.sentence, number), 0))
            if (row := rows.get(_Cell(cell.sentence, number, None, written))) is not None:
                return row
        return None

    for row, cell in enumerate(cells):
        wait = later(cell)
        after = cell._replace(written=cell.written + 1)
        targets = [wait, rows.get(after) or later(after)]
        for reading in LIVE_CHOICES[2:]:
            targets.append(wait if cell.reading else rows.get(cell._replace(reading=reading), wait))
        yield [target - row if target else 0 for target in targets]
