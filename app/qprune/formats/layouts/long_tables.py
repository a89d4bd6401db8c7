"""Tables with several lines for a row: one for each model, repeat or class."""

from collections import Counter
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.errors import InputError
from qprune.formats.layouts.cells import (
    cell,
    cells_where,
    first_lines,
    group_codes,
    lines_by_code,
    repeated_lines,
)
from qprune.formats.layouts.columns import on_lines
from qprune.formats.layouts.joining import merge
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, Table


def split(
    table: Table, by: list[Column], tuning: list[Column], report: Report, caps: Caps
) -> list[Table]:
    """A table for each combination of `by` and `tuning`.

    Names start with the first of `by` if the table is `headed`, and otherwise with the file's.
    """
    if not (by or tuning) or not len(table.columns[0]):
        return [replace(table, whole=True, headed=False)]
    lines = lines_by_code(group_codes(*by, *tuning))
    caps.check("models", len(lines), table.source)
    if len(lines) > 1:
        headers = ", ".join(repr(column.name) for column in (*by, *tuning))
        each = "combination" if len(by) + len(tuning) > 1 else "value"
        report.note(
            f"Each {each} of {headers} was read as a model. List a column in `ignore_columns` if "
            "it does not tell models apart."
        )
    heads = [by[0].take(own[:1]).distinct[0][0] if table.headed else "" for own in lines]
    shared, tables = Counter(heads), []
    for head, own in zip(heads, lines, strict=True):
        details = [cell(column, own[0]) for column in by[table.headed :]]
        details += [f"{c.name}={v}" for c in tuning if (v := cell(c, own[0])) not in ("", "NA")]
        full = "_".join(filter(None, [head, *details]))
        name = full if shared[head] > 1 else head
        source = f"{table.source} (model {name!r})" if name else table.source
        one = on_lines(table, own)
        tables.append(replace(one, source=source, whole=True, variant=name, alias=full))
    return tables


def average_repeats(table: Table, repeats: list[Column], report: Report) -> Table:
    """One line for each id, where `repeats` explain why an id has several."""
    if not repeats or (ids := table.roles.get("id")) is None or ids.is_unique:
        return table
    if len(twice := repeated_lines(group_codes(ids, *repeats))):
        raise InputError(
            f"{ids.place(twice[0])}: the id {cell(ids, twice[0])!r} appears twice in one "
            f"{repeats[0].name!r}. If the lines are of different models, name the column that "
            "tells them apart in the option `model_column`."
        )
    report.note(
        f"Rows that are repeated under {repeats[0].name!r} had their predictions averaged. For "
        "predicted classes, the most frequent one was used."
    )
    rows = group_codes(ids)
    columns = [_average(column, rows, table.roles.get("label")) for column in table.columns]
    return replace(_first_line_of_each(table, rows), columns=columns)


def _first_line_of_each(table: Table, rows: Ints) -> Table:
    """The lines of one row must have one label."""
    if "label" in table.roles:
        advice = "Both have one id. Correct the label, or name the ids in the option `id_column`."
        merge("label", [(table.roles["label"], rows)], rows.max() + 1, advice)
    return on_lines(table, first_lines(rows))


def _average(column: Column, rows: Ints, label: Column | None) -> Column:
    numbers, is_vote = column.numbers, False
    if label and label.numbers is not None and numbers is not None and column.name == "prediction":
        is_vote = column.width == 1 and all(np.isin(numbers[np.isfinite(numbers)], label.numbers))
    if numbers is None or is_vote:
        names = set((column if label is None else label).spellings[0]) - {""}
        gaps = cells_where(column, lambda name: is_missing(name) and name not in names)
        pairs = rows * len(rows) + column.spellings[1]
        _, lines, votes = np.unique(pairs, return_index=True, return_counts=True)
        # One missing vote leaves the row missing, as one NaN does to a mean.
        ranked = lines[np.lexsort((-votes, ~gaps[lines], rows[lines]))]
        return column.take(ranked[first_lines(rows[ranked])])
    sums = np.zeros((rows.max() + 1, *numbers.shape[1:]))
    with np.errstate(over="ignore"):
        np.add.at(sums, rows, numbers)
    return replace(column.take(first_lines(rows)), cells=(sums.T / np.bincount(rows)).T)


def spread_classes(table: Table, by: Column, report: Report) -> Table:
    """A table whose one column has a line for each id and class, as one with a line for each id."""
    [value], rows, (names, classes) = table.columns, group_codes(table.roles["id"]), by.distinct
    cells = np.empty((rows.max() + 1, len(names)))
    cells[rows, classes] = value.finite() if value.numbers is None else value.numbers
    report.note(f"Column {by.name!r} was read as the class that each line's value is for.")
    table = _first_line_of_each(table, rows)
    return replace(table, columns=[replace(table.columns[0], cells=cells, classes=tuple(names))])
