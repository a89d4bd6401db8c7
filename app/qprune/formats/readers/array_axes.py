"""Which axis of a bare array holds the rows, which the models and which the classes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qprune.engine.arrays import Array
from qprune.engine.recipe.inputs import ROUNDING, WIDEST_SUM_TOLERANCE
from qprune.errors import InputError, listing
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.objects import to_column
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, Table, check_lengths
from qprune.formats.tables.vocabulary import is_label_header, names_no_model
from qprune.text import printable

SAMPLE_SIZE = 2000
"""The rows by which values are judged to be probabilities."""
_STACKED = re.compile(r"(?s)(?:(.*)_)?(model|column)_\d+")


@dataclass(frozen=True, eq=False)
class Arrays(Table):
    """A table whose columns are arrays as they were saved, until `orient` has seen the labels."""


def bare_arrays(file: InputFile, arrays: dict[str, Array]) -> Arrays:
    """Arrays of up to three axes, by name."""
    columns = [Column(file.name, printable(name), array) for name, array in arrays.items()]
    for column in columns:
        if not 1 <= column.cells.ndim <= 3 or not column.cells.size:
            raise InputError(
                f"{column.place()} has the shape {list(column.cells.shape)}. Save [rows], "
                "[rows, classes], [models, rows] or [models, rows, classes]."
            )
    columns = [file.column(c.name, c.cells) if c.cells.ndim == 1 else c for c in columns]
    return Arrays(file.name, columns, file.stem)


def sum_tolerance(classes: int) -> float:
    """How far from 1 an uploaded row may sum: what rounding to two decimals can do."""
    return min(max(0.02, 0.005 * classes) + ROUNDING, WIDEST_SUM_TOLERANCE)


def sums_to_one(array: Array, axis: int, total: float = 1) -> bool:
    """Whether an axis holds the probabilities of classes, but for a few faulty rows."""
    if array.dtype.kind not in "biuf" or array.shape[axis] < 2:
        return False
    with np.errstate(all="ignore"):
        sums = np.moveaxis(array, axis, 0)[:, :SAMPLE_SIZE].sum(axis=0, dtype=np.float64)
    close = np.abs(sums[np.isfinite(sums)] / total - 1) <= sum_tolerance(array.shape[axis])
    return bool(close.size and close.mean() > 0.8)


def orient_labels(tables: list[Table], caps: Caps) -> list[Table]:
    """The table of labels, if any, whose arrays have rows first or are one row vector."""
    if len(tables) > 1:
        sources = listing(table.source for table in tables)
        raise InputError(f"The labels were sent as {len(tables):,} tables: {sources}. Send one.")
    return _oriented(tables, lambda _, column: [_rows_first(column)], caps)


def orient(tables: list[Table], labels: list[Table], report: Report, caps: Caps) -> list[Table]:
    """Tables with a column for each model of their arrays. The labels' length finds the rows."""
    if not any(isinstance(table, Arrays) for table in tables):
        return tables
    rows, classes = _rows_and_classes(tables, labels)
    alone = sum(_may_be_stack(column) for table in tables for column in table.columns) == 1

    def models(table: Table, column: Column) -> list[Column]:
        if not _may_be_stack(column):
            return [_rows_first(column)]
        array, sizes = column.cells, list(column.cells.shape)
        row_axes = [axis for axis in (1, 0, 2)[: array.ndim] if sizes[axis] == rows]
        if array.ndim == 2:
            if sums_to_one(array, 1) and row_axes != [1]:
                return [column]
            row_axis = row_axes[0] if row_axes else int(rows is None and sizes[1] > sizes[0])
            stack = np.moveaxis(array, row_axis, 1)
            several = alone and len(stack) not in (1, classes) and not sums_to_one(stack, 0)
            if not several or (rows and not row_axes):
                if row_axis and sizes[0] > 1:
                    report.note(f"{column.place()} was read as [classes, rows].")
                return [replace(column, cells=stack.T)]
        else:
            row_axis = row_axes[0] if row_axes else 1
            stack = np.moveaxis(array, row_axis, 1)
            by_sum = sums_to_one(stack, 0) and not sums_to_one(stack, 2)
            if by_sum or (len(stack) == classes and stack.shape[2] not in (1, classes)):
                stack = stack.T
        prefix = "" if alone else f"{_own_name(table, column)}_"
        prefix += "model" if row_axis else "column"
        report.note(
            f"{column.place()}, of shape {sizes}, was read as {len(stack):,} models with "
            f"{stack.shape[1]:,} rows, named {prefix}_0, {prefix}_1 and so on."
        )
        return _unstacked(column, stack, prefix, caps)

    return _oriented(tables, models, caps)


def orient_new(tables: list[Table], members: Sequence[str], caps: Caps) -> list[Table]:
    """As `orient`, with no labels. The members' names tell how the upload's arrays lay."""
    stacks = {match[1]: match[2] for name in members if (match := _STACKED.fullmatch(name))}

    def models(table: Table, column: Column) -> list[Column]:
        own = _own_name(table, column)
        kind = stacks.get(own) or stacks.get(None)
        if column.is_text or column.cells.ndim == 1 or own in members or kind is None:
            return [column]
        stack = column.cells if kind == "model" else column.cells.swapaxes(0, 1)
        return _unstacked(column, stack, f"{own}_{kind}" if own in stacks else kind, caps)

    return _oriented(tables, models, caps)


def _own_name(table: Table, column: Column) -> str:
    return table.model or "" if names_no_model(column.name) else column.name


def _may_be_stack(column: Column) -> bool:
    return not column.is_text and column.cells.ndim > 1 and not is_label_header(column.name)


def _rows_and_classes(tables: list[Table], labels: list[Table]) -> tuple[int | None, int | None]:
    """How many of each the labels have, wherever they were sent."""
    found = [table.roles["label"] for table in tables if "label" in table.roles]
    for table in [*labels, *tables]:
        found += [c for c in table.columns if is_label_header(c.name or table.model or "")]
    found += [table.columns[-1] for table in labels if table.columns]
    if not (truth := next(map(_rows_first, found), None)):
        return None, None
    if truth.width > 1 or truth.has_fractions:  # One-hot rows, or quantities.
        return len(truth), truth.width if truth.width > 1 else None
    return len(truth), len({name.casefold() for name in truth.spellings[0] if name})


def _rows_first(column: Column) -> Column:
    is_row_vector = not column.is_text and column.cells.ndim == 2 and len(column) == 1
    return replace(column, cells=column.cells.T) if is_row_vector else column


def _unstacked(column: Column, stack: Array, prefix: str, caps: Caps) -> list[Column]:
    caps.check("models", len(stack), column.place())
    return [Column(column.source, f"{prefix}_{i}", cells) for i, cells in enumerate(stack)]


def _oriented(
    tables: list[Table], models: Callable[[Table, Column], list[Column]], caps: Caps
) -> list[Table]:
    def plain(table: Table) -> Table:
        found = [own for column in table.columns for own in models(table, column)]
        columns = [c if c.is_text else to_column(c.source, c.name, c.cells, caps) for c in found]
        check_lengths(columns)
        return Table(**vars(replace(table, columns=columns)))

    return [plain(table) if isinstance(table, Arrays) else table for table in tables]
