"""Guess whether a classifier's values are probabilities, percentages, logits or labels."""

from typing import get_args

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.recipe.inputs import ROUNDING, Classes, parse_decimal
from qprune.errors import InputError, listing
from qprune.formats.assembly.plan import Plan
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import sum_tolerance
from qprune.formats.report import Report
from qprune.formats.tables.table import Column

_OUTSIDE = 0.2
"""The share of values outside 0..1 above which they are another scale, and not a fault."""
_MOST_REPEATS = 30


def find_scales(
    models: list[Column], classes: Classes, options: Options, report: Report, usual: Scale | None
) -> dict[str, Scale]:
    """The scale of each model. A parent's `usual` logits or percentages are taken to go on."""
    scales = {m.name: options.scale_of(m.name) or _guess(m, classes) for m in models}
    guessed = {model.name: model for model in models if not options.scale_of(model.name)}
    # A tree's zeros and ones, among other models' probabilities, are probabilities too.
    has_probabilities = len(classes) == 2 and "probabilities" in (usual, *scales.values())
    for name, model in guessed.items():
        if scales[name] == "labels":
            numbers = model.numbers
            if has_probabilities and numbers is not None and np.isin(numbers, (0, 1)).all():
                scales[name] = "probabilities"
        elif usual in ("logits", "percentages") and scales[name] != usual:
            message = (
                f"{name!r} was read as {usual}, like the parent dataset's models, but looks like "
                f"{scales[name]}. If that is wrong, add the model again with the option `values`."
            )
            report.warn("misread", message, [name])
            scales[name] = usual
    # A timid model's logits can stay inside 0..1, so a mixed upload is told of both readings.
    is_mixed = not {"percentages", "logits"}.isdisjoint(scales.values())
    for scale in get_args(Scale):
        names = [name for name in guessed if scales[name] == scale]
        if names and (is_mixed or scale != "probabilities"):
            whose = "The values" if len(names) == len(scales) else f"The values of {listing(names)}"
            report.note(f"{whose} were read as {scale}. Set `values` to change that.")
    return scales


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


def check_percentages(models: list[Column], plan: Plan, labels: Ints) -> None:
    """Refuse guessed percentages that are all small, and far below their class's share."""
    for model in (m for m in models if plan.scales.get(m.name) == "percentages"):
        if model.width > 1 or len(plan.classes) > 2 or plan.options.scale_of(model.name):
            continue
        numbers, share = model.finite(), np.mean(labels == plan.is_for_positive(model))
        if numbers.max() <= _MOST_REPEATS and numbers.mean() / 100 < share / 3:
            raise InputError(
                f"{model.place()} runs from {numbers.min():.3g} to {numbers.max():.3g}: too high "
                f"for probabilities, and too low for percentages of a class that {share:.0%} of "
                "the rows have. If they were summed over repeats, divide them by the number of "
                "repeats. Otherwise set the option `values` to 'percentages' or 'logits'."
            )
