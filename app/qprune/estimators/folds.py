"""Cross-validation: the splits, and each model's timed predictions for the rows held out."""

import time
import zlib
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import check_array, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.recipe.outputs import take_rows
from qprune.errors import InputError

Split: TypeAlias = tuple[Ints, Ints]


def cv_splits(cv: Any, X: Any, y: Array, groups: Any, seed: int, *, stratify: bool) -> list[Split]:
    """The splits that every model is fitted on."""
    rows = np.arange(len(y))
    if isinstance(cv, str):
        if cv != "prefit":
            raise InputError(
                f"The 'cv' parameter is {cv!r}. Give a number of folds, a splitter, a list of "
                "splits or 'prefit'."
            )
        return [(rows[:0], rows)]
    if groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = (StratifiedGroupKFold if stratify else GroupKFold)(5 if cv is None else cv)
    splitter = check_cv(cv, y, classifier=stratify)
    if getattr(splitter, "random_state", seed) is None:
        splitter = copy(splitter)
        splitter.random_state = seed % 2**32
    splits = [(rows[training], rows[held]) for training, held in splitter.split(X, y, groups)]
    if not splits or not all(len(held) for _, held in splits):
        raise InputError(
            "`cv` gave no split, or one that holds out no row. Use fewer folds or, if `cv` is a "
            "generator that an earlier `fit` used up, a list."
        )
    if any(np.isin(held, training).any() for training, held in splits):
        raise InputError(
            "`cv` has a split that holds out rows that it also trains on, which would favour the "
            "models that overfit. Keep the two sides apart."
        )
    return splits


@dataclass(frozen=True)
class Candidate:
    """One of the user's models, with what its `fit` takes beside the rows."""

    name: str
    model: Any
    fit_params: dict[str, Any]
    prefit: bool
    seed: int
    predict: Callable[[Any, Any], Floats]

    def fit(self, X: Any, y: Array, params: dict[str, Any] | None = None) -> Any:
        """The model fitted on these rows. If they are not all, `params` are theirs."""
        if self.prefit:
            return self.model
        with self._naming_errors():
            model = clone(self.model)
            # Seeds follow from names, so that dropping one model leaves the others as they were.
            for key, value in model.get_params().items():
                if key.rpartition("__")[2] == "random_state" and value is None:
                    seed = zlib.crc32(f"{self.seed} {self.name} {key}".encode()) >> 1
                    model.set_params(**{key: seed})
            model.fit(X, y, **params or self.fit_params)
        return model

    def hold_out(self, X: Any, y: Array, training: Ints, held: Ints) -> tuple[Floats, float]:
        """Fit on one side of a split. The other's predictions, and their microseconds a row."""
        model = self.model
        if not self.prefit:
            params = {k: _take_param(v, training, len(y)) for k, v in self.fit_params.items()}
            features, X = take_rows(X, training), take_rows(X, held)
            if get_tags(model).input_tags.pairwise:  # A kernel's columns are training rows too.
                sides = (check_array(s, "csr", ensure_all_finite=False) for s in (features, X))
                features, X = (side[:, training] for side in sides)
            model = self.fit(features, y[training], params)
        with self._naming_errors():
            began = time.perf_counter()
            return self.predict(model, X), (time.perf_counter() - began) * 1e6 / len(held)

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


def predict_out_of_fold(
    candidates: dict[str, Candidate], X: Any, y: Array, splits: list[Split], n_jobs: int | None
) -> tuple[Ints, dict[str, Array], dict[str, float]]:
    """The rows that some split holds out, and each model's mean prediction and cost on them."""
    rows, places = np.unique(np.concatenate([held for _, held in splits]), return_inverse=True)
    folds = Parallel(n_jobs, return_as="generator")(
        delayed(own.hold_out)(X, y, *split) for own in candidates.values() for split in splits
    )
    predictions, costs = {}, {}
    by_model = zip(*[folds] * len(splits), strict=True)  # `itertools.batched` needs 3.12
    for name, own in zip(candidates, by_model, strict=True):
        values, timings = zip(*own, strict=True)
        total = np.zeros((len(rows), *values[0].shape[1:]))
        np.add.at(total, places, np.concatenate(values))
        # The quickest fold is the one that the machine's other work disturbed least.
        predictions[name], costs[name] = (total.T / np.bincount(places)).T, min(timings)
    return rows, predictions, costs
