"""What a learned policy observes. Stored policies depend on this layout: add sets, change none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from simultrans.nmt.interface import Detail, Request, Scalars
from simultrans.nmt.model import ModelInfo
from simultrans.policies.machine import PHRASE_FLOOR, PHRASE_WORDS, Action, Machine

Features = Literal["thesis", "scalars", "both"]

BOUND = 100.0  # No observed value is further from zero.
_PROGRESS_SCALARS = 12


@dataclass(frozen=True)
class Observer:
    """An observation is `vector_size` values from the translator, then `scalar_size` scalars."""

    info: ModelInfo
    features: Features
    phrases: bool = False

    @property
    def vector_size(self) -> int:
        thesis = 2 * self.info.dim + self.info.embedding_dim
        sizes = {"thesis": thesis, "scalars": 0, "both": thesis + self.info.embedding_dim}
        return sizes[self.features]

    @property
    def scalar_size(self) -> int:
        return 0 if self.features == "thesis" else len(Scalars._fields) + _PROGRESS_SCALARS

    @property
    def size(self) -> int:
        return self.vector_size + self.scalar_size

    @property
    def actions(self) -> int:
        return 3 if self.phrases else 2

    def request(self, machine: Machine) -> Request:
        detail = Detail.SCALARS if self.features == "scalars" else Detail.VECTORS
        if self.phrases:
            return machine.request(detail, PHRASE_WORDS, PHRASE_FLOOR)
        return machine.request(detail)

    def observe(self, machines: Sequence[Machine]) -> np.ndarray:
        """[machines, size]. A row is zero once the source has ended: nothing is left to decide."""
        observations = np.zeros((len(machines), self.size), np.float32)
        answers = {i: m.answer for i, m in enumerate(machines) if m.answer is not None}
        if not answers:
            return observations
        rows, size = list(answers), self.vector_size
        if size:
            joined = b"".join(answer.vectors for answer in answers.values())
            vectors = np.frombuffer(joined, np.float16).reshape(len(rows), -1)
            observations[rows, :size] = vectors[:, :size]
        if self.scalar_size:
            scalars = np.array([_scalars(machines[i]) for i in rows], np.float32)
            observations[rows, size:] = scalars.clip(-BOUND, BOUND)
        return observations


def _scalars(machine: Machine) -> tuple[float, ...]:
    assert machine.answer is not None and machine.answer.scalars is not None
    scalars, candidate, before = machine.answer.scalars, machine.candidate, machine.passed_over
    delays, last_word = machine.delays, machine.source[-1]
    worst_lag = max((delay - t for t, delay in enumerate(delays)), default=0)
    return (
        # Probabilities are spread over -2 to 2, to weigh as much as the other inputs.
        *(4 * value - 2 for value in scalars[:3]),
        scalars.entropy - 1,
        *(4 * value - 2 for value in scalars[4:8]),
        2 * scalars.attention_distance - 2,
        *(4 * value - 2 for value in scalars[9:]),
        3 * math.asinh(machine.lag / 3) - 2,
        2 * math.asinh((machine.lag - worst_lag) / 2),
        math.log(machine.read) - 2,
        math.asinh((machine.read - (delays[-1] if delays else 0)) / 2),
        math.log(max(1 - candidate.probability, 1e-3)) / 2 + 1,
        0.0 if before is None else 1.0 if before.text == candidate.text else -1.0,
        0.0 if before is None else 2 * (candidate.probability - before.probability),
        1.0 if machine.actions[-1:] == [Action.WAIT] else -1.0,
        math.log(len(candidate.text)) - 1.5,
        math.log(len(last_word)) - 1.5,
        0.0 if last_word[-1].isalnum() else 2.0,
        2.0 if candidate.text in machine.words[-4:] else 0.0,
    )
