"""A measure: one metric, bound to one set of labels."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot, Predictions
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.row_metrics import RowMetrics
from qprune.engine.scoring import rank_metrics
from qprune.engine.scoring.rank_metrics import Ranking
from qprune.engine.spec.metrics import METRICS
from qprune.engine.tasks import TASKS


class Measure:
    """Scores float64 predictions that are shaped like one model's in the library.

    With `scales`, each row's error is divided by its scale.
    """

    def __init__(self, library: Library, metric: str, scales: Floats | None = None) -> None:
        self._library, self.scales = library, scales
        self.metric, self.task = METRICS[metric], TASKS[library.task]
        self.labels = np.array(library.labels)
        self.rows = RowMetrics(library)
        # Scaling by a power of two is exact, and keeps products of sums within range.
        self.weights = np.ldexp(library.row_weights, 1 - np.frexp(library.row_weights.max())[1])
        self.row_weights = self.weights
        """Those that add up to `total_weight`, which `scales` leave alone."""
        self.total_weight = float(self.weights.sum())
        if scales is not None:
            self.weights = self.weights / scales**self.metric.error_power
        if self.task.has_classes:
            self.support = np.bincount(self.labels, self.weights, len(library.classes))
        self.tunes_threshold = self.metric.tunes_threshold and self.task.has_threshold
        self.judges_decisions = self.task.has_classes and not self.metric.needs_probabilities

    def on_rows(self, rows: Ints) -> "Measure":
        library, scales = self._library, None if self.scales is None else self.scales[rows]
        weights = None if library.weights is None else library.weights[rows]
        labelled = replace(library, labels=library.labels[rows], weights=weights)
        return Measure(labelled, self.metric.name, scales)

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
        # A metric of decisions takes hard labels as codes.
        p = cast(Floats, combined) if self.judges_decisions else np.asarray(combined)
        if self.metric.by_row is not None:
            return self.metric.of_mean(self.mean(self.metric.by_row(self.rows, p)))
        if (area := self.metric.area) is not None:
            by_class = {1: p} if self.task.has_threshold else p.T
            areas = [own.area(area, by_class[c]) for c, own in self._rankings.items()]
            return sum(areas) / len(areas)
        assert self.metric.formula is not None
        return self.metric.formula(self, p)

    def mean(self, by_row: Floats) -> float:
        return float(self.weights @ by_row) / self.total_weight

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
        constant = self.constant
        if self.task.sums_to_one and self.judges_decisions:
            return self.score(OneHot(np.full_like(self.labels, constant.argmax()), len(constant)))
        return self.score(np.full((len(self.labels), *constant.shape), constant))

    @cached_property
    def constant(self) -> Floats:
        """The best prediction for one row that no model informs."""
        targets, weights = self.rows.targets, self.weights
        if self.metric.error_power == 1:
            at = np.array(self._library.quantiles or 0.5)
            return np.asarray(np.quantile(targets, at, weights=weights, method="inverted_cdf"))
        if self.task.sums_to_one:
            return self.support / self.total_weight
        return np.asarray(np.average(targets, weights=weights))

    def answered(self, combined: Floats) -> Floats:
        """A recipe's predictions with the constant where it has none, so that such rows count."""
        if np.isnan(combined.max(initial=0)):
            return np.where(np.isnan(combined), self.constant, combined)
        return combined

    # The rest is what the metrics' formulas are made of.

    @cached_property
    def variance(self) -> float:
        mean = np.average(self.rows.targets, weights=self.weights)
        return self.mean(self.rows.squared_errors(np.full_like(self.rows.targets, mean)))

    def class_tallies(self, p: Predictions) -> tuple[Floats, Floats]:
        """For each class, the weight of the rows rightly given to it, and of all given to it."""
        given, classes = self.task.decide(p), len(self.support)
        right = np.bincount(given, self.weights * (given == self.labels), classes)
        return right.astype(float), np.bincount(given, self.weights, classes).astype(float)

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        classes = [1] if self.task.has_threshold else np.flatnonzero(self.support).tolist()
        return {c: Ranking(self.labels == c, self.weights) for c in classes}


def held_out_score(recipe: Recipe, library: Library, metric: str) -> float:
    """Score a recipe on other rows as it would be deployed, with the threshold that it carries."""
    measure = Measure(library, metric)
    return measure.score_recipe(recipe, measure.answered(recipe.combine(library.columns)))
