"""Added predictions, read as the parent's were and put in one array with them."""

import math
from typing import Any

import numpy as np

from qprune.engine.arrays import Floats, OneHot, Predictions, as_codes
from qprune.engine.recipe.inputs import Classes
from qprune.engine.tasks import TASKS
from qprune.formats.assembly.library import to_quantities
from qprune.formats.assembly.quantiles import refuse_reversed, to_quantiles
from qprune.formats.assembly.scales import to_probabilities
from qprune.formats.growth.parent import GROWN, ParentDataset
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import sum_tolerance
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column


def read_added(
    base: ParentDataset,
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


def lengthened(
    before: list[Predictions], added: list[Predictions], kept_rows: int, caps: Caps
) -> Predictions:
    """Each model's old rows and then its new ones, as `stacked` would hold them."""
    if (new := as_codes(added)) and (old := as_codes(before)):
        caps.check("cells", len(added) * kept_rows, GROWN)
        return OneHot(np.concatenate([old.codes, new.codes], axis=1), old.classes)
    old_rows, *row_shape = before[0].shape
    caps.check("cells", len(added) * kept_rows * math.prod(row_shape), GROWN)
    shape = (len(added), old_rows + len(added[0]), *row_shape)
    predictions = np.empty(shape, _precision([*before, *added]))
    for i, (first, last) in enumerate(zip(before, added, strict=True)):
        predictions[i, :old_rows], predictions[i, old_rows:] = first, last
    return predictions


def _precision(models: list[Predictions]) -> np.dtype[Any]:
    """That of the most precise model. Hard labels are exact in any."""
    return np.result_type(np.float32, *{m.dtype for m in models if not isinstance(m, OneHot)})
