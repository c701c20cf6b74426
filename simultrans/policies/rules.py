"""Policies that follow a fixed rule."""

import math
import random
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from simultrans.errors import UserError
from simultrans.nmt.interface import Detail, Request, Translator
from simultrans.policies.base import Policy
from simultrans.policies.machine import Action, Machine


class Batch(Policy):
    family = "batch"
    simultaneous = False
    head_start = math.inf

    def waits_unseen(self, machine: Machine) -> bool:
        return True


class WaitK(Policy):
    family = "wait-k"

    def __init__(self, k: int) -> None:
        self.lag = self.head_start = self.k = k

    def waits_unseen(self, machine: Machine) -> bool:
        return machine.lag < (machine.wanted_lag or self.k)


class Monotone(WaitK):
    family = "monotone"

    def __init__(self) -> None:
        super().__init__(1)


class Random(Policy):
    family = "random"

    def __init__(self, wait_chance: float, seed: int) -> None:
        self.wait_chance = wait_chance
        self.seed = seed

    def waits_unseen(self, machine: Machine) -> bool:
        # Seeded by line and step, so that batching cannot change a draw.
        draw = random.Random(f"{self.seed} {machine.index} {len(machine.actions)}").random()
        return draw < self.wait_chance


class Confidence(Policy):
    """Commits a likely enough candidate. Unbounded, it would run far ahead on fluent guesses."""

    family = "confidence"

    def __init__(self, threshold: float, least_lag: int = 1, most_lag: int = 4) -> None:
        self.threshold = threshold
        self.least_lag = least_lag
        self.most_lag = most_lag

    def waits_unseen(self, machine: Machine) -> bool:
        return machine.lag < self.least_lag

    def request(self, machine: Machine) -> Request:
        return machine.request(Detail.SCALARS)

    def commits(self, machine: Machine) -> bool:
        return machine.lag >= self.most_lag or machine.candidate.probability >= self.threshold


class LocalAgreement(Policy):
    """Commits the words on which the translations of the last n prefixes agree."""

    family = "local-agreement"
    _WORDS_AHEAD = 4  # How far past the source a hypothesis is followed.

    def __init__(self, n: int) -> None:
        self.n = n
        self._hypotheses: WeakKeyDictionary[Machine, dict[tuple[str, ...], list[str]]]
        self._hypotheses = WeakKeyDictionary()

    def request(self, machine: Machine) -> Request:
        known = machine.source in self._hypotheses.get(machine, ())
        return machine.request(limit=1 if known else max(machine.lag, 0) + self._WORDS_AHEAD)

    def commits(self, machine: Machine) -> bool:
        assert machine.answer is not None
        hypotheses = self._hypotheses.setdefault(machine, {})
        hypotheses.setdefault(machine.source, machine.words + machine.answer.units)
        wanted = machine.words + machine.candidate.text.split()
        recent = list(hypotheses.values())[-self.n :]  # Several words may have been read at once.
        return len(recent) == self.n and all(words[: len(wanted)] == wanted for words in recent)


class Hold(Policy):
    """Commits all but the last n words of the current prefix's translation."""

    family = "hold"

    def __init__(self, n: int) -> None:
        self.n = n

    def request(self, machine: Machine) -> Request:
        return machine.request(limit=self.n + 1)

    def commits(self, machine: Machine) -> bool:
        assert machine.answer is not None
        return len(machine.answer.words) > self.n


class AlignAtt(Policy):
    """Waits while the candidate attends most to one of the last `frames` words read, or while
    the model would rather end its translation."""

    family = "alignatt"
    _DEPTH = 2 / 3  # Of t5-small's six layers, the fourth did best on validation text.

    def __init__(self, frames: int, layer: int | None = None) -> None:
        self.frames = frames
        self.layer = layer

    def waits_unseen(self, machine: Machine) -> bool:
        return machine.read <= self.frames

    def request(self, machine: Machine) -> Request:
        return machine.request(Detail.ALIGNMENT)

    def commits(self, machine: Machine) -> bool:
        assert machine.answer is not None
        layers = machine.answer.alignment
        layer = self.layer or math.ceil(self._DEPTH * len(layers))
        if not 1 <= layer <= len(layers):
            remedy = "Give alignatt one of those" if layers else "Use another policy"
            raise UserError(f"This model shows {len(layers)} layers of attention. {remedy}.")
        scalars = machine.answer.scalars
        assert scalars is not None
        return layers[layer - 1] >= self.frames and scalars.probability >= scalars.end_probability


class Guarded(Policy):
    """Another policy, overruled whenever it would let the lag pass a limit."""

    def __init__(self, policy: Policy, max_lag: int) -> None:
        self.policy = policy
        self.max_lag = max_lag
        self.head_start = min(policy.head_start, max_lag)
        self.family = policy.family
        self.pacing = policy.pacing
        self.simultaneous = policy.simultaneous
        self.lag = policy.lag
        self.listens = policy.listens
        self.ending = policy.ending or policy.trained_ending

    def waits_unseen(self, machine: Machine) -> bool:
        return machine.lag < self.max_lag and self.policy.waits_unseen(machine)

    def request(self, machine: Machine) -> Request:
        return self.policy.request(machine)

    def decide(self, machines: Sequence[Machine]) -> list[Action]:
        return [
            Action.COMMIT if action == Action.WAIT and machine.lag >= self.max_lag else action
            for machine, action in zip(machines, self.policy.decide(machines), strict=True)
        ]


class Oracle(Policy):
    """Commits a word once it matches the full-sentence translation. It looks ahead, so it is a
    reference for what is possible, and no competitor."""

    family = "oracle"

    def __init__(self) -> None:
        self._translations: WeakKeyDictionary[Machine, list[str]] = WeakKeyDictionary()

    def begin(self, translator: Translator, machines: Sequence[Machine]) -> None:
        answers = translator.answer([machine.hindsight() for machine in machines])
        for machine, answer in zip(machines, answers, strict=True):
            self._translations[machine] = answer.units

    def commits(self, machine: Machine) -> bool:
        return machine.confirms(self._translations[machine])
