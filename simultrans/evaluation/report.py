"""`report.html`: one self-contained page, made from an evaluation folder alone."""

import base64
import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.evaluation import plots
from simultrans.evaluation.comparison import Comparison, System
from simultrans.evaluation.logs import Trace
from simultrans.evaluation.scores import degeneracy
from simultrans.files import atomic, write_text
from simultrans.metrics.latency import LATENCY_METRICS

COLUMNS = ("BLEU", "chrF", "waits", "return", *LATENCY_METRICS)
_TRACED_SENTENCES = 3
_TRACED_POLICIES = 3
_LONGEST_TRACE = 25


def write_report(folder: Path) -> Path:
    """Write the page into a run or evaluation folder; figures and tables go beside the scores."""
    source = next((f for f in (folder / "eval", folder) if (f / "scores.json").is_file()), None)
    if source is None:
        raise UserError(f"{folder} holds no evaluation. Make one with 'simultrans evaluate'.")
    comparison = Comparison(source)
    figures = {f"quality-{axis}": plots.quality_latency(comparison, axis) for axis in plots.AXES}
    if curves := plots.learning_curves(comparison.learned):
        figures["learning"] = curves
    gains, spreads = comparison.gains(), comparison.spreads()
    scores = [{"policy": s.label} | {k: s.scores[k] for k in COLUMNS} for s in comparison.systems]
    for name, rows in {"scores": scores, "gains": gains, "seeds": spreads}.items():
        _write_csv(source / "tables" / f"{name}.csv", rows)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("simultrans.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("report.html.j2").render(
        comparison=comparison,
        columns=COLUMNS,
        figures={
            name: _save(figure, source / "figures" / name) for name, figure in figures.items()
        },
        gains=gains,
        spreads=spreads,
        warnings=[
            (system.label, reason)
            for system in comparison.learned
            if (reason := degeneracy(system.traces, system.scores["YAAL"]))
        ],
        examples=_examples(comparison),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_text(path, text.getvalue())


def _save(figure: Figure, stem: Path) -> str:
    """Write the SVG and the PNG, and return the SVG as a data URL."""
    for kind in ("png", "svg"):
        with atomic(stem.with_suffix(f".{kind}")) as scratch:
            figure.savefig(scratch, format=kind, dpi=130)
    encoded = base64.b64encode(stem.with_suffix(".svg").read_bytes()).decode()
    return f"data:image/svg+xml;base64,{encoded}"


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


def _traced(comparison: Comparison) -> list[System]:
    """Each learner's middle policy, and the wait-k nearest to them in latency."""
    families = dict.fromkeys(system.family for system in comparison.learned)
    ranked = [sorted(comparison.curve(f), key=lambda s: s.scores["LAAL"] or 0) for f in families]
    shown = [systems[len(systems) // 2] for systems in ranked]
    if not shown:
        return comparison.systems[:_TRACED_POLICIES]
    latency = shown[0].scores["LAAL"] or 0
    rivals = sorted(
        comparison.curve("wait-k"), key=lambda s: abs((s.scores["LAAL"] or 0) - latency)
    )
    return shown + rivals[:1]


def _example(system: System, trace: Trace, model: dict[str, Any]) -> dict[str, Any]:
    """A row for each source word read, as in the thesis's Table 6.4."""
    rows = []
    for read in range(1, len(trace.source) + 1):
        before, after = (sum(delay <= n for delay in trace.delays) for n in (read - 1, read))
        action = (
            "WAIT" if after == before else "COMMIT" + f" ×{after - before}" * (after > before + 1)
        )
        rows.append(
            {
                "read": units.join(trace.source[:read], model["source_unit"]),
                "earlier": units.join(trace.words[:before], model["target_unit"]),
                "new": units.join(trace.words[before:after], model["target_unit"]),
                "action": "Source ends: COMMIT the rest" if read == len(trace.source) else action,
            }
        )
    reference = units.join(trace.reference, model["target_unit"])
    return {"label": system.label, "trace": trace, "rows": rows, "reference": reference}
