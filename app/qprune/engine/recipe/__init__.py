"""A recipe: an ensemble as JSON, and how to apply it. It needs only numpy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats
from qprune.engine.library import Task
from qprune.engine.recipe.file import REMEDY, FilePath, decode, read_fields, write_fields
from qprune.engine.recipe.inputs import member_columns
from qprune.engine.recipe.trees import Tree, evaluate
from qprune.errors import InputError, listing, unknown

RECIPE_FORMAT = 1
COMBINERS = ("log_linear", "convex", "mean", "weighted_mean", "vote", "logistic", "model_tree")

TIE_BREAK = 2.0**-20
"""The part of a ballot that follows a model's probabilities: enough to settle a tied vote only."""

TREE_FLOOR = 1e-3
"""The least probability from a model tree, whose linear leaves can leave [0, 1]."""


@dataclass(frozen=True, kw_only=True)
class Member:
    """A model in an ensemble."""

    model: str
    weight: float


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every number needed to turn the members' predictions into the ensemble's."""

    format: int = RECIPE_FORMAT
    task: Task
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

    @classmethod
    def load(
        cls, source: FilePath | Mapping[str, Any], rename: Mapping[str, str] | None = None
    ) -> Self:
        """Read a recipe from a JSON file or a mapping, or the best of a saved job or result.

        `rename` maps the names in the recipe to those that the models have now.
        """
        fields = read_fields(source)
        # First, as a later format may have other fields.
        _check_format(decode(int, fields.get("format", RECIPE_FORMAT), "format"))
        recipe: Self = decode(cls, fields, "")
        recipe._check_usable()
        return recipe.renamed(rename or {})

    def save(self, path: FilePath) -> None:
        """Write the recipe as JSON."""
        write_fields(self, path)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same ensemble under new names. The map may name other models too, or not all."""
        members = tuple(replace(m, model=names.get(m.model, m.model)) for m in self.members)
        requires = tuple(names.get(model, model) for model in self.requires)
        new = [*(member.model for member in members), *requires]
        if shared := sorted({name for name in new if new.count(name) > 1}):
            raise InputError(f"Two models would be named {listing(shared)}. Name them apart.")
        return replace(self, members=members, requires=requires)

    def predict(self, predictions: Mapping[str, Any], classes: Sequence[Any] = ()) -> Array:
        """Class names or numbers, from each member's probabilities, labels or numbers.

        `classes` is the order of the members' columns, if that is not the recipe's.
        """
        return self.decide(self._apply(predictions, classes))

    def predict_proba(self, predictions: Mapping[str, Any], classes: Sequence[Any] = ()) -> Floats:
        """[rows, classes] in the order of the recipe's `classes`. Takes what `predict` does."""
        if self.classes is None:
            raise InputError("A regression ensemble has no probabilities. Use `predict`.")
        return self.probabilities(self._apply(predictions, classes))

    def _apply(self, predictions: Mapping[str, Any], order: Sequence[Any]) -> Floats:
        members = [member.model for member in self.members]
        return self.combine(member_columns(predictions, members, self.classes, order))

    def check_format(self) -> None:
        """Refuse a recipe from a later version, whose numbers may mean something else."""
        _check_format(self.format)

    def _check_usable(self) -> None:
        if self.combiner not in COMBINERS:
            raise unknown("The recipe", "combiner", self.combiner, COMBINERS)
        count = len(self.classes or ())
        fits = {"regression": self.classes is None, "binary": count == 2, "multiclass": count > 2}
        if not fits[self.task]:
            raise InputError(f"The recipe is {self.task} but has {count} classes. {REMEDY}")
        if not self.is_complete():
            raise InputError(
                f"The recipe lacks members or numbers that {self.combiner!r} needs, or has too "
                f"many. {REMEDY}"
            )

    def is_complete(self) -> bool:
        """Whether it has the numbers that its combiner needs, as a trial on a few rows shows."""
        classes = len(self.classes or ())
        even = np.full((3, classes), 1 / classes) if classes > 2 else np.full(3, 0.5)
        try:
            with np.errstate(all="ignore"):
                combined = self.combine({member.model: even for member in self.members})
            return combined.shape == even.shape and bool(np.isfinite(combined).all())
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            return False

    def combine(self, predictions: Mapping[str, Floats]) -> Floats:
        """Combine the members' predictions, each shaped like one model's in a `Library`."""
        self.check_format()
        if missing := [m.model for m in self.members if m.model not in predictions]:
            raise InputError(
                f"The ensemble needs predictions from {listing(missing)}. Add them under that name."
            )
        columns: Iterable[Floats]
        columns = (np.asarray(predictions[m.model], np.float64) for m in self.members)
        if self.combiner == "logistic":
            return self._linear(columns)
        if self.combiner == "model_tree":
            return self._model_trees(columns)
        if self.combiner == "log_linear":
            return self._linear(self._additive(columns))
        if self.combiner == "vote":
            columns = (_ballot(column) for column in columns)
        return self._average(columns)

    def _additive(self, columns: Iterable[Floats]) -> Iterable[Floats]:
        if self.clip is None:
            assert self.centre is not None
            assert self.reach is not None
            values = np.array(list(columns))
            typical = middle(values, self.centre)
            return list(values.clip(typical - self.reach, typical + self.reach))
        if self.task == "binary":
            return (np.log(p.clip(self.clip) / (1 - p).clip(self.clip)) for p in columns)
        return (np.log(p.clip(self.clip)) for p in columns)

    def _linear(self, columns: Iterable[Floats]) -> Floats:
        if self.coefficients is None:
            terms = (m.weight * p for m, p in zip(self.members, columns, strict=True))
        else:
            terms = (p @ np.array(c) for c, p in zip(self.coefficients, columns, strict=True))
        total: Floats = sum(terms, np.array(self.intercepts))
        if self.task == "regression":
            return total
        if self.task == "binary":
            return np.asarray(1 / (1 + np.exp(-total.clip(-700))))
        odds = np.exp(total - total.max(1, keepdims=True))
        return np.asarray(odds / odds.sum(1, keepdims=True))

    def _model_trees(self, columns: Iterable[Floats]) -> Floats:
        x = np.column_stack(list(columns))
        values = np.column_stack([evaluate(tree, x) for tree in self.trees or ()])
        if self.task == "regression":
            return values[:, 0]
        if self.task == "binary":
            return values[:, 0].clip(TREE_FLOOR, 1 - TREE_FLOOR)
        values = values.clip(TREE_FLOOR)
        return np.asarray(values / values.sum(1, keepdims=True))

    def _average(self, columns: Iterable[Floats]) -> Floats:
        # Equal weights become exactly 1, so that rounding cannot break a tie.
        largest = max(member.weight for member in self.members)
        weights = [member.weight / largest for member in self.members]
        total = np.asarray(sum(w * column for w, column in zip(weights, columns, strict=True)))
        mean: Floats = total / (total.sum(1, keepdims=True) if total.ndim == 2 else sum(weights))
        return mean

    def probabilities(self, combined: Floats) -> Floats:
        """[rows, classes], from what `combine` returned."""
        return np.column_stack([1 - combined, combined]) if self.task == "binary" else combined

    def is_positive(self, combined: Floats) -> Bools:
        """The rows that a binary ensemble gives to the positive class."""
        return combined > (0.5 if self.threshold is None else self.threshold)

    def decide(self, combined: Floats) -> Array:
        """Class names or numbers, from what `combine` returned."""
        if self.classes is None:
            return combined
        if self.task == "binary":
            return np.array(self.classes)[self.is_positive(combined).astype(np.intp)]
        names: Array = np.array(self.classes)[combined.argmax(1)]
        return names


def _check_format(number: int) -> None:
    if number > RECIPE_FORMAT:
        raise InputError(
            f"The recipe has format {number}, and this version of qprune reads up to "
            f"{RECIPE_FORMAT}. Upgrade qprune."
        )


def _ballot(p: Floats) -> Floats:
    choice = p > 0.5 if p.ndim == 1 else np.arange(p.shape[1]) == p.argmax(1)[:, None]
    return (1 - TIE_BREAK) * choice + TIE_BREAK * p


def middle(values: Floats, centre: float) -> Floats:
    """The members' median on each row. With an even number of them, `centre` counts as one more."""
    rows = list(values.astype(np.float64))
    if len(rows) % 2 == 0:
        rows.append(np.full(values.shape[1], centre))
    if len(rows) > 7:
        return np.asarray(np.sort(rows, axis=0)[len(rows) // 2])
    for _ in range(len(rows) // 2 + 1):  # bubbling the largest out is quicker than many tiny sorts
        largest = rows.pop()
        for i, row in enumerate(rows):
            rows[i], largest = np.minimum(row, largest), np.maximum(row, largest)
    return np.asarray(largest)
