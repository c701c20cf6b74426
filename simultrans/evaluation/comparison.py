"""An evaluation folder read back, and its policies set against the rules."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from simultrans.evaluation.logs import Trace, read_log
from simultrans.evaluation.scores import texts
from simultrans.files import read_json, read_versioned
from simultrans.metrics import significance
from simultrans.metrics.quality import SentenceBLEU, bleu_statistics

RIVALS = ("wait-k", "alignatt", "hold", "confidence", "local-agreement", "random")
BEST_RULE = "the best rule"
_REFERENCE_POINTS = ("batch", "monotone", "oracle")
GAIN_AXES = ("LAAL", "DAL")


@dataclass(frozen=True, eq=False)
class System:
    label: str
    family: str
    pacing: str
    training: dict[str, Any] | None  # Only a learned policy has one.
    scores: dict[str, Any]
    traces: list[Trace]

    @property
    def recipe(self) -> str:
        """Equal for policies whose training differed in the seed alone."""
        settings = (self.training or {}).get("settings", {})
        return json.dumps([self.family, {**settings, "seed": None}], sort_keys=True)


class Comparison:
    def __init__(self, folder: Path) -> None:
        self.described = read_versioned(folder / "evaluation.json", "evaluation")
        self.agreement = self.described["against"] == "agreement"
        self.quality = "Agreement" if self.agreement else "BLEU"
        labels = Counter(policy["label"] for policy in self.described["policies"])
        self.systems = [
            System(
                **policy | ({"label": scores["policy"]} if labels[policy["label"]] > 1 else {}),
                scores=scores,
                traces=read_log(folder / scores["log"]),
            )
            for policy, scores in zip(
                self.described["policies"], read_json(folder / "scores.json"), strict=True
            )
        ]
        self.learned = [system for system in self.systems if system.training is not None]
        # Those, and users' plug-ins.
        self.contenders = [s for s in self.systems if s.family not in RIVALS + _REFERENCE_POINTS]

    def curve(self, family: str) -> list[System]:
        """A family's points. Every baseline ends in batch, and wait-1 is monotone."""
        if not any(system.family == family for system in self.systems):
            return []
        ends = {"batch"} if family in RIVALS else set()
        ends |= {"monotone"} if family == "wait-k" else set()
        return [system for system in self.systems if system.family in {family, *ends}]

    def gains(self) -> list[dict[str, Any]]:
        """Each contender's gain over each rule's curve and the best of them, on each axis."""
        curves = {rival: curve for rival in RIVALS if len(curve := self.curve(rival)) > 1}
        if not (self.contenders and curves):
            return []
        weights = significance.resample_weights(len(self.systems[0].traces))
        axes = (*GAIN_AXES, *["waits"] * any(s.pacing == "thesis" for s in self.contenders))
        resampled = {}
        for system in self.systems:
            counts = bleu_statistics(*texts(system.traces), self.described["settings"]["lowercase"])
            bleu = significance.resample_bleu(counts, weights)
            latencies = [trace.latency() | {"waits": trace.waits} for trace in system.traces]
            for axis in axes:
                mean = significance.resample_mean([row[axis] for row in latencies], weights)
                resampled[id(system), axis] = significance.Resampled(bleu, mean)
        rows = []
        for system, axis in product(self.contenders, axes):
            gains = {
                rival: significance.gain_over_curve(
                    resampled[id(system), axis], [resampled[id(point), axis] for point in curve]
                )
                for rival, curve in curves.items()
            }
            best = min(gains, key=lambda rival: (not gains[rival].within, gains[rival].gain))
            rows += [
                {"policy": system.label, "over": over, "at_equal": axis}
                | gains[rule]._asdict()
                | {"rule": rule}
                for over, rule in ((BEST_RULE, best), *zip(gains, gains, strict=True))
            ]
        return rows

    def losses(self, system: System) -> list[tuple[int, list[str]]]:
        """The sentences on which `system` is behind batch, worst first, with batch's words."""
        batch = next((s.traces for s in self.systems if s.family == "batch"), None)
        if batch is None and not self.agreement:
            return []
        wholes = [t.words for t in batch] if batch else [t.reference for t in system.traces]
        lost = []
        for i, (trace, whole) in enumerate(zip(system.traces, wholes, strict=True)):
            bleu = SentenceBLEU(trace.reference)
            # By length, or the list would hold only sentences of a few words.
            lost.append(((bleu(whole) - bleu(trace.words)) * len(trace.reference), i))
        return [(i, wholes[i]) for loss, i in sorted(lost, reverse=True) if loss > 0]

    def spreads(self) -> list[dict[str, Any]]:
        """The mean and standard deviation of policies that differ only in their seed."""
        groups: dict[str, dict[Any, System]] = {}
        for system in self.learned:
            seed = (system.training or {}).get("settings", {}).get("seed")
            groups.setdefault(system.recipe, {}).setdefault(seed, system)
        rows = []
        for group in (list(by_seed.values()) for by_seed in groups.values() if len(by_seed) > 1):
            row: dict[str, Any] = {"policies": ", ".join(system.label for system in group)}
            for key in ("BLEU", *GAIN_AXES):
                values = [system.scores[key] or 0.0 for system in group]
                row |= {key: fmean(values), f"{key}_sd": stdev(values)}
            rows.append(row)
        return rows
