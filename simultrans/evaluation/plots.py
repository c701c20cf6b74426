"""The report's figures."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import EngFormatter
from matplotlib.transforms import Bbox

from simultrans.evaluation.comparison import RIVALS, Comparison, System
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
    "auto": ("#B2182B", "o"),
    "dqn": ("#D55E00", "o"),
    "pg": ("#CC79A7", "D"),
    "ppo": ("#E69F00", "P"),
    "monotone": ("#0072B2", "p"),
    "oracle": ("#000000", "*"),
}
_PLUG_IN_STYLE = ("#333333", "X")
_SPOTS = [(x, y) for y in (-9, 6, -18, 15, -27, 24) for x in (4, -4)]  # Points, nearest first.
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
    points = axes.transData.transform(np.reshape([label.xy for label in labels], (-1, 2)))
    taken = [Bbox([point, point]).padded(4) for point in points]

    def covered(label: Annotation, spot: tuple[float, float]) -> int:
        label.set(position=spot, ha="left" if spot[0] > 0 else "right")
        box = label.get_window_extent()
        return box.count_overlaps(taken) + (axes.bbox.count_contains(box.corners()) < 4)

    for label in labels:
        covered(label, min((label.xyann, *_SPOTS), key=partial(covered, label)))
        taken.append(label.get_window_extent())


def quality_latency(comparison: Comparison, metric: str) -> Figure:
    """Every point is drawn, and each family's line follows its best ones."""
    figure = Figure((6.4, 4.8), layout="constrained")
    axes = figure.subplots()
    drawn = [s for s in comparison.systems if s.scores[metric] is not None]
    for family in dict.fromkeys((*_STYLES, *(s.family for s in comparison.contenders))):
        colour, marker = _STYLES.get(family, _PLUG_IN_STYLE)
        points = [s for s in comparison.curve(family) if s.scores[metric] is not None]
        if not points or (family == "monotone" and comparison.curve("wait-k")):
            continue
        x, y = (np.array([s.scores[key] for s in points]) for key in (metric, "BLEU"))
        learned = points[0] in comparison.contenders
        best = frontier(x, y)
        axes.plot(x[best], y[best], color=colour, linewidth=2 if learned else 1.2)
        label = "oracle (looks ahead)" if family == "oracle" else literal(family)
        size, order = (60, 4) if family not in RIVALS else (22, 3)
        axes.scatter(x, y, size, colour, marker=marker, zorder=order, label=label)
        for system, *place in zip(points, x, y, strict=True):
            if system.family != "batch":
                name = system.label if learned else system.label.removeprefix(f"{family}:")
                offset = (-4, 6) if learned else (4, -9)
                style = {"color": colour, "fontsize": 7, "ha": "right" if learned else "left"}
                axes.annotate(literal(name), place, offset, textcoords="offset points", **style)  # type: ignore[arg-type]
    streaming = [s.scores[metric] for s in drawn if s.family != "batch"]
    for system in [s for s in drawn if s.family == "batch"][:1]:
        label = f"batch ({metric} {system.scores[metric]:.1f})"
        axes.axhline(system.scores["BLEU"], color="black", linestyle=":", linewidth=1, label=label)
        if streaming:  # Batch lies far to the right of all that matters.
            axes.set_xlim(min(streaming) - 0.5, max(streaming) + 0.5)
    tidy(axes, AXES[metric], comparison.quality)
    if drawn:
        figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    spread_labels(axes)
    return figure


def learning_curves(systems: Sequence[System]) -> Figure | None:
    """Validation return, delay and quality against env steps, as in the thesis's Figure 6.2."""
    trained = [(s, s.training) for s in systems if s.training and s.training.get("history")]
    if not trained:
        return None
    figure = Figure((11, 3.4), layout="constrained")
    delay = "waits" if all(system.pacing == "thesis" for system, _ in trained) else "LAAL"
    agreement = all(training["against"] == "agreement" for _, training in trained)
    titles = {"return": "Return", delay: AXES[delay], "BLEU": "Agreement" if agreement else "BLEU"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for system, training in trained:
            steps, values = ([entry[k] for entry in training["history"]] for k in ("steps", key))
            style = "-" if system.family == "dqn" else "--"
            axes.plot(steps, values, style, marker=".", label=literal(system.label))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        tidy(axes, "Env steps", title)
    figure.legend(handles=list(axes.lines), loc="outside right upper", frameon=False, fontsize=8)
    return figure
