"""Parallel or monolingual sentences, from line-aligned files or from one table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from simultrans.config import Settings
from simultrans.data.columns import find_columns, may_be_header
from simultrans.data.delimited import delimited_rows
from simultrans.data.text import raw_lines, read_lines
from simultrans.data.units import clean
from simultrans.errors import UserError
from simultrans.files import parse_json

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_HEADER_SEARCH_ROWS = 20


class ReadOptions(Settings):
    encoding: str = Field(
        "utf-8", description="Of files with no byte-order mark, as Python names it"
    )
    columns: tuple[str | int, ...] = Field(
        (), description="A table's columns, by name or by number from 1. By default they are found"
    )
    skip_bad_rows: bool = Field(
        False, description="Drop and report malformed rows, instead of stopping"
    )


class _EncodingOnly(ReadOptions):
    """For a command that lacks the other keys, and so must not suggest them."""


class UnknownColumns(UserError):
    """No header names the languages."""


class Row(NamedTuple):
    line: int
    texts: tuple[str, ...]  # One cleaned text per language; none for a skipped bad row.


def read_rows(
    paths: Sequence[Path], languages: Sequence[str], options: ReadOptions | str = "utf-8"
) -> Iterator[Row]:
    """Stream one table, or one plain file per language. Blank rows are yielded in their place.
    `options` may be an encoding alone."""
    if isinstance(options, str):
        options = _EncodingOnly(encoding=options)
    if options.columns and len(options.columns) != len(languages):
        raise UserError(f"'columns' needs one entry for each of {', '.join(languages)}.")
    if len(paths) == 1:
        path = paths[0]
        name = Path(path.stem) if path.suffix.lower() in _COMPRESSED else path
        kind = name.suffix.lower()
        if kind == ".parquet":
            from simultrans.data.parquet import parquet_rows

            records = enumerate(parquet_rows(path, compressed=name != path), 1)
            return _records(path, records, languages, options)
        if kind in (".jsonl", ".ndjson", ".json"):
            return _records(path, _json_lines(path, options), languages, options)
        if kind in (".csv", ".tsv", ".tab") or len(languages) > 1:
            return _table(path, kind != ".csv", languages, options)
    if len(paths) != len(languages):
        raise UserError(
            f"Got {len(paths)} files for {'-'.join(languages)}. "
            "Give one table, or one file per language."
        )
    return _aligned(paths, languages, options)


def _aligned(
    paths: Sequence[Path], languages: Sequence[str], options: ReadOptions
) -> Iterator[Row]:
    rows = enumerate(zip_longest(*(read_lines(path, options.encoding) for path in paths)), 1)
    for number, texts in rows:
        if None in texts:
            if any(texts):  # Blank lines at the end of one file shift nothing.
                counts = [sum(1 for _ in raw_lines(path, options.encoding)) for path in paths]
                sizes = " but ".join(
                    f"{path} has {count:,} lines" for path, count in zip(paths, counts, strict=True)
                )
                raise UserError(
                    f"{sizes}: line {number} has no partner. Line N of one file must translate "
                    "line N of the other."
                )
        elif number > 1 or len(texts) == 1 or find_columns(texts, languages) != [0, 1]:
            yield Row(number, texts)


def _table(path: Path, tsv: bool, languages: Sequence[str], options: ReadOptions) -> Iterator[Row]:
    rows = (
        (number, [clean(cell) for cell in cells])
        for number, cells in delimited_rows(path, tsv, options.encoding)
    )
    rows = (row for row in rows if any(row[1]))
    head = list(islice(rows, _HEADER_SEARCH_ROWS))
    if not head:
        return
    positions, width, skipped = _layout(path, [cells for _, cells in head], languages, options)
    header = head[skipped - 1][1] if skipped else None
    for number, cells in chain(head[skipped:], rows):
        if cells == header:  # Files joined end to end repeat it.
            continue
        if len(cells) > max(positions) and not any(cells[width:]):
            yield Row(number, tuple(cells[i] for i in positions))
        else:
            problem = f"{len(cells)} cells where the other rows have {width}"
            yield _bad_row(path, number, problem, options)


def _layout(
    path: Path, head: list[list[str]], languages: Sequence[str], options: ReadOptions
) -> tuple[list[int], int, int]:
    """Each language's column, the table's width, and how many rows come before the data."""
    numbers = [column - 1 for column in options.columns if isinstance(column, int) and column > 0]
    names = [] if numbers else [str(column) for column in options.columns]
    for skipped, cells in enumerate(head, 1):
        if found := find_columns(cells, languages, names):
            return numbers or found, len(cells), skipped
    width = Counter(map(len, head)).most_common(1)[0][0]
    if len(numbers) == len(languages):
        return numbers, width, 0
    filled = [i for i in range(width) if any(cells[i : i + 1] not in ([], [""]) for cells in head)]
    if (
        not options.columns
        and len(filled) == len(languages)
        and not may_be_header(head[0], languages)
    ):
        return filled, filled[-1] + 1, 0
    if len(filled) < len(languages):
        raise UnknownColumns(
            f"{path} has one column. Give a table of {' and '.join(languages)}, or one file per "
            "language."
        )
    by_key = _remedy(options, ", or set 'columns' to their names or numbers (from 1)")
    raise UnknownColumns(
        f"{path}: cannot tell which columns hold {' and '.join(languages)}; the first row is "
        f"{[cell[:30] for cell in head[0][:12]]}. Start it with a header row that names the "
        f"languages, as in {','.join(languages)}{by_key}."
    )


def _bad_row(path: Path, number: int, problem: str, options: ReadOptions) -> Row:
    if options.skip_bad_rows:
        return Row(number, ())
    by_key = _remedy(options, ", or set skip_bad_rows=true")
    raise UserError(f"{path}, line {number}: {problem}. Mend it{by_key}.")


def _json_lines(path: Path, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(raw_lines(path, options.encoding), 1):
        if line.strip():
            try:
                yield number, parse_json(line.strip().lstrip("\ufeff"), strict=False)
            except ValueError:
                yield number, None


def _records(
    path: Path, records: Iterator[tuple[int, Any]], languages: Sequence[str], options: ReadOptions
) -> Iterator[Row]:
    names = [str(column) for column in options.columns]
    chosen: dict[tuple[str, ...], list[int] | None] = {}
    for number, record in records:
        if not isinstance(record, Mapping):
            yield _bad_row(path, number, "not one JSON object on one line", options)
            continue
        if isinstance(record.get("translation"), Mapping):  # The layout of Hugging Face datasets.
            record = record["translation"]
        keys = tuple(record)
        if keys not in chosen:
            chosen[keys] = find_columns(keys, languages, names)
        if (found := chosen[keys]) is None:
            problem = f"the fields {list(keys)} do not name {' and '.join(names or languages)}"
            problem += _remedy(options, " ('columns' takes other names)")
            yield _bad_row(path, number, problem, options)
            continue
        values = ["" if record[keys[i]] is None else record[keys[i]] for i in found]
        if all(isinstance(value, str | int | float) for value in values):
            text = [clean(str(value)).encode(errors="replace").decode() for value in values]
            yield Row(number, tuple(text))
        else:
            yield _bad_row(path, number, "a field is not text", options)


def _remedy(options: ReadOptions, text: str) -> str:
    return "" if isinstance(options, _EncodingOnly) else text
