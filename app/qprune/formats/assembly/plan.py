"""How a dataset's models are read. An upload, an addition and new rows all apply a `Plan`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from qprune.engine.arrays import Floats, OneHot, Predictions, as_codes
from qprune.engine.library import Library, Values
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.inputs import Classes, from_scale
from qprune.engine.tasks import TASKS, TaskName
from qprune.errors import InputError, listing
from qprune.formats.layouts.class_columns import as_matrix, mark_class
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import sum_tolerance
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import PLAIN_LEVELS, read_header
from qprune.formats.tables.table import Column, LibraryPart

_MANY_CROSS = 0.1
_FEWEST_REVERSED = 10
_SCALE_ADVICE = (
    "Correct it, or set the option `values` if these are 'logits' or 'percentages'. "
    "If they were summed over repeats, divide them by the number of repeats."
)


@dataclass(frozen=True)
class Plan:
    """What the models' values mean. Applying it guesses nothing, so one row reads as many do."""

    task: TaskName
    options: Options
    """These give the class or the level of any value whose header does not."""
    classes: Classes = field(default_factory=lambda: Classes(()))
    levels: tuple[float, ...] = ()
    """Both are in the library's order."""
    scales: dict[str, Scale] = field(default_factory=dict)

    @classmethod
    def of(cls, target: Library | Recipe, models: Iterable[str], options: Options) -> Self:
        """The plan that a dataset's options hold for these models."""
        classes, levels = Classes(target.classes or ()), tuple(target.quantiles or ())
        scales = {m: options.scale_of(m) or "probabilities" for m in models if classes}
        return cls(target.task, options, classes, levels, scales)

    @cached_property
    def class_order(self) -> list[str]:
        """That of values which do not name their classes."""
        return self.options.classes or list(self.classes.names)

    def with_classes_of(self, models: list[Column]) -> Self:
        """The plan with the class of each model whose name alone suggests the negative one.

        Whether `rf_no` is for "no" depends on the columns beside it, which new rows may lack.
        """
        found = {
            model.name: self.classes.names[0 if model.classes else 1]
            for model in models
            if model.width == 1
            and (named := self._class_in(model.name))
            and self.classes.find(named[0]) == 0
            and model.classes in (None, named)
        }
        options = self.options.changed(class_by_model=found | self.options.class_by_model)
        return replace(self, options=options)

    def _class_in(self, name: str) -> tuple[str, ...] | None:
        return mark_class([Column("", name, np.zeros(1))], self.classes)[0].classes

    def is_for_positive(self, model: Column) -> bool:
        """Whether a model's single number is for the library's positive class."""
        name = self.options.class_by_model.get(model.name)
        if name is None or (model.classes and model.classes != self._class_in(model.name)):
            name = model.classes[0] if model.classes else self.options.positive_class
        if (position := 1 if name is None else self.classes.find(name)) is None:
            raise InputError(
                f"{model.place()} is for {name!r}, but the classes are "
                f"{listing(self.classes.names)}. Use the same classes throughout."
            )
        return position == 1

    def read(self, model: Column, report: Report, tolerance: float) -> Predictions:
        """One model's values as a library holds them. A row may sum to 1 within `tolerance`."""
        if self.levels:
            return self._quantiles(model, report)
        return self._probabilities(model, tolerance) if self.classes else to_quantities(model)

    def read_all(self, part: LibraryPart, report: Report, caps: Caps) -> Predictions:
        """The part's models as one array. A matrix that needs no change is not copied."""
        task, models, count = TASKS[self.task], part.models, len(self.classes)
        if task.sums_to_one and values_of(self.scales) == "labels":
            caps.check("cells", len(models) * part.rows, part.source)
            coded = {m: as_codes([self.read(m, report, sum_tolerance(count))]) for m in models}
            codes = [m.on_all_rows(own.codes[0], count) for m, own in coded.items() if own]
            if len(codes) == len(models):
                return OneHot(np.stack(codes), count)
        shape = (len(models), part.rows, *task.row_shape(count or len(self.levels)))
        caps.check("cells", math.prod(shape), part.source)
        single = all(not m.is_text and m.cells.dtype.str[1:] == "f4" for m in models)
        # It takes no memory until it is written.
        matrix = np.empty(shape, np.float32 if single else np.float64)
        unchanged: list[Floats] = []
        for i, model in enumerate(models):
            values = self.read(model, report, sum_tolerance(count))
            if len(unchanged) == i and values is model.numbers and model.covers is None:
                unchanged.append(values)
            else:
                matrix[i] = model.on_all_rows(np.asarray(values))
        view = as_matrix(unchanged) if len(unchanged) == len(matrix) else None
        if view is not None and view.T.flags.c_contiguous and view.dtype == matrix.dtype:
            return view.T
        for i, values in enumerate(unchanged):
            matrix[i] = values
        return matrix

    def _probabilities(self, model: Column, tolerance: float) -> Predictions:
        task, classes, scale = TASKS[self.task], self.classes, self.scales[model.name]
        if scale == "labels" and model.width == 1:
            return task.from_decisions(model.class_positions(classes), len(classes))
        values = model.finite()
        if model.width not in (len(classes), math.prod(task.row_shape(len(classes)))):
            raise InputError(
                f"{model.place()} has {model.width} value{'s' * (model.width > 1)} per row, but "
                f"there are {len(classes)} classes: {listing(classes.names)}. Give one value for "
                "each class, or correct the labels, or list the classes in the option `classes`."
            )
        low, high = model.extremes
        if scale == "percentages" and model.has_percent_signs:  # They are divided already.
            scale = "probabilities"
        if scale != "probabilities" or values.ndim > 1 or low < 0 or high > 1:
            values = from_scale(values, scale, model.place, _SCALE_ADVICE, tolerance)
        if model.width == 1:
            return values if self.is_for_positive(model) else 1 - values
        columns = classes.columns(model.place(), model.classes or self.class_order)
        return task.from_probabilities(values if columns == sorted(columns) else values[:, columns])

    def _quantiles(self, model: Column, report: Report) -> Floats:
        own = named_levels(model) or self.options.quantiles or list(self.levels)
        if model.width != len(own):
            raise InputError(
                f"{model.place()} has {model.width} values per row, but there are {len(own)} "
                "levels. Give one value for each level. If the column is not a model, list it in "
                "the option `ignore_columns`."
            )
        if odd := [f"{level:g}" for level in self.levels if own.count(level) != 1]:
            raise InputError(
                f"{model.place()} lacks or repeats the levels {listing(odd)}. Give each one once."
            )
        values = model.finite().reshape(len(model), -1)
        if own != list(self.levels):
            values = values[:, [own.index(level) for level in self.levels]]
        steps = np.diff(values)
        if (crossing := int((steps < 0).any(1).sum())) >= _FEWEST_REVERSED and steps.max() <= 0:
            raise InputError(
                f"{model.place()}: the values fall as the levels rise. Reverse the values, or list "
                "the levels in the same order as the values in the option `quantiles`."
            )
        message = (
            f"The quantiles of {model.name!r} cross on {crossing:,} of {len(values):,} rows. The "
            "ensemble's own quantiles are always sorted, but check that this model's values are in "
            "the order of their levels."
        )
        if crossing > _MANY_CROSS * len(values):
            report.warn("misread", message, [model.name])
        elif crossing:
            report.note(message)
        return values


def named_levels(model: Column) -> list[float]:
    """The level of each value of a row, with 0 for one such as `mean`. Empty if none is named."""
    read = [read_header(name, PLAIN_LEVELS) for name in model.classes or ()]
    return [own[1] if own else 0 for own in read] if any(read) else []


def to_quantities(column: Column) -> Floats:
    """One number a row, as a regression model gives."""
    column.check_single(" If they are quantiles, list their levels in the option `quantiles`.")
    return column.finite()


def values_of(scales: dict[str, Scale]) -> Values:
    """What a library held, whose models have these scales."""
    kinds = set(scales.values())
    return "labels" if kinds == {"labels"} else "logits" if kinds == {"logits"} else "probabilities"
