"""One of the user's models: how to fit it, and its timed predictions for held-out rows."""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array, get_tags, indexable

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.recipe.outputs import take_rows

Split: TypeAlias = tuple[Ints, Ints]


@dataclass(frozen=True)
class FoldPredictions:
    """A model's predictions for the rows that one split holds out."""

    values: Floats
    cost: float
    """Microseconds a row."""


@dataclass(frozen=True)
class Candidate:
    """A model, with what its `fit` takes beside the rows."""

    name: str
    model: Any
    fit_params: dict[str, Any]
    prefit: bool
    seed: int

    def fit(self, X: Any, y: Array) -> Any:
        """The model fitted on every row."""
        return self._fit(X, y, self.fit_params)

    def hold_out(
        self, X: Any, y: Array, split: Split, predict: Callable[[Any, Any], Floats]
    ) -> FoldPredictions:
        """Fit on one side of a split, and time the predictions for the other."""
        training, held = split
        model = self.model
        if not self.prefit:
            params = {k: _take_param(v, training, len(y)) for k, v in self.fit_params.items()}
            features, X = take_rows(X, training), take_rows(X, held)
            if get_tags(model).input_tags.pairwise:  # A kernel's columns are training rows too.
                sides = (check_array(s, "csr", ensure_all_finite=False) for s in (features, X))
                features, X = (side[:, training] for side in sides)
            model = self._fit(features, y[training], params)
        with self._naming_errors():
            began = time.perf_counter()
            values = predict(model, X)
            return FoldPredictions(values, (time.perf_counter() - began) * 1e6 / len(held))

    def _fit(self, X: Any, y: Array, params: dict[str, Any]) -> Any:
        if self.prefit:
            return self.model
        with self._naming_errors():
            model = clone(self.model)
            # Seeds follow from names, so that dropping one model leaves the others as they were.
            seeds = {
                key: zlib.crc32(f"{self.seed} {self.name} {key}".encode()) >> 1
                for key, value in model.get_params().items()
                if key.rpartition("__")[2] == "random_state" and value is None
            }
            if seeds:
                model.set_params(**seeds)
            model.fit(X, y, **params)
        return model

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(f"This came from {self.name!r} in `estimators`.")
            raise


def _take_param(value: Any, rows: Ints, total: int) -> Any:
    """A fit parameter that has a value for each row, on `rows`. Any other stays whole."""
    shape = getattr(value, "shape", (len(value),) if isinstance(value, Sized) else ())
    per_row = tuple(shape[:1]) == (total,) and not isinstance(value, str | dict)
    return take_rows(indexable(value)[0], rows) if per_row else value


def merge_folds(
    folds: Sequence[FoldPredictions], splits: Sequence[Split], rows: Ints
) -> tuple[Floats, float]:
    """One prediction for each of `rows`, the mean if several folds made one, and the cost."""
    total = np.zeros((len(rows), *folds[0].values.shape[1:]))
    counts, cost = np.zeros(len(rows)), math.inf
    for fold, (_, held) in zip(folds, splits, strict=True):
        places = np.searchsorted(rows, held)
        np.add.at(total, places, fold.values)
        np.add.at(counts, places, 1)
        # The quickest fold is the one that the machine's other work disturbed least.
        cost = min(cost, fold.cost)
    return (total.T / counts).T, cost
