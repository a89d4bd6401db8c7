"""The `cv` argument as pairs of training and held-out rows."""

from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from qprune.engine.arrays import Array
from qprune.errors import InputError
from qprune.estimators.candidate import Split


def cv_splits(cv: Any, X: Any, y: Array, groups: Any, seed: int, *, stratify: bool) -> list[Split]:
    """The splits that every model is fitted on."""
    rows = np.arange(len(y))
    if isinstance(cv, str):  # "prefit"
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
