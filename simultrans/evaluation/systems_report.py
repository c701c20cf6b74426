"""The report of a dual-learning run or sweep."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from simultrans.evaluation.pages import read_sweep, write_page
from simultrans.evaluation.plots import AXES, literal, tidy
from simultrans.files import read_json, read_versioned

Row = dict[str, Any]

_JUDGED = ("BLEU", "seconds")
_CURVES = {
    "BLEU": "Validation BLEU",
    "fluency": "Language-model reward r₁",
    "reconstruction": "Reconstruction reward r₂",
    "log_perplexity": "Language model's log perplexity",
    "length_ratio": "Length ratio",
    "copy_rate": "Copy rate",
}


def write_systems_report(source: Path, page: Path) -> Path:
    scored = read_versioned(source / "systems.json", "dual-evaluation")
    systems = scored["systems"]
    sweep = read_sweep(source)
    directions = list(systems[0]["directions"])
    drawn = {
        "compute": _by_compute(systems, directions),
        "length": _by_length(systems, directions),
        "learning": _learning(systems, directions),
        "simultaneous": _simultaneous(source / "simultaneous"),
        "sweep": sweep and _sweep(sweep, systems[0], directions),
    }
    figures = {name: figure for name, figure in drawn.items() if figure}
    rows = [_summary(system) for system in systems]
    judged = [
        _judged(system) for system in systems if "judged" in system["directions"][directions[0]]
    ]
    tables = {"systems": rows, "gains": scored["gains"], "dual-inference": judged}
    values = {"scored": scored, "rows": rows, "directions": directions, "judged": judged}
    return write_page("systems.html.j2", page, source, figures, tables, **values)


def _summary(system: Row) -> Row:
    parts = system["directions"]
    row = {"system": system["system"]}
    row |= {f"{d} {key}": parts[d][key] for key in ("BLEU", "reconstruction") for d in parts}
    return row | {
        key: sum(part["training"].get(key, 0) for part in parts.values())
        for key in ("seconds", "tokens")
    }


def _judged(system: Row) -> Row:
    """The mean of both directions."""
    beam, judged = (
        {key: fmean(part[way][key] for part in system["directions"].values()) for key in _JUDGED}
        for way in ("beam", "judged")
    )
    scores = {"plain beam": beam["BLEU"], "dual inference": judged["BLEU"]}
    return {"system": system["system"], **scores, "time": judged["seconds"] / beam["seconds"]}


def _legend(figure: Figure) -> Figure:
    lines = list(figure.axes[0].lines)
    figure.legend(handles=lines, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return figure


def _by_compute(systems: Sequence[Row], directions: Sequence[str]) -> Figure:
    """Every system's minutes come on top of the warm start's, which therefore stands at zero."""
    figure = Figure((10, 4), layout="constrained")
    for axes, direction in zip(figure.subplots(1, 2), directions, strict=True):
        for number, row in enumerate(map(_summary, systems)):
            minutes = row["seconds"] / 60 if number else 0
            axes.plot([minutes], [row[f"{direction} BLEU"]], "o", ms=9, label=row["system"])
        tidy(axes, "Minutes of training, for both directions", f"BLEU, {direction}")
    return _legend(figure)


def _by_length(systems: Sequence[Row], directions: Sequence[str]) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    for axes, direction in zip(figure.subplots(1, 2), directions, strict=True):
        for system in systems:
            bins = system["directions"][direction]["by_length"]
            x, y = ([entry[key] for entry in bins] for key in ("length", "BLEU"))
            axes.plot(x, y, marker="o", label=system["system"])
        tidy(axes, "Source length", f"BLEU, {direction}")
    return _legend(figure)


def _learning(systems: Sequence[Row], directions: Sequence[str]) -> Figure | None:
    histories = {
        s["system"]: s["directions"][directions[0]]["training"].get("history") or [{}]
        for s in systems
    }
    played = {name: history for name, history in histories.items() if "steps" in history[0]}
    if not played:
        return None
    figure = Figure((11, 6.4), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(2, 3).flat, _CURVES.items(), strict=True):
        for colour, (name, history) in enumerate(played.items()):
            for direction, style in zip(directions, ("-", "--"), strict=True):
                points = [entry for entry in history if f"{direction} {key}" in entry]
                x, y = ([entry[k] for entry in points] for k in ("steps", f"{direction} {key}"))
                axes.plot(x, y, style, color=f"C{colour}", marker=".", label=f"{name}, {direction}")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        tidy(axes, "Monolingual sentences played", title)
    return _legend(figure)


def _simultaneous(folder: Path) -> Figure | None:
    if not (files := sorted(folder.glob("*/scores.json"))):
        return None
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    for file in files:
        points = sorted((row["LAAL"] or 0, row["BLEU"]) for row in read_json(file))
        axes.plot(*zip(*points, strict=True), marker="s", label=file.parent.name)
    tidy(axes, AXES["LAAL"], "BLEU")
    return _legend(figure)


def _sweep(sweep: Row, warm_start: Row, directions: Sequence[str]) -> Figure:
    """Every trial, against the first key of the grid."""
    key, values = next(iter(sweep["grid"].items()))
    if all(isinstance(value, int | float) for value in values):
        values = sorted(values)
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    x = [values.index(trial["values"][key]) for trial in sweep["trials"]]
    for colour, direction in enumerate(directions):
        y = [trial["scores"][direction] for trial in sweep["trials"]]
        axes.plot(x, y, "o", color=f"C{colour}", label=direction)
        level = warm_start["directions"][direction]["BLEU"]
        axes.axhline(level, color=f"C{colour}", linestyle=":", label="its warm start")
    axes.set_xticks(range(len(values)), [literal(str(value)) for value in values])
    tidy(axes, literal(key), "Validation BLEU")
    return _legend(figure)
