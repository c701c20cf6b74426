"""An evaluation over sentences, read back from its folder."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from simultrans.evaluation.logs import Trace, read_log, with_refusals
from simultrans.evaluation.points import System
from simultrans.evaluation.scores import degeneracy, texts
from simultrans.evaluation.standings import Standings
from simultrans.files import read_json, read_versioned
from simultrans.metrics import significance
from simultrans.metrics.quality import SentenceBLEU, bleu_statistics


def read_systems(described: dict[str, Any], scores: list[Any]) -> tuple[list[System], list[System]]:
    """Those that were asked for with the rest of their curves, and their companions."""
    labels = Counter(policy["label"] for policy in described["policies"])
    systems = [
        System(
            **policy | ({"label": row["policy"]} if labels[policy["label"]] > 1 else {}), scores=row
        )
        for policy, row in zip(described["policies"], scores, strict=True)
    ]
    named = {system.scores["policy"]: system for system in systems}
    companions = []
    for fields in map(dict, described["companions"]):
        if own := named.get(fields.pop("curve_of", None)):
            systems.append(replace(System(**fields), training=own.training))
        else:
            companions.append(System(**fields))
    return systems, companions


def resample_traces(traces: list[Trace], lowercase: bool) -> dict[str, significance.Resampled]:
    weights = significance.resample_weights(len(traces))
    bleu = significance.resample_bleu(bleu_statistics(*texts(traces), lowercase), weights)
    latencies = [trace.latency() | {"waits": trace.waits} for trace in traces]
    return {
        axis: significance.Resampled(
            bleu, significance.resample_mean([row[axis] for row in latencies], weights)
        )
        for axis in ("LAAL", "DAL", "waits")
    }


class Comparison(Standings):
    def __init__(self, folder: Path) -> None:
        self.described = read_versioned(folder / "evaluation.json", "evaluation")
        super().__init__(*read_systems(self.described, read_json(folder / "scores.json")))
        for system in self.systems + self.companions:
            log = folder / system.scores["log"]
            system.traces = with_refusals(read_log(log), log)
        self.agreement = self.described["against"] == "agreement"
        self.quality = "Agreement" if self.agreement else "BLEU"
        if any(system.pacing == "thesis" for system in self.contenders):
            self.axes = ("LAAL", "DAL", "waits")

    def resample(self, system: System) -> dict[str, significance.Resampled]:
        return resample_traces(system.traces, self.described["settings"]["lowercase"])

    def warnings(self) -> list[tuple[str, str]]:
        """One for each curve, however many of its points and seeds look degenerate."""
        found: dict[str, list[tuple[str, str]]] = {}
        for system in self.contenders:
            if reason := degeneracy(system.traces, system.scores["YAAL"]):
                found.setdefault(self.widest[system].label, []).append((system.label, reason))
        own = []
        for (label, reason), *rest in found.values():
            more = f" Other points or seeds of its curve that do: {len(rest)}." if rest else ""
            own.append((label, f"looks degenerate. {reason}{more}"))
        return own + super().warnings()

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
