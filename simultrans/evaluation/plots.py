"""The report's figures."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import EngFormatter
from matplotlib.transforms import Bbox

from simultrans.evaluation.points import RULES, Point, System, points_of
from simultrans.evaluation.standings import Standings
from simultrans.metrics.significance import frontier
from simultrans.printing import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_STYLES = {
    "wait-k": ("#0072B2", "s"),
    "confidence": ("#009E73", "^"),
    "random": ("#888888", "x"),
    "local-agreement": ("#56B4E9", "v"),
    "alignatt": ("#7B3294", "<"),
    "hold": ("#8C6D31", ">"),
    "support-rule": ("#444444", "d"),
    "auto": ("#B2182B", "o"),
    "dqn": ("#D55E00", "o"),
    "pg": ("#CC79A7", "D"),
    "ppo": ("#E69F00", "P"),
    "monotone": ("#0072B2", "p"),
    "oracle": ("#000000", "*"),
}
_LEGENDS = {"oracle": "oracle (looks ahead)", "rule": "a starting rule", "start": "not trained"}
_CURVE_COLOURS = ("#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7B3294", "#8C6D31")
_LEGEND_WIDTH = 88  # In characters.
_PLUG_IN_STYLE = ("#333333", "X")
_SPOTS = [(x, y) for y in (-11, 6, -20, 15, -29, 24) for x in (5, -5, 14, -14)]  # In points.
AXES = {"LAAL": "LAAL (source words)", "DAL": "DAL (source words)", "waits": "WAITs per sentence"}


def literal(text: str) -> str:
    """A user's text as Matplotlib must be given it, lest it be set as mathematics."""
    return printable(text).replace("$", r"\$")


def tidy(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def spread_labels(axes: Axes) -> None:
    """Move each annotation to the spot by its point where it covers the fewest points and earlier
    labels. Call it last, once the layout is settled."""
    labels = [text for text in axes.texts if isinstance(text, Annotation)]
    for label in labels:
        label.set_in_layout(False)
    cast(Figure, axes.figure).draw_without_rendering()
    scattered = (
        each.get_offsets() for each in axes.collections if isinstance(each, PathCollection)
    )
    places = np.concatenate([np.reshape([label.xy for label in labels], (-1, 2)), *scattered])
    # A labelled point counts twice, so it is the last thing to be covered.
    taken = [Bbox([point, point]).padded(6) for point in axes.transData.transform(places)]

    def covered(label: Annotation, spot: tuple[float, float]) -> int:
        label.set(position=spot, ha="left" if spot[0] > 0 else "right")
        box = label.get_window_extent()
        return box.count_overlaps(taken) + (axes.bbox.count_contains(box.corners()) < 4)

    for label in labels:
        covered(label, min((label.xyann, *_SPOTS), key=partial(covered, label)))
        taken.append(label.get_window_extent())


def quality_latency(comparison: Standings, metric: str) -> Figure:
    """A line follows a rule's best points, or all of one trained policy's."""
    figure = Figure((6.4, 4.8), layout="constrained")
    axes = figure.subplots()
    drawn = [s for s in comparison.systems + comparison.companions if s.scores[metric] is not None]
    curves = {
        family: [s for s in comparison.curve(family) if s in drawn]
        for family in (
            *_STYLES,
            *(s.curve for s in drawn if s.ending or s in comparison.contenders),
        )
        if not (family == "monotone" and comparison.curve("wait-k"))
    }
    colours = cycle(_CURVE_COLOURS)
    for family, systems in curves.items():
        dialled = points_of([s for s in systems if s.is_users and s.has_dial and not s.ending])
        for line in dict.fromkeys(point.line for point in dialled):
            _draw(axes, family, [p for p in dialled if p.line == line], metric, next(colours))
        rest = [s for s in systems if not any(s in point.seeds for point in dialled)]
        _draw(axes, family, points_of(rest), metric)
    if starts := [s for s in drawn if s.start_of]:
        x, y = ([s.scores[key] for s in starts] for key in (metric, "BLEU"))
        axes.scatter(x, y, 30, "none", edgecolors="#555555", zorder=3, label="before training")
    streaming = [s.scores[metric] for s in drawn if s.family != "batch" and not s.start_of]
    for system in [s for s in drawn if s.family == "batch"][:1]:
        label = f"batch ({metric} {system.scores[metric]:.1f})"
        axes.axhline(system.scores["BLEU"], color="black", linestyle=":", linewidth=1, label=label)
    if streaming and len(streaming) < len(drawn):  # The others may lie far from all that matters.
        margin = 0.5 if metric in AXES else 0.15
        axes.set_xlim(min(streaming) - margin, max(streaming) + margin)
    tidy(axes, AXES.get(metric, f"{metric} (seconds)"), comparison.quality)
    precisions = {s.family == "batch": s.scores.get("precision") for s in drawn}
    if len(set(precisions.values())) > 1:
        note = f"batch ran in {precisions[True]}, and the others in {precisions[False]}"
        axes.set_title(note, loc="right", fontsize=8, color="#555555")
    if drawn:
        longest = max(map(len, axes.get_legend_handles_labels()[1]), default=1)
        columns = min(max(_LEGEND_WIDTH // (longest + 6), 1), 4)
        figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    spread_labels(axes)
    return figure


def _draw(axes: Axes, family: str, points: list[Point], metric: str, own_colour: str = "") -> None:
    """With a colour of their own, the points are one policy's lags."""
    if not points:
        return
    plain, _, ending = family.partition("+")
    colour, marker = _STYLES.get(plain, _PLUG_IN_STYLE)
    colour = own_colour or colour
    is_rule = plain in RULES
    x, y = (np.array([point.mean(key) for point in points]) for key in (metric, "BLEU"))
    lines = np.array([family if is_rule else point.line for point in points])
    for line in dict.fromkeys(lines):
        own = np.flatnonzero(lines == line)
        joined = own[frontier(x[own], y[own]) if is_rule else np.argsort(x[own])]
        axes.plot(
            x[joined],
            y[joined],
            "--" if ending else "-",
            color=colour,
            linewidth=1.2 if is_rule else 2,
        )
    label = literal(points[0].name) if own_colour else _LEGENDS.get(family, literal(family))
    size, order = (22, 3) if is_rule else (36, 4)
    axes.scatter(
        x, y, size, colour, marker=marker, zorder=order, label=label, alpha=0.4 if ending else 1
    )
    for point, *place in zip(points, x, y, strict=True):
        if len(point.seeds) > 1:
            height = point.deviation("BLEU")
            width = point.deviation(metric)
            axes.errorbar(
                place[0], place[1], yerr=height, xerr=width, color=colour, linewidth=1, capsize=2
            )
        if point.seeds[0].family != "batch" and not ending and not own_colour:
            name = point.label.removeprefix(f"{family}:")
            style = {"color": colour, "fontsize": 7, "ha": "left" if is_rule else "right"}
            offset = (4, -9) if is_rule else (-4, 6)
            axes.annotate(literal(name), place, offset, textcoords="offset points", **style)  # type: ignore[arg-type]


def training_figures(systems: Sequence[System]) -> dict[str, Figure]:
    """Against env steps: validation scores, as in the thesis's Figure 6.2, and training's own."""
    # Once for each policy, however many lags it was scored at.
    named = {s.name_and_lag[0]: s for s in systems if s.training and s.training.get("history")}
    trained = {Path(name).name: s.training for name, s in named.items() if s.training}
    if len(trained) < len(named):
        trained = {name: s.training for name, s in named.items() if s.training}
    delay = "waits" if all(system.pacing == "thesis" for system in named.values()) else "LAAL"
    agreement = all(training["against"] == "agreement" for training in trained.values())
    rewards = ", ".join({s.settings.get("reward", "bleu"): 0 for s in named.values()})
    titles = {"return": literal(f"Return (reward: {rewards})"), delay: AXES[delay]}
    titles["BLEU"] = "Agreement" if agreement else "BLEU"
    validation = {
        title: {name: [(e["steps"], e[key]) for e in t["history"]] for name, t in trained.items()}
        for key, title in titles.items()
    }
    training = {
        title: {name: t["curve"][key] for name, t in trained.items() if key in t.get("curve", ())}
        for key, title in (("reward", "Mean reward of an episode"), ("loss", "Loss"))
    }
    panels = {"learning": validation, "training": training}
    return {name: _against_steps(each) for name, each in panels.items() if any(each.values())}


def _against_steps(panels: dict[str, dict[str, list]]) -> Figure:
    names = list({name: 0 for panel in panels.values() for name in panel})
    figure = Figure((11, max(3.4, len(names) / 5)), layout="constrained")
    handles = {}
    for axes, (title, curves) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for name, points in curves.items():
            style = {"marker": ".", "color": f"C{names.index(name)}", "label": literal(name)}
            (handles[name],) = axes.plot(*zip(*points, strict=True), **style)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        tidy(axes, "Env steps", title)
    figure.legend(handles=[*handles.values()], loc="outside right upper", frameon=False, fontsize=8)
    return figure
