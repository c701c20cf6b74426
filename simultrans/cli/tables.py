"""Scores as plain text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simultrans.metrics.fidelity import FIDELITY
from simultrans.metrics.latency import LATENCY_METRICS
from simultrans.printing import printable

_DIGITS = {"BLEU": 1, "chrF": 1, "waits": 2, "return": 3} | dict.fromkeys(
    (*LATENCY_METRICS, "LongYAAL", "LongYAAL-CA", "median-CA"), 2
)


def print_scores(rows: Sequence[dict[str, Any]], label: str = "policy") -> None:
    agreement = rows[0].get("against") == "agreement"
    keys = [key for key in _DIGITS if key in rows[0]]
    titles = {"BLEU": "agreement" if agreement else "BLEU", "return": "BLEU-return"}
    table = [[label, *(titles.get(key, key) for key in keys), *rows[0].get("metrics", ())]]
    for row in rows:
        cells = ("-" if row[key] is None else f"{row[key]:.{_DIGITS[key]}f}" for key in keys)
        table.append(
            [str(row[label]), *cells, *map("{:.3f}".format, row.get("metrics", {}).values())]
        )
    _print_aligned(table)
    if agreement:
        print("Agreement compares with the model's own full-sentence output. It is not BLEU")
        print("against human references.")


def print_fidelity(rows: Sequence[dict[str, Any]]) -> None:
    print(
        "\nPercent of numbers, names and terms kept, and of sentences with a loop or text dropped:"
    )
    table = [["policy", *FIDELITY]]
    for row in rows:
        shares = (row["fidelity"][key] for key in FIDELITY)
        table.append([row["policy"], *("-" if x is None else f"{x:.1f}" for x in shares)])
    _print_aligned(table)


def print_headlines(folder: Path) -> None:
    from simultrans.evaluation.report import headlines
    from simultrans.progress import say

    for line in headlines(folder):
        say(line)


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    cells = (
        [
            f"{v:,.2f}" if isinstance(v, float) else str("-" if v is None else v)
            for v in row.values()
        ]
        for row in rows
    )
    _print_aligned([list(rows[0]), *cells])


def _print_aligned(table: Sequence[Sequence[str]]) -> None:
    table = [list(map(printable, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *values in table:
        print(name.ljust(widths[0]), *map(str.rjust, values, widths[1:]), sep="  ")
