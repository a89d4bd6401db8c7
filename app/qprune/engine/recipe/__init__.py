"""A recipe: an ensemble as JSON, and how to apply it. It needs only numpy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from qprune.engine.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    OneHot,
    Predictions,
    on_rows,
    row_blocks,
)
from qprune.engine.recipe.bounds import BOUNDS_FORMAT, within_bounds
from qprune.engine.recipe.cascade import CASCADE_FORMAT as CASCADE_FORMAT
from qprune.engine.recipe.cascade import Outcome, Stage, follow, models_run
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.recipe.file import REMEDY, FilePath, decode, read_fields, to_json, unwritten
from qprune.engine.recipe.inputs import check_mapping, member_column, member_columns
from qprune.engine.recipe.outputs import Outputs
from qprune.engine.recipe.stage_checks import first_fault
from qprune.engine.recipe.trees import Tree
from qprune.engine.tasks import TASKS, TaskName
from qprune.errors import InputError, listing, unknown

ERROR_COSTS_FORMAT = 2
"""Of a recipe with `error_costs`, so that a version that would ignore them refuses it instead."""
QUANTILES_FORMAT = 3
"""Of a recipe with `quantiles`, so that a version without that task asks for an upgrade."""
LATEST_FORMAT = BOUNDS_FORMAT

Requires: TypeAlias = Mapping[str, Sequence[str]]
"""Each stacked model's own inputs, as in the option of an upload."""


@dataclass(frozen=True, kw_only=True)
class Member:
    """A model in an ensemble."""

    model: str
    weight: float
    """In a cascade it repeats `share`, and no formula reads it."""
    share: float | None = unwritten(None)
    """In a cascade: the share of rows that reach this model."""
    requires: tuple[str, ...] = unwritten(())
    """In a cascade: every model that this stacked one reads, directly or not, members included."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every number needed to turn the members' predictions into the ensemble's."""

    format: int = 1
    task: TaskName
    classes: tuple[str, ...] | None
    combiner: str
    members: tuple[Member, ...]
    size: int
    cost: float
    requires: tuple[str, ...] = ()
    threshold: float | None = None
    intercepts: tuple[float, ...] | None = None
    clip: float | None = None
    centre: float | None = None
    reach: float | None = None
    coefficients: tuple[tuple[tuple[float, ...], ...], ...] | None = None
    trees: tuple[Tree, ...] | None = None
    error_costs: tuple[tuple[float, ...], ...] | None = None
    quantiles: tuple[float, ...] | None = None
    lower_bound: float | None = unwritten(None)
    """In regression: no prediction is below both this and the row's lowest member."""
    upper_bound: float | None = unwritten(None)
    """In regression: no prediction is above both this and the row's highest member."""
    stages: tuple[Stage, ...] | None = unwritten(None)
    """A cascade's table. Every row starts at the first stage, which has one model."""
    worst_cost: float | None = unwritten(None)
    """The cost of a cascade's longest way. Its `cost` is the mean cost of a row."""
    doubt_peak: float = unwritten(0.5)
    """The probability at which a binary cascade's doubt is greatest."""
    source: dict[str, Any] | None = field(default=None, compare=False)
    """Where it came from. No formula reads it."""

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one model's prediction for one row."""
        return TASKS[self.task].row_shape(len(self.classes or self.quantiles or ()))

    @property
    def is_bounded(self) -> bool:
        """Whether it has a lower or an upper bound."""
        return self.lower_bound is not None or self.upper_bound is not None

    @classmethod
    def load(
        cls, source: FilePath | Mapping[str, Any], rename: Mapping[str, str] | None = None
    ) -> Self:
        """Read a recipe from a JSON file or a mapping, or the best of a saved job or result.

        `rename` maps the names in the recipe to those that the models have now.
        """
        fields = read_fields(source)
        # First, as a later format may have other fields.
        _check_format(decode(int, fields.get("format", 1), "format"))
        recipe: Self = decode(cls, fields, "")
        recipe.check_usable()
        return recipe.renamed(rename or {})

    def save(self, path: FilePath) -> None:
        """Write the recipe as JSON."""
        Path(path).write_text(to_json(self), encoding="utf-8")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same ensemble under new names. The map may name other models too, or not all."""

        def now(models: Sequence[str]) -> tuple[str, ...]:
            return tuple(names.get(model, model) for model in models)

        members = tuple(
            replace(m, model=names.get(m.model, m.model), requires=now(m.requires))
            for m in self.members
        )
        requires = now(self.requires)
        stages = self.stages and tuple(stage.renamed(names) for stage in self.stages)
        new = [*(member.model for member in members), *requires]
        if shared := sorted(name for name, count in Counter(new).items() if count > 1):
            raise InputError(f"Two models would be named {listing(shared)}. Use different names.")
        source = _renamed(self.source, names)
        return replace(self, members=members, requires=requires, stages=stages, source=source)

    def predict(
        self,
        predictions: Mapping[str, Any],
        classes: Sequence[Any] = (),
        *,
        X: Any = None,
        requires: Requires | None = None,
    ) -> Array:
        """Class names or numbers, from each member's probabilities, labels or numbers.

        `classes` is the order of the members' columns, if that is not the recipe's. Quantiles are
        [rows, levels], in the order of `quantiles`.

        A model may be given as a function, which is called on the rows of `X` that need it. If
        `requires` lists its inputs, it also gets a mapping with their outputs on those rows.
        """
        return self.decide(self._apply(predictions, classes, X, requires).combined)

    def predict_proba(
        self,
        predictions: Mapping[str, Any],
        classes: Sequence[Any] = (),
        *,
        X: Any = None,
        requires: Requires | None = None,
    ) -> Floats:
        """[rows, classes] in the order of the recipe's `classes`. Takes what `predict` does."""
        if self.classes is None:
            raise InputError(f"A {self.task} ensemble has no probabilities. Use `predict`.")
        return self.probabilities(self._apply(predictions, classes, X, requires).combined)

    def ran(
        self,
        predictions: Mapping[str, Any],
        classes: Sequence[Any] = (),
        *,
        X: Any = None,
        requires: Requires | None = None,
    ) -> list[list[str]]:
        """The models that each row needs. Takes what `predict` does."""
        ran = self._apply(predictions, classes, X, requires).ran
        return [list(names) for names in models_run(self, ran)]

    def to_sklearn(self, fitted_models: Mapping[str, Any], requires: Requires | None = None) -> Any:
        """A scikit-learn predictor from raw features, which keeps and runs only the members.

        A stacked model is a function as for `predict`, and `requires` lists its inputs.
        """
        # By name, as everything else in a recipe needs only numpy.
        return import_module("qprune.estimators.fitted").from_recipe(self, fitted_models, requires)

    def _apply(
        self, predictions: Any, order: Sequence[Any], X: Any, requires: Requires | None
    ) -> Outcome:
        members = [member.model for member in self.members]
        check_mapping(predictions, members)
        outputs = Outputs(predictions, X, requires)
        if self.stages is None:
            values = {model: outputs.whole(model) for model in members if model in outputs.given}
            columns = member_columns(values, members, self.classes, order, self.quantiles)
            return Outcome(self.combine(columns), self.members_run(columns))
        self.check_format()
        count = outputs.count(self.stages[0].after[0])

        def read(model: str, rows: Ints) -> Predictions:
            given = outputs.on(model, rows, count)
            return member_column(repr(model), given, self.classes, order, rows)

        return follow(self, count, read)

    def check_format(self) -> None:
        """Refuse a recipe from a later version, whose numbers may mean something else."""
        _check_format(self.format)

    def check_usable(self) -> None:
        """Refuse a recipe that cannot be applied."""
        self.check_format()
        if self.combiner not in COMBINERS:
            raise unknown("The recipe", "combiner", self.combiner, COMBINERS)
        count = len(self.classes or ())
        if not TASKS[self.task].allows(count):
            raise InputError(f"A {self.task} recipe cannot have {count} classes. {REMEDY}")
        self._check_levels()
        if fault := first_fault(self):
            raise InputError(f"The recipe {fault}. {REMEDY}")
        if not self.is_complete():
            raise InputError(
                f"The recipe lacks members or numbers that {self.combiner!r} needs, or has too "
                f"many. {REMEDY}"
            )

    def _check_levels(self) -> None:
        task, levels = TASKS[self.task], list(self.quantiles or ())
        if task.has_levels != bool(levels):
            raise InputError(
                f"A {self.task} recipe cannot have {len(levels)} `quantiles`. {REMEDY}"
            )
        if (np.diff([0, *levels, 1]) <= 0).any():
            raise InputError(
                f"The recipe's `quantiles` are {levels}, but must increase within (0, 1). {REMEDY}"
            )
        if levels and (misfit := COMBINERS[self.combiner].misfit(task)):
            raise InputError(f"The recipe's combiner {self.combiner!r} {misfit}. {REMEDY}")

    def is_complete(self) -> bool:
        """Whether it has the numbers that its combiner needs, as a trial on a few rows shows."""
        if first_fault(self) or (self.is_bounded and self.task != "regression"):
            return False
        uniform = np.full((3, *self.row_shape), 1 / len(self.classes or (0, 1)))
        try:
            with np.errstate(all="ignore"):
                combined = self.combine({member.model: uniform for member in self.members})
                square = (len(self.classes or ()),) * 2
                if self.error_costs is not None and np.shape(self.error_costs) != square:
                    return False
            return combined.shape == uniform.shape and bool(np.isfinite(combined).all())
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            return False

    def combine(self, predictions: Mapping[str, Predictions]) -> Floats:
        """Combine the members' predictions, each shaped like one model's in a `Library`."""
        self.check_format()
        if missing := [m.model for m in self.members if m.model not in predictions]:
            raise InputError(
                f"The ensemble needs predictions from {listing(missing)}. Add them under that name."
            )
        columns = [predictions[m.model] for m in self.members]
        if not any(isinstance(column, OneHot) for column in columns):
            return self._by_formula(columns)
        combined = np.empty(columns[0].shape)
        for rows in row_blocks(combined.shape):
            combined[rows] = self._by_formula([on_rows(column, rows) for column in columns])
        return combined

    def members_run(self, predictions: Mapping[str, Predictions]) -> Bools:
        """[rows, members]: whose predictions each row needs. Takes what `combine` does."""
        count = len(predictions[self.members[0].model])
        if self.stages is None:
            return np.ones((count, len(self.members)), bool)
        return follow(self, count, lambda model, rows: on_rows(predictions[model], rows)).ran

    def _by_formula(self, columns: list[Predictions]) -> Floats:
        combiner, coded = COMBINERS[self.combiner], [c for c in columns if isinstance(c, OneHot)]
        if combiner.of_codes and len(coded) == len(columns):
            return combiner.of_codes(self, coded)
        combined = combiner.formula(self, (np.asarray(column, np.float64) for column in columns))
        return within_bounds(self, combined, columns)

    def probabilities(self, combined: Floats) -> Floats:
        """[rows, classes], from what `combine` returned."""
        return TASKS[self.task].probabilities(combined)

    def is_positive(self, combined: Floats) -> Bools:
        """The rows that a binary ensemble gives to the positive class."""
        return self.decisions(combined).astype(bool)

    def decisions(self, combined: Floats) -> Array:
        """Positions in `classes`, or numbers, from what `combine` returned."""
        if self.error_costs is None:
            return TASKS[self.task].decide(combined, self.threshold)
        return np.asarray((self.probabilities(combined) @ np.array(self.error_costs)).argmin(1))

    def decide(self, combined: Floats) -> Array:
        """Class names or numbers, from what `combine` returned."""
        decisions = self.decisions(combined)
        return decisions if self.classes is None else np.array(self.classes)[decisions]


def _renamed(source: dict[str, Any] | None, names: Mapping[str, str]) -> dict[str, Any] | None:
    """A `source` with the new names wherever it has a value for each model."""
    if source is None:
        return None
    renamed = dict(source)
    for key, value in source.items():
        if key in ("models", "values_by_model") and isinstance(value, dict):
            renamed[key] = {names.get(model, model): own for model, own in value.items()}
        elif key == "stacked" and isinstance(value, list):
            renamed[key] = [names.get(model, model) for model in value]
        elif key == "options" and isinstance(value, dict):
            renamed[key] = _renamed(value, names)
    return renamed


def _check_format(number: int) -> None:
    if number > LATEST_FORMAT:
        raise InputError(
            f"The recipe has format {number}, and this version of qprune reads up to "
            f"{LATEST_FORMAT}. Upgrade qprune."
        )
