"""Scores in bootstrap samples, which weigh each row by how often it was drawn."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.special import stdtrit  # `scipy.stats` takes far longer to import

from qprune.engine.arrays import Bools, Floats, Ints, Predictions
from qprune.engine.scoring.measure import Measure
from qprune.engine.spec.metrics import roc_auc

Resampler: TypeAlias = Callable[[Floats], list[float]]
"""The scores of fixed predictions, given [samples, rows]: how many times each row counts."""

SAMPLES = 200
_MANY_UNITS = 1000
_MANY_OF_A_CLASS = 100


def is_large_sample(measure: Measure, clusters: Ints) -> bool:
    """Whether a score varies linearly with how often each cluster of rows is drawn.

    That takes many clusters, and no class whose weight lies in a few of them.
    """
    units = int(clusters.max()) + 1
    if units < _MANY_UNITS:
        return False
    classes = measure.labels.astype(np.int64) if measure.task.has_classes else 0
    cells, cell_of_row = np.unique(classes * units + clusters, return_inverse=True)
    weights = np.bincount(cell_of_row, measure.row_weights)
    totals, squares = (np.bincount(cells // units, w) for w in (weights, weights**2))
    # Kish's effective sample size is totals² / squares.
    return bool((totals**2 >= _MANY_OF_A_CLASS * squares).all())


def draw_with_replacement(random: np.random.Generator, units: int) -> Floats:
    """[1, units]: how often each unit is in one ordinary bootstrap sample."""
    return np.bincount(random.integers(units, size=units), minlength=units)[None].astype(float)


def draw_double_or_nothing(random: np.random.Generator, units: int, samples: int) -> Floats:
    """[samples, units] of 0 or 2, from one random bit each (Owen and Eckles 2012).

    The counts have the ordinary bootstrap's mean and variance, so in a large sample the scores do.
    """
    bits = np.frombuffer(random.bytes(samples * (units // 8 + 1)), np.uint8).reshape(samples, -1)
    return (2 * np.unpackbits(bits, 1, units)).astype(np.float64)


def margin_of_error(spread: Any, units: Any, confidence: float) -> Any:
    """From the standard deviation of a score in bootstrap samples of so many units."""
    return stdtrit(units - 1, confidence) * (spread * np.sqrt(units / (units - 1)))


def resampler(measure: Measure, deployed: Predictions, *, is_large: bool = False) -> Resampler:
    """For what `as_deployed` gave. Work that no sample changes is done here, once."""
    metric = measure.metric
    if metric.by_row is not None:
        weighted = metric.by_row(measure.rows, deployed) * measure.weights
        return lambda counts: [
            metric.of_mean(mean) for mean in (counts @ weighted / (counts @ measure.row_weights))
        ]
    if measure.tunes_threshold:
        return _by_confusion(measure, np.asarray(deployed) > 0)
    if is_large and metric.area is roc_auc and measure.task.has_threshold:
        return _linear_roc_auc(measure, np.asarray(deployed))
    if metric.area is not None:
        return _by_curves(measure, np.asarray(deployed), metric.area)
    return lambda counts: [measure.repeated(own).score_deployed(deployed) for own in counts]


def _by_confusion(measure: Measure, decisions: Bools) -> Resampler:
    """From the true and false positives at the threshold, and with every row positive."""
    by_cut, sides = measure.metric.by_cut, [measure.labels == 1, measure.labels == 0]
    assert by_cut is not None
    sums = (np.array([[side & decisions, side] for side in sides]) * measure.weights).reshape(4, -1)
    return lambda counts: [float(by_cut(*own.reshape(2, 2))[0]) for own in counts @ sums.T]


def _linear_roc_auc(measure: Measure, values: Floats) -> Resampler:
    """To first order, from the share of the other class that each row beats (DeLong 1988)."""
    ranks = np.unique(values, return_inverse=True)[1]
    sides = np.array([measure.labels == 0, measure.labels == 1]) * measure.weights
    shares = np.array([np.bincount(ranks, side) / side.sum() for side in sides])
    below = shares.cumsum(1) - shares / 2
    placements = np.array([1 - below[1, ranks], below[0, ranks]]) * sides
    area, sums = shares[1] @ below[0], np.vstack([placements, sides]).T

    def scores(counts: Floats) -> list[float]:
        totals = counts @ sums
        return list((totals[:, :2] / totals[:, 2:]).sum(1) - area)

    return scores


def _by_curves(measure: Measure, p: Floats, area: Callable[[Floats, Floats], float]) -> Resampler:
    by_class = {1: p} if measure.task.has_threshold else dict(enumerate(p.T))
    curves = [_SortedRows(own, measure.labels == c) for c, own in by_class.items()]

    def mean_area(counts: Floats) -> float:
        weights = counts * measure.weights
        drawn = [rows.curve(weights) for rows in curves]
        areas = [area(tp, fp) for tp, fp in drawn if tp[-1] > 0 or len(drawn) == 1]
        return sum(areas) / len(areas)

    return lambda counts: [mean_area(sample) for sample in counts]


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
