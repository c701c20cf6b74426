"""What a learned policy observes. Stored policies depend on this layout: add sets, change none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from simultrans.nmt.interface import Detail, Request, Scalars
from simultrans.nmt.model import ModelInfo
from simultrans.plugins import Code, Features, State, load_plugin, observed
from simultrans.policies.features.live import LIVE_CHOICES, SEEN, seen_features
from simultrans.policies.features.named import PACE, STATE, machine_features, pace_features
from simultrans.policies.machine import PHRASE_FLOOR, PHRASE_WORDS, Action, Machine
from simultrans.policies.plugged import state_of

FEATURE_SETS = ("thesis", "scalars", "both", "named", "live")
DEFAULT_LAG = 4.0
LONGEST_LAG = 7.0  # That `live` is trained for.

BOUND = 100.0  # No observed value is further from zero.
_DETAILS = {"thesis": Detail.VECTORS, "both": Detail.VECTORS, "scalars": Detail.SCALARS}

SCALARS = {name: STATE[name] for name in (*Scalars._fields, "lag")} | {
    "lag_under_peak": "The lag less the largest at which a word was written",
    "read": STATE["read"],
    "read_since_commit": "Words read since the last was written",
    **{name: STATE[name] for name in ("doubt", "unchanged", "probability_change")},
    "waited": "1 if the last action was WAIT, and otherwise −1",
    **{name: STATE[name] for name in ("candidate_length", "last_length", "last_mark")},
    "candidate_repeats": "Whether the candidate is among the last four words written",
}


def split_features(features: str) -> tuple[str, str]:
    """The built-in set and the plug-in of `live`, `idea.py:Mine` or `live+idea.py:Mine`. Either
    may be empty."""
    built_in, _, own = features.partition("+")
    return (built_in, own) if built_in in FEATURE_SETS else ("", features)


def takes_lag(features: str) -> bool:
    return split_features(features)[0] in ("named", "live")


@dataclass(frozen=True)
class Observer:
    """An observation is `vector_size` values from the translator, then `scalar_size` scalars. The
    last `own_size` of those are a plug-in's."""

    info: ModelInfo
    features: str
    phrases: bool = False
    code: Code = field(default_factory=dict, repr=False)

    @cached_property
    def built_in(self) -> str:
        return split_features(self.features)[0]

    @cached_property
    def own(self) -> str:
        return split_features(self.features)[1]

    @property
    def vector_size(self) -> int:
        thesis = 2 * self.info.dim + self.info.embedding_dim
        return {"thesis": thesis, "both": thesis + self.info.embedding_dim}.get(self.built_in, 0)

    @property
    def takes_lag(self) -> bool:
        return takes_lag(self.features)

    @cached_property
    def english(self) -> bool:
        return self.info.languages[0] == "en"

    @cached_property
    def _plugin(self) -> Features:
        return load_plugin(self.own, "names", "observe", code=self.code)

    @property
    def own_size(self) -> int:
        return len(self._plugin.names) if self.own else 0

    @property
    def scalar_names(self) -> Sequence[str]:
        names = {"": (), "thesis": (), "named": (*STATE, *PACE), "live": (*SEEN, *PACE)}
        return (*names.get(self.built_in, SCALARS), *(self._plugin.names if self.own else ()))

    @property
    def scalar_size(self) -> int:
        return len(self.scalar_names)

    @property
    def size(self) -> int:
        return self.vector_size + self.scalar_size

    @property
    def choices(self) -> tuple[Action, ...]:
        """What each of a policy's outputs stands for."""
        if self.built_in == "live":
            return LIVE_CHOICES
        return (Action.WAIT, Action.COMMIT, Action.COMMIT_PHRASE)[: 2 + self.phrases]

    @property
    def actions(self) -> int:
        return len(self.choices)

    def request(self, machine: Machine) -> Request:
        detail = _DETAILS.get(self.built_in, Detail.ALIGNMENT)
        if self.own and detail == Detail.SCALARS:
            detail = Detail.ALIGNMENT
        phrase = (PHRASE_WORDS, PHRASE_FLOOR) if self.phrases else ()
        return machine.request(detail, *phrase)._replace(ending=self.info.ending)

    def observe(self, machines: Sequence[Machine], lags: Sequence[float] = ()) -> np.ndarray:
        """[machines, size]. A row is zero once the source has ended: nothing is left to decide.
        `lags` are those wanted of each machine."""
        observations = np.zeros((len(machines), self.size), np.float32)
        answers = {i: m.answer for i, m in enumerate(machines) if m.answer is not None}
        if not answers:
            return observations
        rows = list(answers)
        size = self.vector_size
        if size:
            joined = b"".join(answer.vectors for answer in answers.values())
            vectors = np.frombuffer(joined, np.float16).reshape(len(rows), -1)
            observations[rows, :size] = vectors[:, :size]
        if self.scalar_size:
            values = [self._scalars(machines[i], lags[i] if lags else DEFAULT_LAG) for i in rows]
            observations[rows, size:] = np.clip(values, -BOUND, BOUND)
        return observations

    def state(self, machine: Machine) -> State:
        """What a plug-in is shown."""
        live = self.built_in == "live"
        return state_of(machine, zip(SEEN, self._seen(machine), strict=True) if live else None)

    def _seen(self, machine: Machine) -> list[float]:
        assert machine.answer is not None
        seen = machine.source, machine.words, machine.answer, machine.passed_over, machine.guess
        return seen_features(*seen, self.english)

    def _scalars(self, machine: Machine, lag: float) -> list[float]:
        values: list[float] = []
        if self.built_in == "live":
            values = self._seen(machine) + pace_features(machine, lag, LONGEST_LAG)
        elif self.built_in == "named":
            values = machine_features(machine) + pace_features(machine, lag)
        elif self.built_in in ("scalars", "both"):
            values = list(_scalars(machine))
        if self.own:
            values += observed(self.own, self._plugin, self.state(machine))
        return values


def _scalars(machine: Machine) -> tuple[float, ...]:
    assert machine.answer is not None and machine.answer.scalars is not None
    scalars = machine.answer.scalars
    candidate = machine.candidate
    before = machine.passed_over
    delays = machine.delays
    last_word = machine.source[-1]
    worst_lag = max(machine.lags, default=0)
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
