"""Splitting TSV and CSV files into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from simultrans.data.text import raw_lines
from simultrans.errors import UserError

_SAMPLE_LINES = 200
_QUOTED = re.compile(r'"((?:[^"]|"")*)"(?=\t|$)')


def delimited_rows(path: Path, tsv: bool, encoding: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number and its cells."""
    lines = raw_lines(path, encoding)
    sample = list(islice(lines, _SAMPLE_LINES))
    # Spreadsheets save commas or semicolons under any name.
    tsv = tsv and (path.suffix.lower() != ".tsv" or any("\t" in line for line in sample))
    if sample and (declared := re.fullmatch(r"sep=(.)", sample[0])):
        delimiter = declared[1]
        sample[0] = ""
    else:
        delimiter = "\t" if tsv else max("\t;,|", key=lambda d: _regularity(sample, d))
    if tsv and not _written_with_quoting(sample):
        for number, line in enumerate(chain(sample, lines), 1):
            yield number, _split_tsv(line)
        return
    reader = csv.reader(
        (line + "\n" for line in chain(sample, lines)),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: unbalanced quotes ({error}). "
            'Put the cell in quotes and write each quote inside it as "".'
        ) from None


def _regularity(sample: list[str], delimiter: str) -> int:
    """How many rows share the commonest width above one."""
    try:
        rows = list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return 0
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _written_with_quoting(sample: list[str]) -> bool:
    """Whether a TSV file quotes every cell. In corpora a quote is otherwise ordinary text."""
    filled = [line for line in sample if line.strip()]
    return len(filled) > 1 and all('"\t"' in line and line.endswith('"') for line in filled)


def _split_tsv(line: str) -> list[str]:
    """Split at tabs, undoing only the quoting that a spreadsheet adds around a quote or a tab."""
    plain = line.split("\t")
    if '"' not in line:
        return plain
    cells = []
    start = 0
    while start <= len(line):
        quoted = _QUOTED.match(line, start)
        whole_line = quoted is not None and quoted[0] == line and len(plain) > 1
        if quoted and not whole_line and ('"' in quoted[1] or "\t" in quoted[1]):
            cells.append(quoted[1].replace('""', '"'))
            start = quoted.end() + 1
        else:
            cells.append(line[start:].partition("\t")[0])
            start += len(cells[-1]) + 1
    return cells
