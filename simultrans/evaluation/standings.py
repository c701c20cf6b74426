"""Scored policies set against one another, over sentences or over talks."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from simultrans.evaluation.points import RULES, Entry, System, curves_of, points_of
from simultrans.metrics import significance

BEST_RULE = "the best rule"
ITS_START = "its start"
ITS_CONTROL = "its control"
PLAIN_BEAM = "batch (plain beam)"  # Scored beside dual inference.
_REFERENCE_POINTS = ("batch", "monotone", "oracle")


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
            controls = [s for s in self.learned if s.is_control_of(system)]
            curves |= {"auto": self.curve("auto"), ITS_START: starts, ITS_CONTROL: controls}
        return {baseline: curve for baseline, curve in curves.items() if curve}

    @cached_property
    def _entries(self) -> list[Entry]:
        """Each contender, then each group of seeds, then each whole curve."""
        groups = [point for point in points_of(self.contenders) if len(point.seeds) > 1]
        return [
            *(Entry(system.label, [[system]]) for system in self.contenders),
            *(Entry(point.label, [[seed] for seed in point.seeds]) for point in groups),
            *curves_of(self.contenders),
        ]

    @cached_property
    def widest(self) -> dict[System, Entry]:
        return {s: entry for entry in self._entries for seed in entry.seeds for s in seed}

    @cached_property
    def gains(self) -> list[dict[str, Any]]:
        """Each entry's gain, on each axis, over the best rule and over each curve that reaches its
        latency."""
        resampled = cache(self.resample)

        @cache
        def leads(points: tuple[System, ...], axis: str) -> dict[str, np.ndarray]:
            found = {
                baseline: significance.curve_lead(
                    *([resampled(system)[axis] for system in each] for each in (points, curve))
                )
                for baseline, curve in self._baselines(points[0]).items()
            }
            return {baseline: lead for baseline, lead in found.items() if lead is not None}

        return [
            {"policy": entry.label, "over": over, "at_equal": axis, **gain._asdict(), "rule": rule}
            for entry in self._entries
            for axis in self.axes
            for over, rule, gain in _mean_gains([leads(tuple(each), axis) for each in entry.seeds])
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

    def warnings(self) -> list[tuple[str, str]]:
        """Each is a policy's label, and the rest of the sentence."""
        text = "is the policy that its run started from. Reinforcement had no part in these scores."
        untrained = {s.name_and_lag[0]: s for s in reversed(self.learned) if s.is_untrained}
        return [(system.label, text) for system in untrained.values()]

    def headlines(self) -> list[str]:
        """How each contender compares on each axis, as part of its widest entry."""
        shown: tuple[str, ...] = (
            BEST_RULE,
            "wait-k",
            "support-rule",
            "auto",
            ITS_START,
            ITS_CONTROL,
        )
        shown += tuple(self._other_endings)
        lines = []
        for label, seeds in {entry.label: entry.seeds for entry in self.widest.values()}.items():
            for axis in self.axes if self._baselines(seeds[0][0]) else ():
                parts = [
                    "{gain:+.1f} [{low:+.1f}, {high:+.1f}] over {over}".format(**row)
                    + (f" ({row['rule']})" if row["over"] == BEST_RULE else "")
                    for row in self.gains
                    if (row["policy"], row["at_equal"]) == (label, axis) and row["over"] in shown
                ]
                found = ", ".join(parts) or "no baseline's curve reaches its latency"
                lines.append(f"{label}, at equal {axis}: {found}.")
        warnings = [f"Warning: {label} {text}" for label, text in self.warnings()]
        return lines + self._over_plain_beam() + warnings

    def _over_plain_beam(self) -> list[str]:
        named = {system.scores["policy"]: system for system in self.systems}
        if PLAIN_BEAM not in named:
            return []
        both = (self.resample(named[name])[self.axes[0]].bleu for name in ("batch", PLAIN_BEAM))
        text = "Dual inference: {gain:+.1f} [{low:+.1f}, {high:+.1f}] over the plain beam."
        return [text.format(**significance.paired_gain(*both))]


def _mean_gains(
    seeds: Sequence[dict[str, np.ndarray]],
) -> Iterator[tuple[str, str, significance.Gain]]:
    """What each is over, the curve that that stands for, and the gain."""
    shared = [baseline for baseline in seeds[0] if all(baseline in leads for leads in seeds)]
    gains = {
        baseline: significance.mean_gain([leads[baseline] for leads in seeds])
        for baseline in shared
    }
    if rules := [baseline for baseline in shared if baseline in RULES]:
        best = min(rules, key=lambda baseline: gains[baseline].gain)
        yield BEST_RULE, best, gains[best]
    yield from ((baseline, baseline, gain) for baseline, gain in gains.items())
