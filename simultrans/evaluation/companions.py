"""What a trained policy is always shown beside: the policy that it started from, and `auto`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from simultrans.policies.base import Policy
from simultrans.policies.learned import MAX_WANTED_LAG, START_FOLDER, LearnedPolicy
from simultrans.policies.machine import Pacing
from simultrans.policies.specs import shipped, without_lag

_MOST_POINTS = 4


class Companion(NamedTuple):
    name: str
    policy: LearnedPolicy
    start_of: str | None = None  # The name of the policy that started from it.
    has_curve: bool = True  # Or it takes no lag, or has learnt nothing, and is shown once.

    def at_lag(self, lag: int) -> "Companion":
        return self._replace(name=f"{self.name}:{lag}", policy=self.policy.at_lag(lag))

    def described(self, scores: dict[str, Any]) -> dict[str, Any]:
        fields = describe(self.name, self.policy, "read-write") | {"training": None}
        return fields | {"scores": scores, "start_of": self.start_of}

    def near(self, lag: float) -> list["Companion"]:
        lags = range(max(round(lag) - 1, 1), min(round(lag) + 1, MAX_WANTED_LAG) + 1)
        return list(map(self.at_lag, lags)) if self.has_curve else [self]

    def run_around(self, laal: float, run: Callable[["Companion"], float]) -> None:
        """At whole lags, until two lie either side of this LAAL. `run` gives each one's."""
        lag = min(max(round(laal), 1), MAX_WANTED_LAG)
        tried = set[int]()
        if not self.has_curve:
            run(self)
        while self.has_curve and 1 <= lag <= MAX_WANTED_LAG and lag not in tried:
            tried.add(lag)
            step = 1 if run(self.at_lag(lag)) < laal else -1
            if len(tried) < _MOST_POINTS:
                lag += step


def companions(name: str, policy: Policy, start: Path | None = None) -> Iterator[Companion]:
    """None, unless the user trained it."""
    if not isinstance(policy, LearnedPolicy) or policy.portable:
        return
    start = start or (policy.folder and policy.folder / START_FOLDER)
    if start and start.is_dir() and policy.training.get("steps"):
        first = LearnedPolicy.load(start)
        taught = any(not entry["steps"] for entry in policy.training.get("history", ()))
        run, _ = without_lag(name)
        yield Companion(f"{run} at step 0", first, run, taught and first.observer.takes_lag)
    yield Companion("auto", shipped())


def describe(name: str, policy: Policy, pacing: Pacing) -> dict[str, Any]:
    """As an evaluation stores it."""
    return {
        "label": Path(name).name or name,
        "family": policy.family,
        "ending": policy.ending if name.endswith(f"+{policy.ending}") else "",
        "pacing": policy.pacing or pacing,
        "training": policy.training if isinstance(policy, LearnedPolicy) else None,
    }
