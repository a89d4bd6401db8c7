"""A library: every model's predictions for the same rows, with those rows' labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints, OneHot, Predictions, by_model
from qprune.engine.tasks import TaskName

Values: TypeAlias = Literal["probabilities", "logits", "labels"]


@dataclass(frozen=True, eq=False)
class Library:
    """Arrays that `qprune.formats` has checked: finite but for gaps, aligned and C-contiguous."""

    task: TaskName
    models: tuple[str, ...]
    classes: tuple[str, ...]
    """Empty for numbers. For a binary task, the negative class and then the positive one."""
    predictions: Predictions
    """float32 or float64, as precise as the upload was, and possibly a read-only memory map.

    Binary: [models, rows], the probability of `classes[1]`. Multiclass: [models, rows, classes],
    where a row sums to about 1. Regression: [models, rows]. Quantile: [models, rows, levels], where
    a row may cross. Hard labels are 0s and 1s, which a multiclass library of nothing else holds as
    a `OneHot`. A gap is NaN in the whole of a model's row, or the code one past the last class.
    """
    labels: Array
    """[rows]: int64 positions in `classes`, or float64 targets."""
    values: Values | None = None
    """What the upload held before it became probabilities; None for a task without classes."""
    weights: Floats | None = None
    """[rows] float64, none negative."""
    groups: Ints | None = None
    """[rows] int64 codes from 0. Rows of one group stay in one fold."""
    times: Ints | None = None
    """[rows] int64 ranks from 0, equal for equal times."""
    costs: Mapping[str, float] = field(default_factory=dict)
    """What running each model costs. A model that is not listed costs 1."""
    requires: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The inputs of each stacked model."""
    withheld: frozenset[str] = frozenset()
    """Models that are no candidates unless a spec names them."""
    benched: frozenset[str] = frozenset()
    """Withheld models that wait for new rows, even if a spec's `candidates` name them."""
    quantiles: tuple[float, ...] = ()
    """The levels of a quantile task, rising and strictly between 0 and 1."""
    known_at: Ints | None = None
    """[rows] int64, on the scale of `times`. A forecast made at time t knows a row's label only if
    `known_at` <= t."""
    group_names: tuple[str, ...] = ()
    """By the codes in `groups`. Empty if the names were not kept."""
    sent_whole: bool = False
    """True if it was sent without gaps, and has them only where values are distrusted."""

    @property
    def rows(self) -> int:
        return len(self.labels)

    @cached_property
    def present(self) -> Bools | None:
        """[models, rows]: where a model has a prediction. None if there are no gaps."""
        held = self.predictions
        if isinstance(held, OneHot):
            return held.codes != held.classes if held.has_gaps else None
        first = held[..., 0] if held.ndim > 2 else held
        return ~np.isnan(first) if np.isnan(first.max(initial=0)) else None

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one model's prediction for one row."""
        return tuple(self.predictions.shape[2:])

    @property
    def columns(self) -> dict[str, Predictions]:
        """Each model's predictions by its name, as `Recipe.combine` takes them."""
        return dict(zip(self.models, by_model(self.predictions), strict=True))

    @property
    def row_weights(self) -> Floats:
        """The weights, or ones."""
        return np.ones(self.rows) if self.weights is None else self.weights

    @property
    def relative_weights(self) -> Floats:
        """The weights without their unit: the rows that have any weigh 1 on average."""
        weights = self.row_weights / self.row_weights.max()
        return np.asarray(weights * (np.count_nonzero(weights) / weights.sum()))

    def take(self, rows: Ints) -> Self:
        """The same models on some of the rows."""
        return replace(
            self,
            predictions=self.predictions.take(rows, axis=1),
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            known_at=None if self.known_at is None else self.known_at[rows],
        )

    def labelled(self, rows: Ints) -> Self:
        """Some of the rows without their predictions, for whatever needs only the labels."""
        return replace(self, predictions=self.predictions[:0]).take(rows)

    def holding(self, values: Array) -> Self:
        """The same with other predictions, which are codes if its own are."""
        held = self.predictions
        is_coded = isinstance(held, OneHot)
        return replace(self, predictions=OneHot(values, held.shape[-1]) if is_coded else values)
