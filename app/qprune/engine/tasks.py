"""The table of tasks: what a prediction means in each, and the arithmetic that follows from it.

Code asks a task, and tests neither its name nor an array's shape. This needs only numpy.
"""

from typing import Any, Literal

import numpy as np

from qprune.engine.arrays import Array, Floats, OneHot, Predictions

TaskName = Literal["binary", "multiclass", "regression", "quantile"]

LEVEL_TOLERANCE = 1e-6
"""Quantile levels that are this close are the same, as after a trip through float32."""


class Task:
    """Regression, in which a number is predicted as it is. The other tasks say how they differ."""

    name: TaskName = "regression"
    has_classes = False
    has_threshold = False
    """Whether a prediction is one probability, which a threshold turns into a class."""
    sums_to_one = False
    """Whether a prediction is a probability for each class."""
    has_levels = False
    """Whether a prediction is a quantile of the target for each of several levels."""
    link: Literal["identity", "logit", "softmax"] = "identity"
    """The scale on which predictions add up. Fitting code chooses its kernels and loss by it."""
    loss = "rmse"
    """The smooth metric, by which every model is scored at upload."""
    decision_metric = "rmse"
    """The metric of the final answers: classes or numbers."""

    def allows(self, classes: int) -> bool:
        """Whether the task can have this many classes."""
        return classes == 0

    def row_shape(self, width: int) -> tuple[int, ...]:
        """The shape of one model's prediction for one row, given the number of classes or levels.

        A library, a summary and a recipe each have their own as `row_shape`.
        """
        return ()

    def outputs(self, width: int) -> int:
        """How many numbers one model predicts for one row."""
        return int(np.prod(self.row_shape(width)))

    def targets(self, labels: Array, width: int) -> Floats:
        """What a perfect model would predict, or what broadcasts to it if `width` is 0."""
        return labels.astype(np.float64)

    def from_decisions(self, decisions: Array, classes: int) -> Predictions:
        """The predictions that are certain of these answers, in their smallest form."""
        return self.targets(decisions, classes)

    def normalise(self, total: Floats, weight: Any = 1.0) -> Floats:
        """The float64 mean from a weighted sum of predictions, or from one model's."""
        mean = np.array(total, np.float64)
        is_one = not isinstance(weight, np.ndarray) and weight == 1
        return mean if is_one else np.divide(mean, weight, out=mean)

    def clip(self, predictions: Floats, least: float) -> Floats:
        """Valid predictions from any numbers, with no probability far below `least`."""
        return predictions

    def to_link(self, predictions: Floats, least: float) -> Floats:
        """Predictions on the link's scale. A probability counts as at least `least`."""
        return predictions

    def from_link(self, values: Floats) -> Floats:
        """Values on the link's scale as predictions."""
        return values

    def decide(self, predictions: Predictions, threshold: float | None = None) -> Array:
        """The final answer for each row: a position among the classes, or a number."""
        return np.asarray(predictions)

    def probabilities(self, predictions: Floats) -> Floats:
        """[rows, classes], in a task that has classes."""
        return predictions

    def from_probabilities(self, probabilities: Floats) -> Floats:
        """The inverse of `probabilities`. The classes are the last axis."""
        return probabilities

    def label_probability(self, predictions: Floats, labels: Array) -> Floats:
        """The probability of each row's true class, in a task that has classes."""
        return np.take_along_axis(predictions, labels[:, None], 1).ravel()


class _Quantile(Task):
    """A prediction is a quantile for each level. An uploaded row may cross; an ensemble's never."""

    name, has_levels = "quantile", True
    loss = decision_metric = "pinball"

    def row_shape(self, width: int) -> tuple[int, ...]:
        return (width,)

    def targets(self, labels: Array, width: int) -> Floats:
        return np.repeat(labels.astype(np.float64)[:, None], max(width, 1), 1)

    def normalise(self, total: Floats, weight: Any = 1.0) -> Floats:
        # Sorting a row never raises its pinball loss, whatever the label is.
        mean = super().normalise(total, weight)
        mean.sort(-1)
        return mean

    def from_decisions(self, decisions: Array, classes: int) -> Predictions:
        return decisions

    def from_link(self, values: Floats) -> Floats:
        return self.normalise(values)


class _Classification(Task):
    has_classes = True
    loss, decision_metric = "log_loss", "accuracy"


class _Binary(_Classification):
    """A prediction is the probability of the second class."""

    name, link, has_threshold = "binary", "logit", True

    def allows(self, classes: int) -> bool:
        return classes == 2

    def clip(self, predictions: Floats, least: float) -> Floats:
        return predictions.clip(least, 1 - least)

    def to_link(self, predictions: Floats, least: float) -> Floats:
        odds = np.maximum(predictions, least) / np.maximum(1 - predictions, least)
        return np.asarray(np.log(odds))

    def from_link(self, values: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(-np.maximum(values, -700))))

    def decide(self, predictions: Predictions, threshold: float | None = None) -> Array:
        return (np.asarray(predictions) > (0.5 if threshold is None else threshold)).astype(np.intp)

    def probabilities(self, predictions: Floats) -> Floats:
        return np.column_stack([1 - predictions, predictions])

    def from_probabilities(self, probabilities: Floats) -> Floats:
        return probabilities[..., 1]

    def label_probability(self, predictions: Floats, labels: Array) -> Floats:
        return np.asarray(np.abs(1 - labels - predictions))


class _Multiclass(_Classification):
    """A prediction is a probability for each class. An uploaded row sums to 1 only roughly."""

    name, link, sums_to_one = "multiclass", "softmax", True

    def allows(self, classes: int) -> bool:
        return classes > 2

    def row_shape(self, width: int) -> tuple[int, ...]:
        return (width,)

    def targets(self, labels: Array, width: int) -> Floats:
        return np.asarray(labels[:, None] == np.arange(width), np.float64)

    def from_decisions(self, decisions: Array, classes: int) -> Predictions:
        return OneHot(decisions, classes)

    def normalise(self, total: Floats, weight: Any = 1.0) -> Floats:
        total = np.asarray(total, np.float64)
        return np.asarray(total / total.sum(1, keepdims=True))

    def clip(self, predictions: Floats, least: float) -> Floats:
        return self.normalise(predictions.clip(least))

    def to_link(self, predictions: Floats, least: float) -> Floats:
        return np.asarray(np.log(np.maximum(predictions, least)))

    def from_link(self, values: Floats) -> Floats:
        return self.normalise(np.exp(values - values.max(1, keepdims=True)))

    def decide(self, predictions: Predictions, threshold: float | None = None) -> Array:
        if isinstance(predictions, OneHot):
            return predictions.codes.astype(np.intp)
        return np.asarray(predictions.argmax(1))


TASKS: dict[str, Task] = {
    task.name: task for task in (_Binary(), _Multiclass(), Task(), _Quantile())
}
