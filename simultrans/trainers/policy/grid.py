"""Dense targets: for each prefix of a source and each word of its whole-sentence translation,
what a policy would see there, and how far the whole source supports the candidate."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np

from simultrans.nmt.interface import END, Detail, Request, Translator
from simultrans.policies.machine import Machine, stretch_of
from simultrans.policies.named_features import STATE, state_features

_LEAST_LAG, _MOST_LAG = -1, 9


class Grid(NamedTuple):
    """A row for each state."""

    features: np.ndarray  # [N, len(STATE)], as if the state had been reached by a WAIT
    support: np.ndarray  # [N], from 0 to 1
    cells: np.ndarray  # [N, 4]: words read, words written, and the lengths of source and target

    @classmethod
    def join(cls, grids: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*grids, strict=True)))


def label(translator: Translator, sources: Sequence[Sequence[str]]) -> Grid:
    """The translation is teacher-forced under each prefix, in one pass of the decoder."""
    machines = [Machine(source, stretch=stretch_of(translator.info)) for source in sources]
    wholes = translator.answer([machine.hindsight() for machine in machines])
    requests, passes = {}, []
    for i, (source, whole) in enumerate(zip(sources, wholes, strict=True)):
        tokens = tuple(chain.from_iterable(word.tokens for word in whole.words))
        ends = list(accumulate((len(word.tokens) for word in whole.words), initial=0))
        for read in range(1, len(source)):
            band = range(max(read - _MOST_LAG, 0), min(read - _LEAST_LAG + 1, len(whole.words)))
            for written in band:
                target = tokens[: ends[written]]
                requests[i, read, written] = Request(
                    tuple(source[:read]), target, (read,) * len(target), detail=Detail.ALIGNMENT
                )
            if band:
                draft = tokens[ends[band[0]] : ends[band[-1] + 1]]
                passes.append(requests[i, read, band[0]]._replace(draft=draft))
    translator.answer(passes)
    answers = dict(zip(requests, translator.answer(list(requests.values())), strict=True))

    def judged(i: int, target: tuple[int, ...], proposal: tuple[int, ...]) -> Request:
        whole = (*sources[i], END)
        return Request(whole, target, (len(whole),) * len(target), proposal=proposal)

    translator.answer(
        [
            judged(i, (), whole.words[0].tokens)._replace(
                draft=tuple(chain.from_iterable(word.tokens for word in whole.words))
            )
            for i, whole in enumerate(wholes)
            if whole.words
        ]
    )
    verdicts = translator.answer(
        [judged(cell[0], requests[cell].target, answers[cell].words[0].tokens) for cell in requests]
    )
    features, cells = [], []
    for (i, read, written), answer in answers.items():
        words, before = [word.text for word in wholes[i].words], answers.get((i, read - 1, written))
        passed_over = before.words[0] if before else None
        features.append(state_features(sources[i][:read], words[:written], answer, passed_over))
        cells.append((read, written, len(sources[i]), len(words)))
    return Grid(
        np.array(features, np.float16).reshape(-1, len(STATE)),
        np.array([verdict.support for verdict in verdicts], np.float16),
        np.array(cells, np.int16).reshape(-1, 4),
    )
