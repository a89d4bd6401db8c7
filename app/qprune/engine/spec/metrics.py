"""The table of metrics: each one's formula, its direction and the data that it fits.

A formula takes a `Measure`, which holds the labels and the rows' weights.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from qprune.engine.arrays import Floats
from qprune.engine.row_metrics import RowMetrics
from qprune.engine.summary import Summary
from qprune.engine.tasks import LEVEL_TOLERANCE, TASKS, TaskName

if TYPE_CHECKING:
    from qprune.engine.scoring.measure import Measure
else:
    Measure = Any  # it imports this module

_Score = TypeVar("_Score", float, Floats)
_Formula: TypeAlias = Callable[[Measure, Floats], float]
_ByRow: TypeAlias = Callable[[RowMetrics, Any], Floats]
_ByCut: TypeAlias = Callable[[Floats, Floats], Floats]


def _internal(default: Any = None) -> Any:
    """A field that `GET /v1/methods` does not show."""
    return Field(default, exclude=True)


class Metric(BaseModel, frozen=True):
    """A measure of predictions against labels."""

    name: str
    tasks: tuple[TaskName, ...]
    higher_is_better: bool = True
    needs_probabilities: bool = Field(
        False, description="True if it needs probabilities, not labels."
    )
    tunes_threshold: bool = Field(
        False, description="True if a binary recipe carries the threshold that is best for it."
    )
    formula: SkipJsonSchema[_Formula | None] = _internal()
    """The score of predictions, if there is no `by_row` or `area`, and no threshold is tuned."""
    by_cut: SkipJsonSchema[_ByCut | None] = _internal()
    """The score at each threshold, from the true and false positives there."""
    by_row: SkipJsonSchema[_ByRow | None] = _internal()
    """A number for each row, whose mean gives the score."""
    of_mean: SkipJsonSchema[Callable[[float], float]] = _internal(float)
    """The score, from that mean."""
    area: SkipJsonSchema[Callable[[Floats, Floats], float] | None] = _internal()
    """Where it depends only on ranks: one class's score, from its true and false positives."""
    at_best_threshold: SkipJsonSchema[bool] = _internal(False)
    """Whether it is defined as the best over all thresholds, whatever a recipe carries."""
    counts_rows_right: SkipJsonSchema[bool] = _internal(False)
    """Whether it is the share of rows decided rightly, which searches can count as they go."""
    needs_intervals: SkipJsonSchema[bool] = _internal(False)
    """Whether the levels must be the ends of central intervals, with or without the median."""
    favours_median: SkipJsonSchema[bool] = _internal(False)
    """Whether the median is the best prediction under it, rather than the mean."""

    def misfit(self, summary: Summary) -> str | None:
        """What it does not fit about a library, if anything."""
        if summary.task not in self.tasks:
            return f"a {summary.task} task"
        if self.needs_probabilities and summary.values == "labels":
            return "hard labels"
        levels = (summary.quantiles or []) if self.needs_intervals else []
        for level in levels:
            if not any(abs(level + other - 1) < LEVEL_TOLERANCE for other in levels):
                lack = f"there is {level:g} but not {1 - level:g}"
                return f"levels that do not pair up into central intervals: {lack}"
        return None

    @property
    def error_power(self) -> int:
        """1 for a loss that grows as the error does, and 2 for one that grows as its square."""
        return 1 if self.favours_median or self.tasks == _QUANTILES else 2

    def gain(self, score: Any, over: Any) -> Any:
        """How much better one score is than another."""
        return score - over if self.higher_is_better else over - score

    def loss(self, score: _Score) -> _Score:
        """How far a score falls short of a perfect one, which is 1 or, for a loss, 0."""
        return 1 - score if self.higher_is_better else score


def _balanced_accuracy(measure: Measure, p: Floats) -> float:
    present = measure.support > 0
    return float((measure.class_tallies(p)[0][present] / measure.support[present]).mean())


def _balanced_accuracy_by_cut(tp: Floats, fp: Floats) -> Floats:
    rates = [tp / tp[-1]] if tp[-1] > 0 else []
    rates += [1 - fp / fp[-1]] if fp[-1] > 0 else []
    return np.asarray(sum(rates) / len(rates))


def _f1(measure: Measure, p: Floats) -> float:
    right, given = measure.class_tallies(p)
    either = given + measure.support
    return float((2 * right[either > 0] / either[either > 0]).mean())


def _f1_by_cut(tp: Floats, fp: Floats) -> Floats:
    return np.asarray(2 * tp / (tp + fp + max(tp[-1], 1e-300)))


def _mcc(measure: Measure, p: Floats) -> float:
    (right, given), actual = measure.class_tallies(p), measure.support
    spread = (given @ (given.sum() - given)) * (actual @ (actual.sum() - actual))
    covariance = right.sum() * measure.total_weight - given @ actual
    return float(covariance / np.sqrt(spread)) if spread > 0 else 0.0


def _mcc_by_cut(tp: Floats, fp: Floats) -> Floats:
    tn, fn = fp[-1] - fp, tp[-1] - tp
    spread = (tp + fp) * (tn + fn) * tp[-1] * fp[-1]
    return np.asarray((tp * tn - fp * fn) / np.sqrt(np.where(spread > 0, spread, np.inf)))


def roc_auc(tp: Floats, fp: Floats) -> float:
    """The area under a curve of true and false positives that starts at 0."""
    if tp[-1] == 0 or fp[-1] == 0:
        return 0.5
    return float((fp[1:] - fp[:-1]) @ (tp[1:] + tp[:-1]) / (2 * tp[-1] * fp[-1]))


def average_precision(tp: Floats, fp: Floats) -> float:
    precisions = tp[1:] / np.maximum(tp[1:] + fp[1:], 1e-300)
    return float((tp[1:] - tp[:-1]) @ precisions / tp[-1]) if tp[-1] > 0 else 0.0


def _r2(measure: Measure, p: Floats) -> float:
    error = measure.mean(measure.rows.squared_errors(p))
    return 1 - error / measure.variance if measure.variance > 0 else float(error == 0)


_CLASSES = tuple(task.name for task in TASKS.values() if task.has_classes)
_NUMBERS = tuple(task.name for task in TASKS.values() if task.loss == "rmse")
_QUANTILES = tuple(task.name for task in TASKS.values() if task.has_levels)


def _of_decisions(name: str, formula: _Formula, by_cut: _ByCut) -> Metric:
    return Metric(name=name, tasks=_CLASSES, tunes_threshold=True, formula=formula, by_cut=by_cut)


def _loss(name: str, tasks: tuple[TaskName, ...], by_row: _ByRow, **traits: Any) -> Metric:
    return Metric(name=name, tasks=tasks, higher_is_better=False, by_row=by_row, **traits)


def _twice(mean: float) -> float:
    return 2 * float(mean)


METRICS = {
    metric.name: metric
    for metric in (
        Metric(name="accuracy", tasks=_CLASSES, by_row=RowMetrics.hits, counts_rows_right=True),
        _of_decisions("balanced_accuracy", _balanced_accuracy, _balanced_accuracy_by_cut),
        _of_decisions("f1", _f1, _f1_by_cut),
        Metric(
            name="fmax",
            tasks=("binary",),
            tunes_threshold=True,
            by_cut=_f1_by_cut,
            at_best_threshold=True,
        ),
        _of_decisions("mcc", _mcc, _mcc_by_cut),
        Metric(name="roc_auc", tasks=_CLASSES, needs_probabilities=True, area=roc_auc),
        Metric(
            name="average_precision",
            tasks=_CLASSES,
            needs_probabilities=True,
            area=average_precision,
        ),
        _loss("log_loss", _CLASSES, RowMetrics.log_losses, needs_probabilities=True),
        _loss("brier", _CLASSES, RowMetrics.squared_errors, needs_probabilities=True),
        _loss("rmse", _NUMBERS, RowMetrics.squared_errors, of_mean=math.sqrt),
        _loss("mae", _NUMBERS, RowMetrics.absolute_errors, favours_median=True),
        Metric(name="r2", tasks=_NUMBERS, formula=_r2),
        _loss("pinball", _QUANTILES, RowMetrics.pinball_losses),
        # Bracher et al. (2021) show that their sum over intervals is twice the mean pinball loss.
        _loss("wis", _QUANTILES, RowMetrics.pinball_losses, of_mean=_twice, needs_intervals=True),
    )
}


def fitting_metrics(summary: Summary) -> list[str]:
    """The metrics that have a meaning for a library."""
    return [name for name, metric in METRICS.items() if metric.misfit(summary) is None]
