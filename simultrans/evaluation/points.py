"""Scored policies, and how they group into the seeds of a point and the points of a curve."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any, NamedTuple

from simultrans.evaluation.logs import Trace
from simultrans.plugins import names_plugin
from simultrans.policies.features.observer import takes_lag
from simultrans.policies.learned import RULE, START
from simultrans.policies.specs import without_lag
from simultrans.runs import PLACEMENT_KEYS

RULES = ("wait-k", "alignatt", "hold", "confidence", "local-agreement", "random", "support-rule")
_PRICES = ("wait_penalty", "laal_floor")
_PLUG_IN_KEYS = ("features", "reward", "network")


@dataclass(eq=False)
class System:
    label: str
    family: str
    pacing: str
    training: dict[str, Any] | None  # Only a learned policy has one.
    scores: dict[str, Any]
    traces: list[Trace] = field(default_factory=list)
    start_of: str | None = None
    ending: str = ""  # If it was scored with another than the translator's own.

    def __post_init__(self) -> None:
        if self.is_untrained and not self.start_of:
            self.label += " (no RL)"

    @property
    def curve(self) -> str:
        return f"{self.family}+{self.ending}" if self.ending else self.family

    @property
    def is_users(self) -> bool:
        return self.training is not None and self.family not in ("auto", *RULES)

    @property
    def is_untrained(self) -> bool:
        return self.family in (RULE, START)

    @property
    def name_and_lag(self) -> tuple[str, float | None]:
        return without_lag(self.scores["policy"])

    @property
    def settings(self) -> dict[str, Any]:
        return (self.training or {}).get("settings", {})

    @property
    def has_dial(self) -> bool:
        return self.family == "auto" or (
            self.is_users and takes_lag(self.settings.get("features", ""))
        )

    @property
    def has_plugins(self) -> bool:
        return any(names_plugin(str(self.settings.get(key))) for key in _PLUG_IN_KEYS)

    def is_control_of(self, other: "System") -> bool:
        """Whether it was trained as the other was, with the same seed, but with no plug-in."""
        ignored = _PLUG_IN_KEYS if other.has_dial else (*_PLUG_IN_KEYS, *_PRICES)
        alike = self.recipe(*ignored) == other.recipe(*ignored)
        same_seed = self.settings.get("seed") == other.settings.get("seed")
        return other.has_plugins and not self.has_plugins and alike and same_seed

    def recipe(self, *without: str) -> str:
        """Equal for policies whose training differed in the seed alone, or in these keys too."""
        ignored = {"seed", *without, *PLACEMENT_KEYS}
        settings = {key: value for key, value in self.settings.items() if key not in ignored}
        text = (self.training or {}).get("validation_text")
        return json.dumps([self.curve, text, settings], sort_keys=True)


@dataclass(frozen=True)
class Point:
    """One policy, or the seeds of one setting at one lag."""

    seeds: Sequence[System]

    @property
    def label(self) -> str:
        first = self.seeds[0].label
        return first if len(self.seeds) == 1 else f"{_seedless(first)} ({len(self.seeds)} seeds)"

    @property
    def name(self) -> str:
        """Its label without the lag."""
        return re.sub(r":\d+\.?\d*(?=$| \()", "", self.label)

    @property
    def line(self) -> str:
        """Equal for the points of one curve: a policy's lags, or else a recipe's prices."""
        first = self.seeds[0]
        if not first.is_users:
            return first.curve
        return first.recipe() if first.has_dial else first.recipe(*_PRICES)

    def mean(self, key: str) -> float:
        return fmean(system.scores[key] or 0.0 for system in self.seeds)

    def deviation(self, key: str) -> float:
        values = [system.scores[key] or 0.0 for system in self.seeds]
        return stdev(values) if len(values) > 1 else 0.0


def _seedless(label: str) -> str:
    return re.sub(r"[-_]?seed[-_]?\d+", "", label)


def points_of(systems: Sequence[System]) -> list[Point]:
    groups: dict[object, list[System]] = {}
    for system in systems:
        key: object = (system.recipe(), system.name_and_lag[1]) if system.is_users else system
        if any(s.settings.get("seed") == system.settings.get("seed") for s in groups.get(key, [])):
            key = system
        groups.setdefault(key, []).append(system)
    return list(map(Point, groups.values()))


class Entry(NamedTuple):
    """What has a row of gains: a policy at one lag or along its curve, for one seed or several."""

    label: str
    seeds: Sequence[Sequence[System]]


def curves_of(systems: Sequence[System]) -> list[Entry]:
    """Those with a lag dial that were scored at several lags."""
    lines: dict[str, dict[str, list[System]]] = {}
    for system in systems:
        if system.has_dial:
            line = lines.setdefault(Point([system]).line, {})
            line.setdefault(system.name_and_lag[0], []).append(system)
    entries = []
    for line in lines.values():
        policies = [points for points in line.values() if len(points) > 1]
        distinct = len({points[0].settings.get("seed") for points in policies}) == len(policies)
        for seeds in [policies] if distinct and policies else [[each] for each in policies]:
            entries.append(Entry(f"{Point([s[0] for s in seeds]).name}, whole curve", seeds))
    return entries
