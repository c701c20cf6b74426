"""A user's own policy, behind the interface of ours."""

from simultrans.nmt.interface import Detail, Request
from simultrans.plugins import State, blaming, load_plugin
from simultrans.policies.base import Policy
from simultrans.policies.features.named import STATE, machine_features
from simultrans.policies.machine import Machine


def state_of(machine: Machine) -> State:
    candidate = machine.candidate
    features = map(float, machine_features(machine))
    named = dict(zip(STATE, features, strict=True))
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
