"""Added predictions and labels, read as the parent's were."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qprune.engine.arrays import Array, Floats, OneHot, Predictions, as_codes
from qprune.engine.recipe.inputs import Classes, normalise_name, parse_decimal
from qprune.engine.tasks import TASKS
from qprune.errors import InputError
from qprune.formats.assembly.library import to_quantities
from qprune.formats.assembly.quantiles import refuse_reversed, to_quantiles
from qprune.formats.assembly.scales import to_probabilities
from qprune.formats.growth.parent import GROWN, Parent
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import sum_tolerance
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, Table, text_cells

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
    base: Parent,
    models: list[Column],
    scales: dict[str, Scale],
    options: Options,
    report: Report,
) -> list[Predictions]:
    """The models' values as the parent holds its own."""
    single = all(not m.is_text and m.cells.dtype.str[1:] == "f4" for m in models)
    dtype = np.float32 if single else np.float64
    if levels := base.library.quantiles:
        added = [to_quantiles(m, options.quantiles or levels, levels, report) for m in models]
        for model, values in zip(models, added, strict=True):
            refuse_reversed(model, values)
        return [np.asarray(values, dtype) for values in added]
    if not (names := base.library.classes):
        return [np.asarray(to_quantities(model), dtype) for model in models]
    task, order = TASKS[base.library.task], Classes(options.classes or names)
    positive = options.positive_class
    turned = positive is not None and Classes(names).find(positive) == 0
    if turned or list(order.names) != list(base.options.classes or names):
        report.note(
            "These values were read with their own `classes` and `positive_class`. The "
            "dataset keeps the parent's, also for the rows that it is asked to predict."
        )
    classes, tolerance = Classes(names[::-1] if turned else names), sum_tolerance(len(names))

    def read(model: Column) -> Predictions:
        values = to_probabilities(model, scales[model.name], task, order, classes, tolerance)
        if isinstance(values, OneHot):
            return values
        floats: Floats = np.asarray(values, dtype)
        return 1 - floats if turned else floats

    return [read(model) for model in models]


def stacked(models: list[Predictions], caps: Caps) -> Predictions:
    """The models as one array, which is of codes if they all are hard labels."""
    if codes := as_codes(models):
        caps.check("cells", codes.codes.size, GROWN)
        return codes
    caps.check("cells", len(models) * models[0].size, GROWN)
    predictions = np.empty((len(models), *models[0].shape), _precision(models))
    for i, model in enumerate(models):
        predictions[i] = model
    return predictions


def _precision(models: list[Predictions]) -> np.dtype[Any]:
    """That of the most precise model. Hard labels are exact in any."""
    return np.result_type(np.float32, *{m.dtype for m in models if not isinstance(m, OneHot)})
