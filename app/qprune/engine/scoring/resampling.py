"""Scores in bootstrap samples, which weigh each row by how often it was drawn."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from qprune.engine.arrays import Bools, Floats, Predictions
from qprune.engine.scoring.measure import Measure

Resampler: TypeAlias = Callable[[Floats], float]
"""The score of fixed predictions, given how many times each row counts."""


def resampler(measure: Measure, deployed: Predictions) -> Resampler:
    """For what `as_deployed` gave. Work that no sample changes is done here, once."""
    metric = measure.metric
    if metric.by_row is not None:
        weighted = metric.by_row(measure, deployed) * measure.weights
        return lambda counts: metric.of_mean(counts @ weighted / (counts @ measure.row_weights))
    if metric.area is None:
        return lambda counts: measure.repeated(counts).score_deployed(deployed)
    area, p = metric.area, np.asarray(deployed)
    by_class = {1: p} if measure.task.has_threshold else dict(enumerate(p.T))
    curves = [_SortedRows(own, measure.labels == c) for c, own in by_class.items()]

    def mean_area(counts: Floats) -> float:
        weights = counts * measure.weights
        drawn = [rows.curve(weights) for rows in curves]
        areas = [area(tp, fp) for tp, fp in drawn if tp[-1] > 0 or len(drawn) == 1]
        return sum(areas) / len(areas)

    return mean_area


class _SortedRows:
    """One class against the rest, in the order of the values, whatever the rows weigh."""

    def __init__(self, values: Floats, positive: Bools) -> None:
        order = np.argsort(-values)
        self._sides = order[positive[order]], order[~positive[order]]
        # The curve rises only where a positive row is, so points on both sides of those draw it.
        cuts = np.unique(-values[positive])
        self._points = []
        for rows in self._sides:
            around = [np.searchsorted(-values[rows], cuts, side) for side in ("left", "right")]
            self._points.append(np.concatenate([[0], np.ravel(around, order="F"), [len(rows)]]))

    def curve(self, weights: Floats) -> list[Floats]:
        """The true and the false positives at each point."""
        curve: list[Floats] = []
        for rows, points in zip(self._sides, self._points, strict=True):
            totals = np.zeros(len(rows) + 1)
            np.cumsum(weights.take(rows), out=totals[1:])
            curve.append(totals.take(points))
        return curve
