"""How a dataset's models are read. An upload, an addition and new rows all apply a `Plan`."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from qprune.engine.arrays import Floats, OneHot, Predictions, as_codes
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.inputs import Classes
from qprune.engine.tasks import TASKS, TaskName
from qprune.errors import InputError
from qprune.formats.assembly.quantiles import refuse_reversed, to_quantiles
from qprune.formats.assembly.scales import to_probabilities, values_of
from qprune.formats.layouts.class_columns import as_matrix, mark_class
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import sum_tolerance
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart
from qprune.formats.tables.vocabulary import is_label_header


@dataclass(frozen=True)
class Plan:
    """What the models' values mean. Applying it guesses nothing, so one row reads as many do."""

    task: TaskName
    classes: Classes = field(default_factory=lambda: Classes(()))
    """In the library's order."""
    class_order: Classes = field(default_factory=lambda: Classes(()))
    """That of values which do not name their classes."""
    positive_class: str | None = None
    """The class of a model's single number, if its header names none."""
    scales: dict[str, Scale] = field(default_factory=dict)
    class_by_model: dict[str, str] = field(default_factory=dict)
    """Overrides `positive_class`, and the class in a model's name."""
    level_order: tuple[float, ...] = ()
    """That of values which do not name their levels."""
    levels: tuple[float, ...] = ()

    @classmethod
    def of(cls, target: Library | Recipe, models: Iterable[str], options: Options) -> Self:
        """The plan that a dataset's options hold for these models. The inverse of `as_options`."""
        classes, levels = target.classes or (), tuple(target.quantiles or ())
        usual = options.values or "probabilities"
        return cls(
            target.task,
            Classes(classes),
            Classes(options.classes or classes),
            options.positive_class,
            {model: options.values_by_model.get(model, usual) for model in models if classes},
            options.class_by_model,
            tuple(options.quantiles or levels),
            levels,
        )

    def as_options(self) -> dict[str, Any]:
        """The options in which the plan is stored."""
        if self.levels:
            return {"task": self.task, "quantiles": list(self.level_order)}
        if not self.scales:
            return {"task": self.task}
        classes = {"classes": list(self.class_order.names), "positive_class": self.positive_class}
        by_model = {"class_by_model": self.class_by_model, **scale_options(self.scales)}
        return {"task": self.task, **classes, **by_model}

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
        return replace(self, class_by_model=found | self.class_by_model)

    def _class_in(self, name: str) -> tuple[str, ...] | None:
        return mark_class([Column("", name, np.zeros(1))], self.classes)[0].classes

    @property
    def is_turned(self) -> bool:
        """Whether a model's single number is for the library's negative class."""
        return self.positive_class is not None and self.classes.find(self.positive_class) == 0

    def read(self, model: Column, report: Report, tolerance: float) -> Predictions:
        """One model's values as a library holds them. A row may sum to 1 within `tolerance`."""
        task = TASKS[self.task]
        if task.has_levels:
            return to_quantiles(model, self.level_order, self.levels, report)
        if not task.has_classes:
            return to_quantities(model)
        own = self.class_by_model.get(model.name) if model.width == 1 else None
        if own is not None and model.classes in (None, self._class_in(model.name)):
            model = replace(model, classes=(own,))
        elif self.is_turned and model.width == 1 and not model.classes:
            model = replace(model, classes=self.classes.names[:1])
        scale = self.scales[model.name]
        return to_probabilities(model, scale, task, self.class_order, self.classes, tolerance)

    def read_all(self, part: LibraryPart, report: Report, caps: Caps) -> Predictions:
        """The part's models as one array. A matrix that needs no change is not copied."""
        task, models, tolerance = TASKS[self.task], part.models, sum_tolerance(len(self.classes))
        if task.sums_to_one and values_of(self.scales) == "labels":
            caps.check("cells", len(models) * part.rows, part.source)
            coded = [as_codes([self.read(model, report, tolerance)]) for model in models]
            gap = len(self.classes)
            codes = [
                m.on_all_rows(c.codes[0], gap) for m, c in zip(models, coded, strict=True) if c
            ]
            if len(codes) == len(models):
                return OneHot(np.stack(codes), gap)
        row_shape = (len(self.levels),) if self.levels else task.row_shape(len(self.classes))
        shape = (len(models), part.rows, *row_shape)
        caps.check("cells", int(np.prod(shape)), part.source)
        single = all(not m.is_text and m.cells.dtype.str[1:] == "f4" for m in models)
        # It takes no memory until it is written.
        matrix = np.empty(shape, np.float32 if single else np.float64)
        unchanged: list[Floats] = []
        for i, model in enumerate(models):
            values = self.read(model, report, tolerance)
            if len(unchanged) == i and values is model.numbers and model.covers is None:
                unchanged.append(values)
            else:
                matrix[i] = model.on_all_rows(np.asarray(values))
            if self.levels:
                refuse_reversed(model, np.asarray(values, matrix.dtype))
        view = as_matrix(unchanged) if len(unchanged) == len(matrix) else None
        if view is not None and view.T.flags.c_contiguous and view.dtype == matrix.dtype:
            return view.T
        for i, values in enumerate(unchanged):
            matrix[i] = values
        return matrix


def to_quantities(model: Column) -> Floats:
    """One regression model's values."""
    if model.width > 1:
        raise InputError(
            f"{model.place()} has {model.width} values per row, but the task is regression. Give "
            "each row one number. If the values are quantiles, list their levels in the option "
            "`quantiles`."
        )
    return model.finite()


def scale_options(scales: dict[str, Scale]) -> dict[str, Any]:
    """The usual scale and its exceptions, so that the options do not grow with the library."""
    usual = Counter(scales.values()).most_common(1)[0][0]
    return {"values": usual, "values_by_model": {m: s for m, s in scales.items() if s != usual}}


def options_to_store(
    given: Options, planned: dict[str, Any], part: LibraryPart, gone: Collection[str]
) -> Options:
    """The caller's options with a plan and the part's roles filled in, less the models `gone`."""
    known = dict(given) | planned
    filled: dict[str, Any] = {
        option: {model: own for model, own in known[option].items() if model not in gone}
        for option in ("costs", "metadata", "values_by_model", "class_by_model")
    }
    filled["requires"] = {
        stack: inputs
        for stack, inputs in given.requires.items()
        if not any(model in gone for model in (stack, *inputs))
    }
    if "id" in part.roles and part.roles["id"].name:
        filled["id_column"] = given.id_column or part.roles["id"].name
    label = part.roles.get("label")
    # Among the models and under no usual header, it was told by its values.
    is_inline = label is not None and all(model.source == label.source for model in part.models)
    if label is not None and is_inline and label.name and not is_label_header(label.name):
        filled["label_column"] = given.label_column or label.name
    if len(part.scores_of) == 1:
        (filled["score_of"],) = part.scores_of
    return given.model_copy(update=planned | filled)
