"""A measure: one metric, bound to one set of labels."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.library import Library
from qprune.engine.scoring import rank_metrics, row_metrics
from qprune.engine.scoring.rank_metrics import Ranking
from qprune.engine.spec.metrics import METRICS

_Number = TypeVar("_Number", float, Floats)

_BY_CUT = {
    "balanced_accuracy": rank_metrics.balanced_accuracy_by_cut,
    "f1": rank_metrics.f1_by_cut,
    "fmax": rank_metrics.f1_by_cut,
    "mcc": rank_metrics.mcc_by_cut,
}


class Measure:
    """Scores float64 predictions that are shaped like one model's in the library."""

    def __init__(self, library: Library, metric: str) -> None:
        self.metric = METRICS[metric]
        self._task = library.task
        self._labels = np.array(library.labels)
        self._targets = self._labels.astype(np.float64)
        # Scaling by a power of two is exact, and keeps products of sums within range.
        self._weights = np.ldexp(library.row_weights, 1 - np.frexp(library.row_weights.max())[1])
        self._total = float(self._weights.sum())
        if library.classes:
            self._support = np.bincount(self._labels, self._weights, len(library.classes))
        self.tunes_threshold = self.metric.tunes_threshold and library.task == "binary"
        # A bound method would be a cycle, which keeps these arrays until the next collection.
        self._score: Callable[[Measure, Floats], float] = (
            Measure._at_best_cut if self.tunes_threshold else getattr(Measure, f"_{metric}")
        )

    def score(self, combined: Floats) -> float:
        """The metric in its natural units, at the best threshold if it tunes one."""
        return self._score(self, combined)

    def threshold(self, combined: Floats) -> float | None:
        """The cut-off at which `score` is reached, if the metric tunes one."""
        if not self.tunes_threshold:
            return None
        curve = self._rankings[1].curve(combined)
        return rank_metrics.threshold_of(curve, int(_BY_CUT[self.metric.name](*curve[1:]).argmax()))

    def score_decisions(self, positive: Floats) -> float:
        """A metric that tunes a threshold, for rows already decided as 0 or 1."""
        cells = np.bincount(2 * self._labels + (positive > 0), self._weights, 4)
        fp, tp = cells.reshape(2, 2)[:, ::-1].cumsum(1)  # at the cut, and with every row positive
        return float(_BY_CUT[self.metric.name](tp, fp)[0])

    def merit(self, score: float) -> float:
        """A score as something to maximise: a loss L becomes 1 − L / L(∅)."""
        return score if self.metric.higher_is_better else 1 - score / (self.empty_score or 1.0)

    @cached_property
    def empty_score(self) -> float:
        """The score of the empty ensemble, which predicts the best constant."""
        if self.metric.name == "fmax":
            return 0.0
        constant: Floats | float
        if self.metric.name == "mae":
            constant = np.quantile(self._targets, 0.5, weights=self._weights, method="inverted_cdf")
        elif self._task == "multiclass":
            constant = self._support / self._total
        else:
            constant = float(np.average(self._targets, weights=self._weights))
        return self.score(np.full((len(self._labels), *np.shape(constant)), constant))

    def scores_with_each(
        self, total: Floats, count: int, predictions: Floats, models: Ints
    ) -> Floats | None:
        """For each model, the score of (`total` + its predictions) / `count`, in one compiled pass.

        None if the metric has no such shortcut.
        """
        name = self.metric.name
        if total.ndim > 1 or name not in ("log_loss", "brier", "rmse"):
            return None
        problem = total / count - self._targets, 1 / count, predictions, models, self._weights
        if name == "log_loss":
            return row_metrics.surprises_with_each(*problem, self._even) / self._total
        squares = row_metrics.squared_errors_with_each(*problem) / self._total
        return np.sqrt(squares) if name == "rmse" else squares

    @cached_property
    def signed_weights(self) -> Floats:
        """What calling each row of a binary task positive adds to the weight of the rows right."""
        return np.asarray(self._weights * (2 * self._targets - 1))

    def accuracy_from_signed(self, signed: _Number) -> _Number:
        """The accuracy, given the sum of `signed_weights` over the rows called positive."""
        return (float(self._support[0]) + signed) / self._total

    @cached_property
    def _even(self) -> float:
        weights = self._weights[self._weights > 0]
        return float(weights[0]) if (weights == weights[0]).all() else 0.0

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        classes = [1] if self._task == "binary" else np.flatnonzero(self._support).tolist()
        return {c: Ranking(self._labels == c, self._weights) for c in classes}

    def _at_best_cut(self, p: Floats) -> float:
        return float(_BY_CUT[self.metric.name](*self._rankings[1].curve(p)[1:]).max())

    def _over_classes(self, area: Callable[[Floats, Floats], float], p: Floats) -> float:
        areas = [
            area(*ranking.curve(p if p.ndim == 1 else p[:, c])[1:])
            for c, ranking in self._rankings.items()
        ]
        return sum(areas) / len(areas)

    def _roc_auc(self, p: Floats) -> float:
        return self._over_classes(rank_metrics.roc_auc, p)

    def _average_precision(self, p: Floats) -> float:
        return self._over_classes(rank_metrics.average_precision, p)

    def _tallies(self, p: Floats) -> tuple[Floats, Floats]:
        return row_metrics.class_tallies(p, self._labels, self._weights)

    def _accuracy(self, p: Floats) -> float:
        if p.ndim == 1:
            return self.accuracy_from_signed(row_metrics.sum_above(p, 0.5, self.signed_weights))
        return float(self._tallies(p)[0].sum()) / self._total

    def _balanced_accuracy(self, p: Floats) -> float:
        present = self._support > 0
        return float((self._tallies(p)[0][present] / self._support[present]).mean())

    def _f1(self, p: Floats) -> float:
        right, given = self._tallies(p)
        either = given + self._support
        return float((2 * right[either > 0] / either[either > 0]).mean())

    def _mcc(self, p: Floats) -> float:
        right, given = self._tallies(p)
        actual = self._support
        spread = (given @ (given.sum() - given)) * (actual @ (actual.sum() - actual))
        covariance = right.sum() * self._total - given @ actual
        return float(covariance / np.sqrt(spread)) if spread > 0 else 0.0

    def _log_loss(self, p: Floats) -> float:
        if p.ndim == 1:
            of_truth = row_metrics.binary_of_truth(p, self._targets)
        else:
            of_truth = np.take_along_axis(p, self._labels[:, None], 1).ravel()
        return row_metrics.surprise(of_truth, self._weights, self._even) / self._total

    def _brier(self, p: Floats) -> float:
        if p.ndim == 1:
            return self._mean_square(p)
        return row_metrics.multiclass_squared_error(p, self._labels, self._weights) / self._total

    def _mean_square(self, p: Floats) -> float:
        return row_metrics.squared_error(p, self._targets, self._weights) / self._total

    def _rmse(self, p: Floats) -> float:
        return float(self._mean_square(p) ** 0.5)

    def _mae(self, p: Floats) -> float:
        return row_metrics.absolute_error(p, self._targets, self._weights) / self._total

    @cached_property
    def _variance(self) -> float:
        mean = np.average(self._targets, weights=self._weights)
        return self._mean_square(np.full_like(self._targets, mean))

    def _r2(self, p: Floats) -> float:
        error = self._mean_square(p)
        return 1 - error / self._variance if self._variance > 0 else float(error == 0)
