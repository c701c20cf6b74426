"""The report of an evaluation over whole talks."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from simultrans.evaluation.longform import LATENCIES
from simultrans.evaluation.pages import write_page
from simultrans.evaluation.plots import literal, spread_labels, tidy
from simultrans.files import read_json, read_versioned

_COLUMNS = ("BLEU", "chrF", *LATENCIES, "median-CA")


def headlines(scores: list[dict[str, Any]]) -> list[str]:
    return [
        "{}, at equal LongYAAL: {gain:+.1f} [{low:+.1f}, {high:+.1f}] over {}{}.".format(
            row["policy"], rule, "" if gain["within"] else ", at its nearest point", **gain
        )
        for row in scores
        for rule, gain in row["gains"].items()
    ]


def _curves(scores: list[dict[str, Any]], latency: str) -> Figure:
    figure, families = Figure((6.4, 4.8), layout="constrained"), dict[str, list]()
    axes = figure.subplots()
    for row in scores:
        if row[latency] is not None:
            point = row[latency], row["BLEU"]
            families.setdefault(row["policy"].partition(":")[0], []).append(point)
            axes.annotate(
                literal(row["policy"]), point, (4, -9), textcoords="offset points", size=7
            )
    for points in families.values():
        axes.plot(*zip(*sorted(points), strict=True), marker="o")
    tidy(axes, f"{latency} (seconds)", "BLEU")
    spread_labels(axes)
    return figure


def write_talks_report(source: Path, page: Path) -> Path:
    described = read_versioned(source / "talks.json", "talk-evaluation")
    scores = read_json(source / "scores.json")
    return write_page(
        "talks.html.j2",
        page,
        source,
        {f"quality-{latency}": _curves(scores, latency) for latency in LATENCIES},
        {"scores": [{key: row[key] for key in ("policy", *_COLUMNS)} for row in scores]},
        pair=described["model"]["pair"],
        described=described,
        scores=scores,
        columns=_COLUMNS,
        headlines=headlines(scores),
    )
