"""What the reports share: the page, and its figures and tables as files."""

import base64
import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from simultrans.files import atomic, read_versioned, write_text
from simultrans.printing import printable


def write_page(
    template: str,
    page: Path,
    source: Path,
    figures: Mapping[str, Figure],
    tables: Mapping[str, Sequence[dict[str, Any]]],
    **values: Any,
) -> Path:
    """Write the page, and its figures and tables under `source`, the evaluation's folder."""
    for name, rows in tables.items():
        _write_csv(source / "tables" / f"{name}.csv", rows)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("simultrans.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    images = {name: _save(figure, source / "figures" / name) for name, figure in figures.items()}
    html = templates.get_template(template).render(
        figures=images, sweep=read_sweep(source), **values
    )
    write_text(page, printable(html))
    return page


def read_sweep(folder: Path) -> dict[str, Any] | None:
    path = folder / "sweep.json"
    return read_versioned(path, "sweep") if path.exists() else None


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
        write_text(path, text.getvalue())


def _save(figure: Figure, stem: Path) -> str:
    """Write the SVG and the PNG, and return the SVG as a data URL."""
    for kind in ("png", "svg"):
        with atomic(stem.with_suffix(f".{kind}")) as scratch:
            figure.savefig(scratch, format=kind, dpi=130)
    encoded = base64.b64encode(stem.with_suffix(".svg").read_bytes()).decode()
    return f"data:image/svg+xml;base64,{encoded}"
