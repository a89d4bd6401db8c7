"""The regressor."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from qprune.engine.arrays import Array, Floats
from qprune.estimators.base import EnsembleSelection
from qprune.formats.options import Options


class EnsembleSelectionRegressor(RegressorMixin, EnsembleSelection):  # type: ignore[misc]
    """The few of many regressors that are worth running, and how to combine them.

    The parameters and attributes are those of `EnsembleSelectionClassifier`, without
    `operating_point` and `classes_`. The default `cv` is 5 folds, unshuffled.
    """

    def predict(self, X: Any) -> Floats:
        """Each row's value."""
        return self._combine(X)

    def _read_targets(self, y: Array, models: dict[str, Any]) -> tuple[Array, Array, Options]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y, y, Options(task="regression")

    def _predict_one(self, model: Any, X: Any) -> Floats:
        return np.asarray(model.predict(X), np.float64).ravel()
