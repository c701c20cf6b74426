"""Scored policies set against one another, over sentences or over talks."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from simultrans.evaluation.logs import Trace
from simultrans.metrics import significance
from simultrans.policies.features.observer import LAG_SETS
from simultrans.policies.learned import RULE, START
from simultrans.policies.specs import without_lag
from simultrans.runs import PLACEMENT_KEYS

RULES = ("wait-k", "alignatt", "hold", "confidence", "local-agreement", "random", "support-rule")
BEST_RULE = "the best rule"
ITS_START = "its start"
PLAIN_BEAM = "batch (plain beam)"  # Scored beside dual inference.
_REFERENCE_POINTS = ("batch", "monotone", "oracle")
_PRICES = {"wait_penalty", "laal_floor"}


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
    def line(self) -> str:
        """Equal for the points of one curve: a policy's lags, or else a recipe's prices."""
        first = self.seeds[0]
        if not first.is_users:
            return first.curve
        takes_lag = first.settings.get("features") in LAG_SETS
        return first.recipe() if takes_lag else first.recipe(*_PRICES)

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


class Standings:
    quality = "BLEU"
    axes: Sequence[str] = ("LAAL", "DAL")  # The latencies at which gains are given.

    def __init__(self, systems: list[System], companions: list[System]) -> None:
        self.systems = systems
        self.companions = companions
        self.learned = [system for system in systems if system.is_users]
        # Those, `auto` and users' plug-ins.
        self.contenders = [
            s for s in systems if s.family not in RULES + _REFERENCE_POINTS and not s.ending
        ]

    def resample(self, system: System) -> dict[str, significance.Resampled]:
        """On each axis."""
        raise NotImplementedError

    def curve(self, family: str) -> list[System]:
        """A family's points. Every baseline ends in batch, and wait-1 is monotone."""
        systems = [*self.systems, *(s for s in self.companions if not s.start_of)]
        if not any(system.curve == family for system in systems):
            return []
        ends = {"batch"} if family.partition("+")[0] in RULES else set()
        ends |= {"monotone"} if family == "wait-k" else set()
        return [system for system in systems if system.curve in {family, *ends}]

    @property
    def _other_endings(self) -> list[str]:
        return list(dict.fromkeys(system.curve for system in self.systems if system.ending))

    def _baselines(self, system: System) -> dict[str, list[System]]:
        names = [*RULES, *self._other_endings]
        curves = {baseline: curve for baseline in names if len(curve := self.curve(baseline)) > 1}
        if system.is_users:
            starts = [s for s in self.companions if s.start_of == system.name_and_lag[0]]
            curves |= {"auto": self.curve("auto"), ITS_START: starts}
        return {baseline: curve for baseline, curve in curves.items() if curve}

    @cached_property
    def gains(self) -> list[dict[str, Any]]:
        """Each contender's gain over each curve and the best rule's, on each axis. After those,
        the mean gain of each group of seeds."""
        if not any(map(self._baselines, self.contenders)):
            return []
        resampled = {system: self.resample(system) for system in self.systems + self.companions}
        levels = {
            (system, axis): {
                baseline: significance.lead(
                    resampled[system][axis], [resampled[s][axis] for s in curve]
                )
                for baseline, curve in self._baselines(system).items()
            }
            for system in self.contenders
            for axis in self.axes
        }
        groups = [point for point in points_of(self.contenders) if len(point.seeds) > 1]
        return [
            {"policy": point.label, "over": over, "at_equal": axis, **gain._asdict(), "rule": rule}
            for point in (*(Point([system]) for system in self.contenders), *groups)
            for axis in self.axes
            for over, rule, gain in _mean_gains([levels[system, axis] for system in point.seeds])
        ]

    def spreads(self) -> list[dict[str, Any]]:
        """The mean and standard deviation of policies that differ only in their seed."""
        return [
            {"policies": ", ".join(system.label for system in point.seeds)}
            | {
                key + part: value
                for key in ("BLEU", *self.axes)
                for part, value in (("", point.mean(key)), ("_sd", point.deviation(key)))
            }
            for point in points_of(self.learned)
            if len(point.seeds) > 1
        ]

    def rows(self, columns: Sequence[str]) -> dict[System, dict[str, Any]]:
        """These scores of each policy and companion, and those of the user's own metrics."""
        return {
            s: {key: s.scores[key] for key in columns} | s.scores.get("metrics", {})
            for s in self.systems + self.companions
        }

    def tables(self, columns: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
        rows = self.rows(columns)
        tables = {"scores": self.systems, "companions": self.companions}
        scores = {
            name: [{"policy": s.label} | rows[s] for s in each] for name, each in tables.items()
        }
        return scores | {"gains": self.gains, "seeds": self.spreads()}

    def headlines(self) -> list[str]:
        """For each contender, a sentence on how it compares."""
        parts: dict[str, list[str]] = {}
        shown = (BEST_RULE, "wait-k", "support-rule", "auto", ITS_START, *self._other_endings)
        for row in self.gains:
            if row["at_equal"] == self.axes[0] and row["over"] in shown:
                over = f"{BEST_RULE} ({row['rule']})" if row["over"] == BEST_RULE else row["over"]
                gain = "{gain:+.1f} [{low:+.1f}, {high:+.1f}]".format(**row)
                nearest = "" if row["within"] else " at its nearest point"
                parts.setdefault(row["policy"], []).append(f"{gain} over {over}{nearest}")
        lines = [f"{name}, at equal {self.axes[0]}: {', '.join(p)}." for name, p in parts.items()]
        return lines + self._over_plain_beam()

    def _over_plain_beam(self) -> list[str]:
        named = {system.scores["policy"]: system for system in self.systems}
        if PLAIN_BEAM not in named:
            return []
        both = (self.resample(named[name])[self.axes[0]].bleu for name in ("batch", PLAIN_BEAM))
        text = "Dual inference: {gain:+.1f} [{low:+.1f}, {high:+.1f}] over the plain beam."
        return [text.format(**significance.paired_gain(*both))]


def _mean_gains(
    seeds: Sequence[dict[str, significance.Lead]],
) -> Iterator[tuple[str, str, significance.Gain]]:
    """What each is over, the curve that that stands for, and the gain."""
    shared = [baseline for baseline in seeds[0] if all(baseline in leads for leads in seeds)]
    gains = {
        baseline: significance.mean_gain([leads[baseline] for leads in seeds])
        for baseline in shared
    }
    if rules := [baseline for baseline in shared if baseline in RULES]:
        best = min(rules, key=lambda baseline: (not gains[baseline].within, gains[baseline].gain))
        yield BEST_RULE, best, gains[best]
    yield from ((baseline, baseline, gain) for baseline, gain in gains.items())
