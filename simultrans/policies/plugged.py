"""A user's own policy, behind the interface of ours."""

from collections.abc import Iterable

from simultrans.nmt.interface import Detail, Request
from simultrans.plugins import State, blaming, load_plugin
from simultrans.policies.base import Policy
from simultrans.policies.features.named import STATE, machine_features
from simultrans.policies.machine import Machine


def state_of(machine: Machine, features: Iterable[tuple[str, float]] | None = None) -> State:
    """By default with the named features."""
    candidate = machine.candidate
    features = features or zip(STATE, machine_features(machine), strict=True)
    named = {name: float(value) for name, value in features}
    words = tuple(machine.words)
    return State(machine.source, words, candidate.text, candidate.probability, machine.lag, named)


class PluggedPolicy(Policy):
    def __init__(self, spec: str) -> None:
        self.family = spec
        self._own = load_plugin(spec, "commits")

    def request(self, machine: Machine) -> Request:
        return machine.request(Detail.ALIGNMENT)

    def commits(self, machine: Machine) -> bool:
        state = state_of(machine)
        with blaming(self.family):
            return bool(self._own.commits(state))
