"""`report.html`: one self-contained page, made from an evaluation folder alone."""

from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.evaluation import plots
from simultrans.evaluation.comparison import Comparison
from simultrans.evaluation.logs import Trace
from simultrans.evaluation.pages import write_page
from simultrans.evaluation.points import System
from simultrans.evaluation.systems_report import write_systems_report
from simultrans.evaluation.talks_report import TalkComparison, write_talks_report
from simultrans.evaluation.training_report import trained_policies, write_training_report
from simultrans.files import stored
from simultrans.metrics.latency import LATENCY_METRICS

COLUMNS = ("BLEU", "chrF", "waits", "return", *LATENCY_METRICS)
_TRACED_SENTENCES = 3
_TRACED_POLICIES = 3
_LONGEST_TRACE = 25


def write_report(folder: Path) -> Path:
    """Write the page into a run or evaluation folder; figures and tables go beside the scores."""
    writers = {
        "systems.json": write_systems_report,
        "talks.json": write_talks_report,
        "scores.json": _write_policies_report,
    }
    for source, (name, write) in product((folder / "eval", folder), writers.items()):
        if (source / name).is_file():
            (folder / ".locks").mkdir(exist_ok=True)
            with FileLock(folder / ".locks" / "report"), stored(source):
                return write(source, folder / "report.html")
    if trained_policies(folder):
        with stored(folder):
            return write_training_report(folder, folder / "report.html")
    raise UserError(
        f"{folder} holds no evaluation and no policy. Make one with 'simultrans evaluate' or "
        "'simultrans train-policy'."
    )


def _write_policies_report(source: Path, page: Path) -> Path:
    comparison = Comparison(source)
    figures = {f"quality-{axis}": plots.quality_latency(comparison, axis) for axis in plots.AXES}
    figures |= plots.training_figures(comparison.learned)
    fidelity = [
        {"policy": s.label, **s.scores["fidelity"]}
        for s in comparison.systems
        if "fidelity" in s.scores
    ]
    return write_page(
        "policies.html.j2",
        page,
        source,
        figures,
        comparison.tables(COLUMNS) | {"fidelity": fidelity},
        comparison=comparison,
        rows=comparison.rows(COLUMNS),
        fidelity=fidelity,
        losses=_losses(comparison),
        examples=_examples(comparison),
    )


def _examples(comparison: Comparison) -> list[list[dict[str, Any]]]:
    """The first few sentences of a readable length: chosen by position, never by score."""
    shown = _traced(comparison)
    filled = [i for i, trace in enumerate(shown[0].traces) if trace.source]
    readable = [i for i in filled if len(shown[0].traces[i].source) <= _LONGEST_TRACE]
    model = comparison.described["model"]
    return [
        [_example(system, system.traces[i], model) for system in shown]
        for i in (readable or filled)[:_TRACED_SENTENCES]
    ]


def _losses(comparison: Comparison) -> list[dict[str, Any]]:
    model = comparison.described["model"]
    return [
        _example(system, system.traces[i], model)
        | {"batch": units.join(whole, model["target_unit"])}
        for system in _traced(comparison)
        if system in comparison.contenders or not comparison.contenders
        for i, whole in comparison.losses(system)[:_TRACED_SENTENCES]
    ]


def headlines(folder: Path) -> list[str]:
    """For each policy of a run or an evaluation, a sentence on how it compares with the rest."""
    source = folder / "eval" if (folder / "eval").is_dir() else folder
    return (TalkComparison if (source / "talks.json").is_file() else Comparison)(source).headlines()


def _traced(comparison: Comparison) -> list[System]:
    """Each learner's middle policy, and the wait-k nearest to them in latency."""
    families = dict.fromkeys(system.family for system in comparison.contenders)
    by_lag = sorted(comparison.contenders, key=lambda s: s.scores["LAAL"] or 0)
    ranked = [[system for system in by_lag if system.family == family] for family in families]
    shown = [systems[len(systems) // 2] for systems in ranked]
    if not shown:
        return comparison.systems[:_TRACED_POLICIES]
    latency = shown[0].scores["LAAL"] or 0
    baselines = sorted(
        comparison.curve("wait-k"), key=lambda s: abs((s.scores["LAAL"] or 0) - latency)
    )
    return shown + baselines[:1]


def _example(system: System, trace: Trace, model: dict[str, Any]) -> dict[str, Any]:
    """A row for each source word read, as in the thesis's Table 6.4."""
    rows = []
    refusals = {refusal.read: refusal for refusal in trace.refusals}
    for read in range(1, len(trace.source) + 1):
        before, after = (sum(delay <= n for delay in trace.delays) for n in (read - 1, read))
        action = {0: "WAIT", 1: "COMMIT"}.get(after - before, f"COMMIT ×{after - before}")
        rows.append(
            {
                "read": units.join(trace.source[:read], model["source_unit"]),
                "earlier": units.join(trace.words[:before], model["target_unit"]),
                "new": units.join(trace.words[before:after], model["target_unit"]),
                "refusal": refusals.get(read),
                "action": "Source ends: COMMIT the rest" if read == len(trace.source) else action,
            }
        )
    reference = units.join(trace.reference, model["target_unit"])
    texts = {"reference": reference, "output": units.join(trace.words, model["target_unit"])}
    return {"label": system.label, "trace": trace, "rows": rows, **texts}
