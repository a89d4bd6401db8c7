"""Tables with several lines for a row: one for each model, repeat or class."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from qprune.engine.arrays import Ints
from qprune.errors import InputError
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, Table


def group_codes(columns: list[Column]) -> Ints:
    """A code from 0 for each line, equal where all the columns are. Cells may be missing."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.width > 1:
            raise InputError(
                f"{column.place()} has {column.width} values per row. Give each row one value."
            )
        if column.is_text:
            own = pc.dictionary_encode(column.cells, "encode").indices.to_numpy()
        else:
            own = np.unique(column.cells.ravel(), return_inverse=True)[1]
        codes = np.unique(codes * len(codes) + own, return_inverse=True)[1]
    return codes


def split_long_table(
    table: Table,
    by: list[Column],
    tuning: list[Column],
    carried: list[Column],
    report: Report,
    caps: Caps,
    *,
    headed: bool,
) -> list[tuple[Table, list[Column]]]:
    """A table for each combination of `by` and `tuning`, with its lines of `carried`.

    Names start with the first of `by` if `headed`, and otherwise with the file's.
    """
    if not (by or tuning) or not len(table.columns[0]):
        return [(replace(table, whole=True), carried)]
    codes = group_codes([*by, *tuning])
    caps.check("models", int(codes.max()) + 1, table.source)
    lines = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    lines.sort(key=lambda own: own[0])
    if len(lines) > 1:
        headers = ", ".join(repr(column.name) for column in (*by, *tuning))
        each = "combination" if len(by) + len(tuning) > 1 else "value"
        report.note(
            f"Each {each} of {headers} was read as a model. List a column in `ignore_columns` if "
            "it does not tell models apart."
        )
    if headed:
        by[0].distinct  # noqa: B018 (refuses a line that names no model)
    heads = [_cell(by[0], own[0]) if headed else "" for own in lines]
    shared = Counter(heads)
    tables = []
    for head, own in zip(heads, lines, strict=True):
        details = [_cell(column, own[0]) for column in by[headed:]]
        details += [f"{c.name}={v}" for c in tuning if (v := _cell(c, own[0])) not in ("", "NA")]
        full = "_".join(filter(None, [head, *details]))
        name = full if shared[head] > 1 else head
        one = replace(
            table,
            source=f"{table.source} (model {name!r})" if name else table.source,
            columns=[column.take(own) for column in table.columns],
            roles={role: column.take(own) for role, column in table.roles.items()},
            whole=True,
            variant=name,
            alias=full,
            headed=headed,
        )
        tables.append((one, [column.take(own) for column in carried]))
    return tables


def _cell(column: Column, line: int) -> str:
    return cell_text(column.cells[line].as_py() if column.is_text else column.cells.flat[line])


def average_repeats(table: Table, repeats: list[Column], report: Report) -> Table:
    """One line for each id, where `repeats` explain why an id has several."""
    if not repeats or (ids := table.roles.get("id")) is None:
        return table
    rows = group_codes([ids])
    first = np.unique(rows, return_index=True)[1]
    if len(first) == len(rows):
        return table
    if len(twice := np.flatnonzero(np.bincount(lines := group_codes([ids, *repeats])) > 1)):
        line = int(np.flatnonzero(lines == twice[0])[1])
        raise InputError(
            f"{ids.place(line)}: the id {_cell(ids, line)!r} appears twice in one "
            f"{repeats[0].name!r}. If the lines are of different models, name the column that "
            "tells them apart in the option `model_column`."
        )
    report.note(
        f"Rows that are repeated under {repeats[0].name!r} had their predictions averaged. For "
        "predicted classes, the most frequent one was used."
    )
    columns = [_average(c, rows, first, table.roles.get("label")) for c in table.columns]
    return _one_line_for_each_id(table, columns, rows, first)


def _one_line_for_each_id(table: Table, columns: list[Column], rows: Ints, first: Ints) -> Table:
    """`rows` is each line's id, `first` each id's first line. `columns` have a cell for each id."""
    if (label := table.roles.get("label")) is not None:
        _check_one_label(label, table.roles["id"], first[rows])
    order = np.argsort(first)
    roles = {role: column.take(first[order]) for role, column in table.roles.items()}
    return replace(table, columns=[column.take(order) for column in columns], roles=roles)


def _check_one_label(label: Column, ids: Column, first: Ints) -> None:
    codes = group_codes([label])
    if (differs := codes != codes[first]).any():
        line = int(differs.argmax())
        raise InputError(
            f"{label.place(line)}: the id {_cell(ids, line)!r} has another label on an earlier "
            "line. Correct it, or name the column that identifies rows in the option `id_column`."
        )


def _average(column: Column, rows: Ints, first: Ints, label: Column | None) -> Column:
    numbers = column.numbers
    if numbers is None or (
        label is not None
        and label.numbers is not None
        and column.name == "prediction"
        and column.width == 1
        and np.isin(numbers[np.isfinite(numbers)], label.numbers).all()
    ):
        names, codes = column.spellings
        classes = set(label.spellings[0] if label is not None else names) - {""}
        gaps = np.array([is_missing(name) and name not in classes for name in names])[codes]
        pairs = rows * len(rows) + codes
        _, lines, votes = np.unique(pairs, return_index=True, return_counts=True)
        # One missing vote leaves the row missing, as one NaN does to a mean.
        ranked = lines[np.lexsort((-votes, ~gaps[lines], rows[lines]))]
        return column.take(ranked[np.unique(rows[ranked], return_index=True)[1]])
    sums = np.zeros((len(first), *numbers.shape[1:]))
    with np.errstate(over="ignore"):
        np.add.at(sums, rows, numbers)
    return replace(column.take(first), cells=(sums.T / np.bincount(rows)).T)


def spread_classes(table: Table, by: Column, report: Report) -> Table:
    """A table with a line for each id and class, as one with a column for each class."""
    (value,), ids = [c for c in table.columns if c is not by], table.roles["id"]
    names, classes = by.distinct
    rows = group_codes([ids])
    first = np.unique(rows, return_index=True)[1]
    cells = np.empty((len(first), len(names)))
    cells[rows, classes] = value.finite() if value.numbers is None else value.numbers
    report.note(f"Column {by.name!r} was read as the class that each line's value is for.")
    model = replace(value.take(first), cells=cells, classes=tuple(names))
    return _one_line_for_each_id(table, [model], rows, first)
