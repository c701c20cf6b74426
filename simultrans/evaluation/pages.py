"""What the reports share: the page, and its figures and tables as files."""

import base64
import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from simultrans.files import atomic, read_versioned, write_text
from simultrans.metrics.significance import Gain
from simultrans.printing import printable

_TITLES = {key: key.title() for key in ("policy", "policies", "system", "return")} | {
    "waits": "WAITs"
}
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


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
        if rows:
            write_text(source / "tables" / f"{name}.csv", _as_csv(rows))
            write_text(
                source / "tables" / f"{name}.tex",
                _as_latex(_pivoted(rows) if "low" in rows[0] else rows),
            )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("simultrans.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    images = {name: _save(figure, source / "figures" / name) for name, figure in figures.items()}
    html = templates.get_template(template).render(
        figures=images, sweep=read_sweep(source), published=_read(source, "published"), **values
    )
    write_text(page, printable(html))
    return page


def read_sweep(folder: Path) -> dict[str, Any] | None:
    return _read(folder, "sweep")


def _read(folder: Path, kind: str) -> dict[str, Any] | None:
    path = folder / f"{kind}.json"
    return read_versioned(path, kind) if path.exists() else None


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _as_csv(rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _pivoted(gains: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each contest, and a column for each latency or direction."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    titles = [f"At equal {g['at_equal']}" if "at_equal" in g else g["direction"] for g in gains]
    for gain, title in zip(gains, titles, strict=True):
        name = gain.get("policy") or gain["system"]
        blank = {"System": name, "Over": gain["over"]} | dict.fromkeys(titles)
        row = rows.setdefault((name, gain["over"]), blank)
        row[title] = Gain(gain["gain"], gain["low"], gain["high"])
    return list(rows.values())


def _as_latex(rows: Sequence[dict[str, Any]]) -> str:
    """A `tabular` for the package booktabs."""

    def cell(value: Any, key: str = "") -> str:
        if isinstance(value, Gain):
            return r"${:+.1f}$ {{\footnotesize $[{:.1f}, {:.1f}]$}}".format(*value)
        if isinstance(value, float):
            digits = 1 if key.endswith(("BLEU", "chrF")) else 3 if key == "return" else 2
            return f"${value:.{digits}f}$"
        return "--" if value is None else printable(str(value)).translate(_LATEX)

    head = " & ".join(cell(_TITLES.get(key, key.replace("_sd", " s.d."))) for key in rows[0])
    body = [" & ".join(map(cell, row.values(), row)) + r" \\" for row in rows]
    sides = "".join("l" if isinstance(value, str) else "r" for value in rows[0].values())
    lines = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        head + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
    ]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _save(figure: Figure, stem: Path) -> str:
    """Write the PNG, the PDF and the SVG, and return the SVG as a data URL."""
    for kind in ("png", "pdf", "svg"):
        # Publishers refuse Matplotlib's usual Type 3 fonts.
        with (
            atomic(stem.with_suffix(f".{kind}")) as scratch,
            matplotlib.rc_context({"pdf.fonttype": 42}),
        ):
            figure.savefig(scratch, format=kind, dpi=130)
    encoded = base64.b64encode(stem.with_suffix(".svg").read_bytes()).decode()
    return f"data:image/svg+xml;base64,{encoded}"
