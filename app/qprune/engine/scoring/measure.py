"""A measure: one metric, bound to one set of labels."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot, Predictions
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.scoring import rank_metrics, row_metrics
from qprune.engine.scoring.rank_metrics import Ranking
from qprune.engine.spec.metrics import METRICS
from qprune.engine.summary import PROBABILITY_FLOOR
from qprune.engine.tasks import TASKS, pinball_losses

_Number = TypeVar("_Number", float, Floats)


class _Additions(NamedTuple):
    """Ensembles whose errors are `rest` + `share` × the predictions of one of `models`."""

    rest: Floats
    share: float
    predictions: Floats
    models: Ints


class Measure:
    """Scores float64 predictions that are shaped like one model's in the library."""

    def __init__(self, library: Library, metric: str) -> None:
        self.metric, self.task = METRICS[metric], TASKS[library.task]
        self.labels = np.array(library.labels)
        self.quantiles = library.quantiles
        self._targets = self.labels.astype(np.float64)
        # Scaling by a power of two is exact, and keeps products of sums within range.
        self.weights = np.ldexp(library.row_weights, 1 - np.frexp(library.row_weights.max())[1])
        self.row_weights = self.weights
        """Those that add up to `total_weight`, even if a subclass scales `weights`."""
        self.total_weight = float(self.weights.sum())
        if self.task.has_classes:
            self.support = np.bincount(self.labels, self.weights, len(library.classes))
        self.tunes_threshold = self.metric.tunes_threshold and self.task.has_threshold
        self.judges_decisions = self.task.has_classes and not self.metric.needs_probabilities

    def repeated(self, counts: Floats) -> Self:
        """The measure in which each row counts this many times."""
        other = copy(self)
        for name in vars(self).keys() & vars(Measure).keys():  # the cached properties
            delattr(other, name)
        other.weights = self.weights * counts
        other.row_weights = self.row_weights * counts
        other.total_weight = float(other.row_weights.sum())
        if self.task.has_classes:
            other.support = np.bincount(self.labels, other.weights, len(self.support))
        return other

    def score(self, combined: Predictions) -> float:
        """The metric in its natural units, at the best threshold if it tunes one."""
        if self.tunes_threshold:
            return float(self._by_cut(*self._rankings[1].curve(np.asarray(combined))[1:]).max())
        assert self.metric.formula is not None
        # A formula of decisions only hands its predictions to `class_tallies`, which takes codes.
        p = cast(Floats, combined) if self.judges_decisions else np.asarray(combined)
        return self.metric.formula(self, p)

    def threshold(self, combined: Floats) -> float | None:
        """The cut-off at which `score` is reached, if the metric tunes one."""
        if not self.tunes_threshold:
            return None
        curve = self._rankings[1].curve(combined)
        return rank_metrics.threshold_of(curve, int(self._by_cut(*curve[1:]).argmax()))

    def score_recipe(self, recipe: Recipe, combined: Floats) -> float:
        """The score of a recipe's predictions, with the decisions that it would make."""
        if self.metric.at_best_threshold:
            return self.score(combined)
        return self.score_deployed(self.as_deployed(recipe, combined))

    def as_deployed(self, recipe: Recipe, combined: Floats) -> Predictions:
        """What the metric judges of a recipe: its predictions, or its decisions as 0s and 1s."""
        if not self.judges_decisions:
            return combined
        return self.task.from_decisions(recipe.decisions(combined), len(self.support))

    def score_deployed(self, deployed: Predictions) -> float:
        """The score of what `as_deployed` gave. It tunes no threshold."""
        if not self.tunes_threshold:
            return self.score(deployed)
        cells = np.bincount(2 * self.labels + (np.asarray(deployed) > 0), self.weights, 4)
        fp, tp = cells.reshape(2, 2)[:, ::-1].cumsum(1)  # at the cut, and with every row positive
        return float(self._by_cut(tp, fp)[0])

    def _by_cut(self, tp: Floats, fp: Floats) -> Floats:
        assert self.metric.by_cut is not None
        return self.metric.by_cut(tp, fp)

    def merit(self, score: float) -> float:
        """A score as something to maximise: a loss L becomes 1 − L / L(∅)."""
        return score if self.metric.higher_is_better else 1 - score / (self.empty_score or 1.0)

    @cached_property
    def empty_score(self) -> float:
        """The score of the empty ensemble, which predicts the best constant."""
        if self.metric.at_best_threshold:
            return 0.0
        constant: Floats | float
        if self.task.has_levels or self.metric.favours_median:
            at = np.array(self.quantiles or 0.5)
            constant = np.quantile(self._targets, at, weights=self.weights, method="inverted_cdf")
        elif self.task.sums_to_one:
            constant = self.support / self.total_weight
            if self.judges_decisions:
                return self.score(
                    OneHot(np.full_like(self.labels, constant.argmax()), len(constant))
                )
        else:
            constant = float(np.average(self._targets, weights=self.weights))
        return self.score(np.full((len(self.labels), *np.shape(constant)), constant))

    def scores_with_each(
        self, total: Floats, count: int, predictions: Floats, models: Ints
    ) -> Floats | None:
        """For each model, the score of (`total` + its predictions) / `count`, in one compiled pass.

        None if the metric has no such shortcut.
        """
        if self.task.sums_to_one or self.metric.with_each is None:
            return None
        additions = _Additions(total / count - self._targets, 1 / count, predictions, models)
        return self.metric.with_each(self, additions)

    # The rest is what the metrics' formulas are made of.

    def log_loss(self, p: Floats) -> float:
        if self.task.has_threshold:
            p_true = row_metrics.binary_p_true(p, self._targets)
        else:
            p_true = self.task.label_probability(p, self.labels)
        return row_metrics.log_loss_sum(p_true, self.weights, self._uniform) / self.total_weight

    def row_log_losses(self, p: Floats) -> Floats:
        p_true = self.task.label_probability(p, self.labels)
        return np.asarray(-np.log(p_true.clip(PROBABILITY_FLOOR)))

    def log_losses(self, additions: _Additions) -> Floats:
        sums = row_metrics.log_losses_with_each(*additions, self.weights, self._uniform)
        return sums / self.total_weight

    def mean_squared_error(self, p: Floats) -> float:
        if self.task.sums_to_one:
            total = row_metrics.multiclass_squared_error(p, self.labels, self.weights)
        else:
            total = row_metrics.squared_error(p, self._targets, self.weights)
        return total / self.total_weight

    def row_squared_errors(self, p: Floats) -> Floats:
        return np.square(p - self._targets)

    def mean_squared_errors(self, additions: _Additions) -> Floats:
        return row_metrics.squared_errors_with_each(*additions, self.weights) / self.total_weight

    def mean_absolute_error(self, p: Floats) -> float:
        return row_metrics.absolute_error(p, self._targets, self.weights) / self.total_weight

    def pinball(self, p: Floats) -> float:
        losses = pinball_losses(p, self._targets, self.quantiles)
        return float(self.weights @ losses) / self.total_weight

    @cached_property
    def variance(self) -> float:
        mean = np.average(self._targets, weights=self.weights)
        return self.mean_squared_error(np.full_like(self._targets, mean))

    def class_tallies(self, p: Predictions) -> tuple[Floats, Floats]:
        """For each class, the weight of the rows rightly given to it, and of all given to it."""
        if isinstance(p, OneHot):
            right = np.bincount(p.codes, self.weights * (p.codes == self.labels), p.classes)
            return right.astype(float), np.bincount(p.codes, self.weights, p.classes).astype(float)
        return row_metrics.class_tallies(p, self.labels, self.weights)

    def accuracy(self, p: Floats) -> float:
        if self.task.has_threshold:
            return self.accuracy_from_signed(row_metrics.sum_above(p, 0.5, self.signed_weights))
        return float(self.class_tallies(p)[0].sum()) / self.total_weight

    def rows_right(self, p: Predictions) -> Floats:
        return np.asarray(self.task.decide(p) == self.labels, np.float64)

    @cached_property
    def signed_weights(self) -> Floats:
        """What calling each row of a binary task positive adds to the weight of the rows right."""
        return np.asarray(self.weights * (2 * self._targets - 1))

    def accuracy_from_signed(self, signed: _Number) -> _Number:
        """The accuracy, given the sum of `signed_weights` over the rows called positive."""
        return (float(self.support[0]) + signed) / self.total_weight

    def roc_auc(self, p: Floats) -> float:
        return self._mean_over_classes(Ranking.roc_auc, p)

    def average_precision(self, p: Floats) -> float:
        return self._mean_over_classes(Ranking.average_precision, p)

    def _mean_over_classes(self, area: Callable[[Ranking, Floats], float], p: Floats) -> float:
        areas = [
            area(ranking, p if self.task.has_threshold else p[:, c])
            for c, ranking in self._rankings.items()
        ]
        return sum(areas) / len(areas)

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        classes = [1] if self.task.has_threshold else np.flatnonzero(self.support).tolist()
        return {c: Ranking(self.labels == c, self.weights) for c in classes}

    @cached_property
    def _uniform(self) -> float:
        """The weight of every row that has any, or 0 if they differ."""
        weights = self.weights[self.weights > 0]
        return float(weights[0]) if (weights == weights[0]).all() else 0.0


def held_out_score(recipe: Recipe, library: Library, metric: str) -> float:
    """Score a recipe on other rows as it would be deployed, with the threshold that it carries."""
    return Measure(library, metric).score_recipe(recipe, recipe.combine(library.columns))
