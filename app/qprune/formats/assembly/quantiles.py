"""A model's quantiles, in the rising order of their levels."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from qprune.engine.arrays import Floats
from qprune.errors import InputError, listing
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.forecasters import PLAIN_LEVELS, read_header
from qprune.formats.tables.table import Column

_MANY_CROSS = 0.1
_FEWEST_REVERSED = 10


def find_levels(models: list[Column], options: Options) -> list[float]:
    """The option `quantiles`, or else the levels that the models' columns name."""
    named = {level for model in models for level in _named_levels(model) or () if level}
    if not (levels := options.quantiles or sorted(named)):
        raise InputError(
            "The task is 'quantile', but the quantile levels are not given. List them in the "
            "option `quantiles`, in the order of each row's values, such as [0.1, 0.5, 0.9]."
        )
    return levels


def to_quantiles(
    model: Column, order: Sequence[float], levels: Sequence[float], report: Report
) -> Floats:
    """[rows, levels]. `order` gives the levels of values that do not name theirs."""
    own = _named_levels(model) or list(order)
    if model.width != len(own):
        raise InputError(
            f"{model.place()} has {model.width} values per row, but there are {len(own)} levels. "
            "Give one value for each level. If the column is not a model, list it in the option "
            "`ignore_columns`."
        )
    if odd := [f"{level:g}" for level in levels if own.count(level) != 1]:
        raise InputError(
            f"{model.place()} lacks or repeats the levels {listing(odd)}. Give each of them once."
        )
    values = model.finite().reshape(len(model), -1)
    if own != list(levels):
        values = values[:, [own.index(level) for level in levels]]
    if crossing := int((np.diff(values) < 0).any(1).sum()):
        tell = (
            partial(report.warn, "misread", models=[model.name])
            if crossing > _MANY_CROSS * len(values)
            else report.note
        )
        tell(
            f"The quantiles of {model.name!r} cross on {crossing:,} of {len(values):,} rows. The "
            "ensemble's own quantiles are always sorted, but check that this model's values are in "
            "the order of their levels."
        )
    return values


def refuse_reversed(model: Column, values: Floats) -> None:
    """Refuse quantiles that only ever fall as their levels rise."""
    steps = np.diff(values)
    if (steps <= 0).all() and (steps < 0).any(1).sum() >= _FEWEST_REVERSED:
        raise InputError(
            f"{model.place()}: the values fall as the levels rise. Reverse the values, or list the "
            "levels in the same order as the values in the option `quantiles`."
        )


def _named_levels(model: Column) -> list[float] | None:
    """The level of each value of a row, with 0 for one such as `mean`."""
    read = [read_header(name, PLAIN_LEVELS) for name in model.classes or ()]
    return [own[1] if own else 0 for own in read] if any(read) else None
