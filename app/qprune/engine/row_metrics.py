"""What each row adds to the metrics that are means over the rows."""

import numpy as np

from qprune.engine.arrays import Floats, Predictions
from qprune.engine.library import Library
from qprune.engine.tasks import TASKS

PROBABILITY_FLOOR = float(np.finfo(np.float64).eps)
"""Log loss reads any smaller probability of the true class as this, as scikit-learn does."""


class RowMetrics:
    """Each method takes predictions that are shaped like one model's, and gives float64 [rows]."""

    def __init__(self, library: Library) -> None:
        self._task, self._labels = TASKS[library.task], np.asarray(library.labels)
        self._levels = library.quantiles
        self.targets = np.asarray(self._labels, np.float64)
        if self._task.has_threshold:
            self._is_positive, self._negatives = self._labels == 1, 1 - self.targets

    def log_losses(self, p: Floats) -> Floats:
        if self._task.has_threshold:
            p_true = self._negatives - p
            np.abs(p_true, out=p_true)
        else:
            p_true = np.asarray(self._task.label_probability(p, self._labels), np.float64)
        if not p_true.min() >= PROBABILITY_FLOOR:  # A gap makes the minimum NaN.
            p_true = p_true.clip(PROBABILITY_FLOOR)
        logs = np.log(p_true, out=p_true)
        return np.subtract(0.0, logs, out=logs)

    def squared_errors(self, p: Floats) -> Floats:
        if not self._task.sums_to_one:
            errors = p - self.targets
            return np.square(errors, out=errors)
        errors = p.astype(np.float64)
        errors[np.arange(len(p)), self._labels] -= 1
        return np.asarray(np.einsum("ij,ij->i", errors, errors))

    def absolute_errors(self, p: Floats) -> Floats:
        errors = p - self.targets
        return np.abs(errors, out=errors)

    def pinball_losses(self, p: Floats) -> Floats:
        """The mean over the levels."""
        errors = np.subtract(self._labels[:, None], p, dtype=np.float64)
        shares = np.asarray(self._levels) / len(self._levels)
        above = np.maximum(errors, 0.0)
        below = np.subtract(above, errors, out=errors)
        return np.asarray(above @ shares + below @ (1 / len(self._levels) - shares))

    def hits(self, p: Predictions) -> Floats:
        """1 where the decision is right, and 0 elsewhere."""
        if self._task.has_threshold:
            return np.asarray((np.asarray(p) > 0.5) == self._is_positive, np.float64)
        return np.asarray(self._task.decide(p) == self._labels, np.float64)
