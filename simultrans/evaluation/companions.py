"""What a trained policy is always shown beside: the policy that it started from, `auto`, and the
rest of its own curve."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from simultrans.policies.base import Policy
from simultrans.policies.learned import MAX_WANTED_LAG, START_FOLDER, LearnedPolicy
from simultrans.policies.machine import Pacing
from simultrans.policies.specs import shipped, without_lag

_MOST_POINTS = 4
CURVE_LAGS = (2, 4, 6)
AUTO_LAGS = (2, 3, 4, 5, 6, 7)  # So close that no straight line between them flatters a gain.


class Companion(NamedTuple):
    name: str
    policy: LearnedPolicy
    start_of: str | None = None  # The name of the policy that started from it.
    curve_of: str | None = None  # The name of the policy that it is, at another lag.

    def at_lag(self, lag: int) -> "Companion":
        return self._replace(name=f"{self.name}:{lag}", policy=self.policy.at_lag(lag))

    def described(self, scores: dict[str, Any]) -> dict[str, Any]:
        fields = describe(self.name, self.policy, "read-write") | {"training": None}
        return fields | {"scores": scores, "start_of": self.start_of, "curve_of": self.curve_of}

    def near(self, lag: float) -> list["Companion"]:
        lags = range(max(round(lag) - 1, 1), min(round(lag) + 1, MAX_WANTED_LAG) + 1)
        return list(map(self.at_lag, lags))

    def run_around(self, laal: float, run: Callable[["Companion"], float]) -> None:
        """At whole lags, until two lie either side of this LAAL. `run` gives each one's."""
        lag = min(max(round(laal), 1), MAX_WANTED_LAG)
        tried = set[int]()
        while 1 <= lag <= MAX_WANTED_LAG and lag not in tried:
            tried.add(lag)
            step = 1 if run(self.at_lag(lag)) < laal else -1
            if len(tried) < _MOST_POINTS:
                lag += step


def _is_users(policy: Policy) -> TypeGuard[LearnedPolicy]:
    return isinstance(policy, LearnedPolicy) and not policy.portable


def companions(name: str, policy: Policy, start: Path | None = None) -> Iterator[Companion]:
    """None, unless the user trained it. A start that had learnt nothing is no rival."""
    if not _is_users(policy):
        return
    start = start or (policy.folder and policy.folder / START_FOLDER)
    taught = any(not entry["steps"] for entry in policy.training.get("history", ()))
    if start and start.is_dir() and taught and policy.training.get("steps"):
        first = LearnedPolicy.load(start, trust_code=policy.runs_code)
        run, _ = without_lag(name)
        if first.observer.takes_lag:
            yield Companion(f"{run} at step 0", first, run)
    yield Companion("auto", shipped())


def curves(policies: Sequence[tuple[str, Policy]]) -> list[Companion]:
    """The other lags of each user's policy that is named at only one, and then `auto`'s."""
    runs = [without_lag(name)[0] for name, _ in policies]
    points = [
        Companion(run, policy, curve_of=name).at_lag(lag)
        for run, (name, policy) in zip(runs, policies, strict=True)
        if _is_users(policy) and policy.lag
        if runs.count(run) == 1 and not policy.ending
        for lag in CURVE_LAGS
        if abs(lag - policy.lag) > 1 / 2
    ]
    return points and [*points, *map(Companion("auto", shipped()).at_lag, AUTO_LAGS)]


def describe(name: str, policy: Policy, pacing: Pacing) -> dict[str, Any]:
    """As an evaluation stores it."""
    return {
        "label": Path(name).name or name,
        "family": policy.family,
        "ending": policy.ending if name.endswith(f"+{policy.ending}") else "",
        "pacing": policy.pacing or pacing,
        "training": policy.training if isinstance(policy, LearnedPolicy) else None,
    }
