"""A classifier's values, whatever their scale, as probabilities."""

import math
from collections.abc import Sequence

import numpy as np

from qprune.engine.arrays import Ints, Predictions
from qprune.engine.library import Values
from qprune.engine.recipe.inputs import ROUNDING, Classes, from_scale, parse_decimal
from qprune.engine.tasks import Task
from qprune.errors import InputError, listing
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import sum_tolerance
from qprune.formats.report import Report
from qprune.formats.tables.table import Column

_OUTSIDE = 0.2
"""The share of values outside 0..1 above which they are another scale, and not a fault."""
_MOST_REPEATS = 30


def find_scales(
    models: list[Column], classes: Classes, options: Options, report: Report
) -> dict[str, Scale]:
    """The scale of each model."""
    given = {m.name: options.values_by_model.get(m.name, options.values) for m in models}
    scales = {m.name: given[m.name] or _guess(m, classes) for m in models}
    others = set(scales.values()) - {"labels"}
    for model in models:
        if given[model.name] or model.numbers is None:
            continue
        # A tree's zeros and ones, among other models' probabilities, are probabilities too.
        mixed = scales[model.name] == "labels" and "probabilities" in others
        if mixed and len(classes) == 2 and np.isin(model.numbers, (0, 1)).all():
            scales[model.name] = "probabilities"
    # A timid model's logits can stay inside 0..1, so a mixed upload is told of both readings.
    told: tuple[Scale, ...] = ("percentages", "logits", "labels")
    for scale in ("probabilities", *told) if others - {"probabilities"} else told:
        if names := [name for name in scales if scales[name] == scale and not given[name]]:
            whose = "The values" if len(names) == len(scales) else f"The values of {listing(names)}"
            report.note(f"{whose} were read as {scale}. Set `values` to change that.")
    return scales


def values_of(scales: dict[str, Scale]) -> Values:
    """What a library held, whose models have these scales."""
    kinds = set(scales.values())
    return "labels" if kinds == {"labels"} else "logits" if kinds == {"logits"} else "probabilities"


def _guess(model: Column, classes: Classes) -> Scale:
    numbers = model.numbers
    if model.width == 1 and not model.classes:
        if numbers is None or (model.is_text and np.isnan(numbers).any()):
            cells = set(model.cells[:1000].to_pylist())
            if any(
                parse_decimal(cell) is None and classes.find(cell) is not None for cell in cells
            ):
                return "labels"
        elif not model.has_fractions and (numbers == numbers.round()).all():
            known = [classes.find(name) is not None for name in model.distinct[0]]
            if len(classes) > 2 or np.array(known)[model.distinct[1]].mean() > 0.9:
                return "labels"
    numbers = model.finite()
    low, high = model.extremes
    if model.has_percent_signs or (low >= -ROUNDING and high <= 1 + ROUNDING):
        return "probabilities"
    if model.width > 1:
        sums = numbers.sum(1)
        if np.mean(np.abs(sums - 1) <= sum_tolerance(model.width)) > 0.5:
            return "probabilities"
        if np.mean(np.abs(sums / 100 - 1) <= sum_tolerance(model.width)) > 0.5:
            return "percentages"
        repeats = round(float(np.median(sums)))
        if low >= 0 and repeats > 1 and np.allclose(sums, repeats, sum_tolerance(model.width)):
            raise InputError(
                f"{model.place()}: each row sums to {repeats}, so these look like probabilities "
                f"that were summed over {repeats} repeats. Divide them by {repeats}. If they are "
                "logits, set the option `values` to 'logits'."
            )
        return "logits" if np.mean(numbers < 0) > 0.05 else "probabilities"
    if low >= 0 and high <= 100 and high > 2 and np.mean(numbers > 1) > _OUTSIDE:
        return "percentages"
    outside = np.mean((numbers < 0) | (numbers > 1))
    return "logits" if low < -0.5 and outside > _OUTSIDE else "probabilities"


def check_percentages(
    models: list[Column],
    scales: dict[str, Scale],
    predictions: Sequence[Predictions],
    labels: Ints,
    options: Options,
) -> None:
    """Refuse guessed percentages that are all small, and far below the positive class's share."""
    for model, own in zip(models, predictions, strict=True):
        given = options.values_by_model.get(model.name, options.values)
        if given or scales[model.name] != "percentages" or model.width > 1:
            continue
        numbers = model.finite()
        # A column that is named for the negative class has been turned round.
        is_positive = np.allclose(np.asarray(own)[model.covered], numbers / 100)
        share = labels.mean() if is_positive else 1 - labels.mean()
        if numbers.max() <= _MOST_REPEATS and numbers.mean() / 100 < share / 3:
            raise InputError(
                f"{model.place()} runs from {numbers.min():.3g} to {numbers.max():.3g}: too high "
                f"for probabilities, and too low for percentages of a class that {share:.0%} of "
                "the rows have. If they were summed over repeats, divide them by the number of "
                "repeats. Otherwise set the option `values` to 'percentages' or 'logits'."
            )


def to_probabilities(
    model: Column, scale: Scale, task: Task, order: Classes, classes: Classes, tolerance: float
) -> Predictions:
    """One model's values as a library holds them.

    `order` is that of unnamed class columns, and `tolerance` is how far from 1 a row may sum.
    """
    if scale == "labels" and model.width == 1:
        return task.from_decisions(model.class_positions(classes), len(classes))
    values = model.finite()
    if model.width not in (len(classes), math.prod(task.row_shape(len(classes)))):
        raise InputError(
            f"{model.place()} has {model.width} value{'s' * (model.width > 1)} per row, but there "
            f"are {len(classes)} classes: {listing(classes.names)}. Give one value for each class, "
            "or correct the labels, or list the classes in the option `classes`."
        )
    low, high = model.extremes
    if scale == "percentages" and model.has_percent_signs:  # They are divided already.
        scale = "probabilities"
    if scale != "probabilities" or values.ndim > 1 or low < 0 or high > 1:
        fix = (
            "Correct it, or set the option `values` if these are 'logits' or 'percentages'. "
            "If they were summed over repeats, divide them by the number of repeats."
        )
        values = from_scale(values, scale, model.place, fix, tolerance)
    if model.width == 1:
        if (own := classes.find(model.classes[0]) if model.classes else 1) is None:
            raise InputError(
                f"{model.place()} is for {listing(model.classes or ())}, but the classes are "
                f"{listing(classes.names)}. Use the same classes throughout."
            )
        return values if own else 1 - values
    columns = classes.columns(model.place(), model.classes or order.names)
    return task.from_probabilities(values if columns == sorted(columns) else values[:, columns])
