"""Added predictions and labels, read as the parent's were."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qprune.engine.arrays import Array, Predictions
from qprune.engine.recipe.inputs import Classes, normalise_name, parse_decimal
from qprune.errors import InputError
from qprune.formats.assembly.plan import Plan, to_quantities
from qprune.formats.growth.parent import GROWN, Parent
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Table, text_cells

_COLUMN_OPTIONS = [name for name in Options.model_fields if name.endswith("_column")]


def usable_options(
    merged: Options, own: Options, tables: list[Table], models: Sequence[str] = ()
) -> Options:
    """The options, without the inherited names of columns that the tables do not have."""
    headers = {normalise_name(column.name) for table in tables for column in table.columns}

    def present(names: Sequence[str]) -> list[str]:
        return [name for name in names if normalise_name(name) in headers]

    usable: dict[str, Any] = {
        option: None
        for option in _COLUMN_OPTIONS
        if getattr(own, option) is None and not present([getattr(merged, option) or ""])
    }
    usable["ignore_columns"] = own.ignore_columns or present(merged.ignore_columns)
    usable["keep_columns"] = (own.keep_columns or present(merged.keep_columns)) + present(models)
    return merged.model_copy(update=usable)


def named_labels(labels: Column, order: list[str] | None) -> Column:
    """Labels that are positions in `classes` become names, as in an upload."""
    if not order:
        return labels
    if labels.width > 1:
        raise InputError(
            f"{labels.place()} has {labels.width} values per row. Give each row one label."
        )
    (names, codes), classes = labels.spellings, Classes(order)
    positions = [parse_decimal(name) for name in names]
    if any(classes.find(name) is not None for name in names) or any(
        parse_decimal(name) is not None for name in order
    ):
        return labels
    if not all(i is not None and i in range(len(order)) for i in positions):
        return labels
    return replace(labels, cells=text_cells([order[int(i or 0)] for i in positions]).take(codes))


def read_labels(base: Parent, column: Column) -> Array:
    """Labels as the parent holds its own."""
    if classes := base.library.classes:
        return column.class_positions(Classes(classes))
    return np.asarray(to_quantities(column), np.float64)


def read_added(
    base: Parent, models: list[Column], plan: Plan, report: Report, caps: Caps
) -> Predictions:
    """The models' values as the parent holds its own."""
    if plan.is_turned or plan.class_order.names != base.plan.class_order.names:
        report.note(
            "These values were read with their own `classes` and `positive_class`. The "
            "dataset keeps the parent's, also for the rows that it is asked to predict."
        )
    return plan.read_all(LibraryPart(GROWN, models), report, caps)
