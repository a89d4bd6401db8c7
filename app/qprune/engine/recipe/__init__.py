"""A recipe: an ensemble's numbers, loaded, checked and saved. It needs only numpy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from qprune.engine.arrays import Bools, Floats, Predictions
from qprune.engine.recipe.cascade import models_run
from qprune.engine.recipe.checks import faults
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.recipe.ensemble import Ensemble
from qprune.engine.recipe.file import REMEDY, FilePath, decode, read_fields, to_json, unwritten
from qprune.engine.recipe.outputs import Requires as Requires
from qprune.engine.recipe.stages import CASCADE_FORMAT as CASCADE_FORMAT
from qprune.engine.recipe.stages import Stage
from qprune.engine.recipe.trees import Tree
from qprune.engine.tasks import TaskName
from qprune.errors import InputError, listing, unknown

LATEST_FORMAT = 6


@dataclass(frozen=True, kw_only=True)
class Member:
    """A model in an ensemble."""

    model: str
    weight: float
    """In a cascade it repeats `share`, and no formula reads it."""
    share: float | None = unwritten(None)
    """In a cascade: the share of rows that reach this model."""
    requires: tuple[str, ...] = unwritten(())
    """With stages or stand-ins: every model that this stacked one reads, directly or not."""
    cost: float | None = unwritten(None)
    """With `max_row_cost`: what it adds to a row's cost, with all that it `requires`."""


@dataclass(frozen=True, kw_only=True)
class ErrorCost:
    """What one decision costs. The classes are positions in the recipe's `classes`."""

    true: int
    predicted: int
    cost: float


@dataclass(frozen=True, kw_only=True)
class Recipe(Ensemble):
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
    error_costs: tuple[tuple[float, ...], ...] | tuple[ErrorCost, ...] | None = None
    """A matrix [true, predicted], or a list. An error that is not listed costs 1."""
    quantiles: tuple[float, ...] | None = None
    lower_bound: float | None = unwritten(None)
    """In regression: no prediction is below both this and the row's lowest member."""
    upper_bound: float | None = unwritten(None)
    """In regression: no prediction is above both this and the row's highest member."""
    stages: tuple[Stage, ...] | None = unwritten(None)
    """A cascade's table. Every row starts at the first stage, which has one model."""
    worst_cost: float | None = unwritten(None)
    """In a cascade, or with stand-ins: the most that a row's models can cost."""
    doubt_peak: float = unwritten(0.5)
    """The probability at which a binary cascade's doubt is greatest."""
    missing: Literal["refuse", "keep"] = unwritten("refuse")
    """Whether new rows may have gaps, unless a call says otherwise."""
    stand_ins: tuple[Member, ...] = unwritten(())
    """Each absent member is replaced by the next of these that is present and fits the limits."""
    max_row_size: int | None = unwritten(None)
    """No stand-in takes a row beyond this many models, inputs included."""
    max_row_cost: float | None = unwritten(None)
    """No stand-in takes the sum of `cost` over a row's models beyond this."""
    trim: float | None = unwritten(None)
    """Values are first clipped to this many median absolute deviations from the row's median."""
    correction: tuple[tuple[float, ...], ...] | None = unwritten(None)
    """[members × classes + 1, classes]: adds to the logits of each row that has every member."""
    source: dict[str, Any] | None = field(default=None, compare=False)
    """Where it came from, and how the members' predictions were read."""

    def __post_init__(self) -> None:
        """Raise `format`, so that a version that would ignore a field refuses it instead."""
        newest = self.max_row_size, self.max_row_cost, self.trim, self.correction, self.listed_costs
        of_stages = (stage.correction for stage in self.stages or ())
        has_newest = any(own is not None for own in (*newest, *of_stages))
        is_needed = {
            2: self.error_costs is not None,
            3: self.quantiles,
            5: self.is_bounded,
            6: has_newest or self.stand_ins or self.missing == "keep" or self.combiner == "median",
        }
        object.__setattr__(self, "format", max([self.format, *filter(is_needed.get, is_needed)]))

    @property
    def is_bounded(self) -> bool:
        """Whether it has a lower or an upper bound."""
        return self.lower_bound is not None or self.upper_bound is not None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, and nothing that was worked out from them."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @classmethod
    def load(
        cls, source: FilePath | Mapping[str, Any], rename: Mapping[str, str] | None = None
    ) -> Self:
        """Read a recipe from a JSON file or a mapping, or the best of a saved job or result.

        `rename` maps the names in the recipe to those that the models have now.
        """
        given = read_fields(source)
        # First, as a later format may have other fields.
        _check_format(decode(int, given.get("format", 1), "format"))
        recipe: Self = decode(cls, given, "")
        recipe.check_usable()
        return recipe.renamed(rename or {})

    def save(self, path: FilePath) -> None:
        """Write the recipe as JSON."""
        Path(path).write_text(to_json(self), encoding="utf-8")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same ensemble under new names. The map may name other models too, or not all."""
        models = [*(member.model for member in self.members), *self.requires]
        models += [own.model for own in self.stand_ins if own.model not in self.requires]
        counts = Counter(names.get(model, model) for model in models)
        if shared := sorted(name for name, count in counts.items() if count > 1):
            raise InputError(f"Two models would be named {listing(shared)}. Use different names.")
        return replace(self, **_renamed(self.__getstate__(), names))

    def with_missing(self, missing: str | None) -> Self:
        """The same ensemble with this default for `missing`, or with its own."""
        return replace(self, missing="keep" if self.keeps_gaps(missing) else "refuse")

    def ran(
        self,
        predictions: Mapping[str, Any],
        classes: Sequence[Any] = (),
        *,
        X: Any = None,
        requires: Requires | None = None,
        missing: str | None = None,
    ) -> list[list[str]]:
        """The models that each row uses. Takes what `predict` does."""
        ran = self.apply(predictions, classes, X, requires, missing).ran
        return [list(names) for names in models_run(self, ran)]

    def to_sklearn(
        self,
        fitted_models: Mapping[str, Any],
        requires: Requires | None = None,
        *,
        missing: str | None = None,
    ) -> Any:
        """A scikit-learn predictor from raw features, which keeps and runs only the members.

        A stacked model is a function as for `predict`, and `requires` lists its inputs.
        """
        from qprune.estimators.fitted import from_recipe  # Nothing else here needs scikit-learn.

        return from_recipe(self.with_missing(missing), fitted_models, requires)

    def check_format(self) -> None:
        """Refuse a recipe from a later version, whose numbers may mean something else."""
        _check_format(self.format)

    def check_usable(self) -> None:
        """Refuse a recipe that cannot be applied."""
        self.check_format()
        if self.combiner not in COMBINERS:
            raise unknown("The recipe", "combiner", self.combiner, COMBINERS)
        if fault := next(faults(self), None):
            raise InputError(f"The recipe is faulty: {fault}. {REMEDY}")

    def is_complete(self) -> bool:
        """Whether it has all the numbers that its combiner needs, and no other fault."""
        return self.combiner in COMBINERS and not any(faults(self))

    def cost_matrix(self) -> Floats:
        """`error_costs` as [true, predicted], whichever form it has."""
        if (listed := self.listed_costs) is None:
            return self.array("error_costs")
        matrix = 1 - np.eye(len(self.classes or ()))
        matrix[listed.true, listed.predicted] += listed.extra
        return matrix

    def members_run(self, predictions: Mapping[str, Predictions]) -> Bools:
        """[rows, lineup]: whose predictions each row uses. Takes what `combine` does."""
        return self.outcome(predictions).ran


def _renamed(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """The fields of a recipe or of a part of one, with the new names wherever they name models."""
    renamed = dict(values)
    for key, value in values.items():
        if key in ("model", "run") and isinstance(value, str):
            renamed[key] = names.get(value, value)
        elif key in ("requires", "after", "stacked") and isinstance(value, list | tuple):
            renamed[key] = type(value)(names.get(model, model) for model in value)
        elif key in ("models", "values_by_model", "class_by_model") and isinstance(value, dict):
            renamed[key] = {names.get(model, model): own for model, own in value.items()}
        elif key in ("source", "options") and isinstance(value, dict):
            renamed[key] = _renamed(value, names)
        elif key in ("members", "stand_ins", "stages", "rules") and isinstance(value, tuple):
            renamed[key] = tuple(replace(part, **_renamed(vars(part), names)) for part in value)
    return renamed


def _check_format(number: int) -> None:
    if number > LATEST_FORMAT:
        raise InputError(
            f"The recipe has format {number}, and this version of qprune reads up to "
            f"{LATEST_FORMAT}. Upgrade qprune."
        )
