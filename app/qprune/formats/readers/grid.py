"""A grid of cells, as a sheet or a text file holds it, trimmed to its table."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.readers.headers import SAMPLE_ROWS, find_header, stated_header
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.numerals import find_decimal_mark
from qprune.formats.tables.table import Column, Table, text_cells

REMARK = re.compile(r"#.*|[^\W\d]\S*:? \S+ .*|[^\W\d]+: .*")
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def grid_table(
    source: str,
    grid: Iterable[Sequence[object]],
    model: str | None,
    options: Options,
    report: Report,
    caps: Caps,
) -> Table:
    """The table in rows of text, numbers, booleans, dates and None. `model` is as in `Table`."""
    rows: list[Sequence[object]] = []
    gaps, width = Counter[int](), 0
    grid = iter(grid)
    title = [list(map(cell_text, row)) for row in islice(grid, (options.header_row or 1) - 1)]
    for row in grid:
        if not any(map(cell_text, row)):
            gaps[len(rows)] += 1
            continue
        rows.append(row)
        width = max(width, len(row))
        caps.check("cells", len(rows) * width, source)
    rows = [row if len(row) == width else [*row, *[None] * (width - len(row))] for row in rows]
    first = [[cell_text(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
    if options.header_row is None:
        header = find_header(source, first, set(gaps), report, caps.partly_read)
    else:
        header = stated_header(source, options.header_row, title, first, set(gaps), report)
    body = rows[header.rows :]
    if keeps_blank := keeps_blank_rows(options, caps):
        blank = [None] * width
        body = [r for i, row in enumerate(body, header.rows) for r in [blank] * gaps[i] + [row]]
    caps.check("rows", len(body), source)
    typed = [[c.strip() for c in row if isinstance(c, str)] for row in body[:SAMPLE_ROWS]]
    decimal = find_decimal_mark(source, typed, options.decimal, report, comma_likely=False)
    columns = [
        Column(source, name, _cells(cells, decimal), decimal=decimal)
        for name, cells in zip(header.names, zip(*body, strict=True), strict=True)
    ]
    return trimmed_table(source, columns, model, report, keeps_blank=keeps_blank)


def keeps_blank_rows(options: Options, caps: Caps) -> bool:
    """Whether these are new rows with gaps, where a blank one may be a row that no member has."""
    return options.missing == "keep" and bool(caps.partly_read)


def without_blank_rows(columns: list[Column]) -> list[Column]:
    """The columns on the rows that have any cell filled."""
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        if not (blank := blank & _empty_cells(column.cells)).any():
            break
    return [column.take(np.flatnonzero(~blank)) for column in columns] if blank.any() else columns


def trimmed_table(
    source: str, columns: list[Column], model: str | None, report: Report, *, keeps_blank: bool
) -> Table:
    """The table without its blank rows, its blank columns and what stands under it."""
    filled = without_blank_rows(columns)
    if not len(filled[0]):
        raise InputError(f"{source} has a header and no rows. Save it again with its rows.")
    used = [
        i for i, column in enumerate(filled) if column.name or not _empty_cells(column.cells).all()
    ]
    body = _without_footer([filled[i] for i in used], report)
    if keeps_blank and (last := body[0].origins) is not None:
        # The blank rows between a table and its footer are not the table's.
        end = len(columns[0]) if len(last) == len(filled[0]) else last[-1] + 1
        body = [columns[i].take(np.arange(end)) for i in used]
    columns = body
    if len(columns) > 1 and not any(column.name for column in columns):
        report.note(f"The rows of {source} sum to 1, so it was read as one model's probabilities.")
        columns = [Column(source, "", np.column_stack([column.finite() for column in columns]))]
    return Table(source, columns, model)


def _cells(cells: Sequence[Any], decimal: str) -> Any:
    if all(type(cell) is float or (type(cell) is int and abs(cell) < 2**53) for cell in cells):
        numbers = np.array(cells, np.float64)
        if (numbers != np.trunc(numbers)).any():
            return numbers
    return text_cells(
        [
            cell_text(c).replace(".", decimal) if isinstance(c, float) else cell_text(c)
            for c in cells
        ]
    )


def _empty_cells(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        return np.isnan(cells).all(tuple(range(1, cells.ndim)))
    return pc.equal(cells, "").to_numpy(zero_copy_only=False)


def _without_footer(columns: list[Column], report: Report) -> list[Column]:
    """Drop what a spreadsheet has under its rows: remarks, and a row of totals."""
    first, rows = columns[0], len(columns[0])
    while rows > 1 and first.is_text and len(columns) > 1:
        text = first.cells[rows - 1].as_py()
        alone = all(_empty_cells(column.cells[rows - 1 : rows])[0] for column in columns[1:])
        total = (
            normalise_name(text).rstrip(":") in _TOTALS
            and pc.sum(pc.equal(first.cells, text)).as_py() == 1
        )
        if not total and not (alone and REMARK.fullmatch(text)):
            break
        report.note(f"The line {text[:60]!r} at the end of {first.source} was not read as a row.")
        rows -= 1
    return columns if rows == len(first) else [column.take(np.arange(rows)) for column in columns]
