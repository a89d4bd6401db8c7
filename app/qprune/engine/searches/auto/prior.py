"""The weights that the reference is shrunk towards: high for a model that could be the best.

Shrinking towards equal weights would dilute a model that is far ahead of the others.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.jit import in_place_kernel
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import Features, cached_groups
from qprune.engine.searches.auto.journal import Journal, Work

_FADING_NATS = 500.0
"""If the best model's losses on all rows add up to this, the weights add up to a half."""
_SMOOTHING_NATS = 10.0
"""If they add up to this, the labels are smoothed by a half."""
_LEAST_SMOOTHING = 0.02
"""Less would change too little to pay for another pass over the rows."""


def prior_weights(
    problem: Problem, features: Features, models: Ints, journal: Journal
) -> Work[Floats]:
    """Weights ∝ exp(−t² / 2), where t is a model's paired t-statistic against the best one.

    They fade as the rows' evidence grows. The fit can then tell for itself what a model adds, of
    which the model's own loss says little: a poorly calibrated one may rank the rows best.
    """
    own = problem.upload_losses[models]
    nats = features.rows * (own.min() if problem.task.has_classes else 0.5)

    def against(targets: Callable[[int], Floats], best: int) -> Work[Floats]:
        return by_t_test(
            lambda block: partial(features.row_losses, block, targets=targets(block)),
            models,
            lambda block: features.weights[features.blocks[block]],
            features.rows,
            best,
            journal,
        )

    weights = yield from against(features.labels, int(own.argmin()))
    smoothing = _SMOOTHING_NATS / (_SMOOTHING_NATS + nats)
    if problem.task.has_classes and smoothing >= _LEAST_SMOOTHING:
        targets = _smoothed_labels(problem, features, models, weights, smoothing)
        weights = yield from against(targets, int(weights.argmax()))
    return np.asarray(weights * _FADING_NATS / (_FADING_NATS + nats))


def _smoothed_labels(
    problem: Problem, features: Features, models: Ints, weights: Floats, smoothing: float
) -> Callable[[int], Floats]:
    """The labels, moved towards the mean prediction of the models that could be the best.

    On rows with few hard cases, an overconfident model can lead by luck. These labels expose it.
    """
    likely = np.flatnonzero(weights > 1e-3 * weights.max())

    def smoothed(block: int) -> Floats:
        p = problem.predictions[models[likely], features.blocks[block]]
        consensus = np.atleast_2d(np.average(p, 0, weights[likely]).T)
        mixed = (1 - smoothing) * features.labels(block) + smoothing * consensus
        return np.ascontiguousarray(mixed, np.float32)

    return smoothed


def by_t_test(
    row_losses: Callable[[int], Callable[[Ints], Floats]],
    models: Ints,
    row_weights: Callable[[int], Floats],
    rows: int,
    best: int,
    journal: Journal,
    evidence: float = 1.0,
) -> Work[Floats]:
    """Weights that sum to 1, from each block's losses [models, rows] for any of the models.

    `best` is a guess at the best model's position. If it is wrong, the pass is made again.
    `evidence` is the share of the rows that count as independent.
    """

    def of_block(block: int) -> Floats:
        losses_of, weights = row_losses(block), row_weights(block)
        sums, (of_best,) = np.empty((2, len(models))), losses_of(models[best : best + 1])
        for group in cached_groups(len(models), len(weights)):
            _sum_excess(losses_of(models[group]), of_best, weights, sums[0, group], sums[1, group])
        sums[:, best] = 0  # whatever the rounding
        return sums

    excess, squares = yield from journal.total(of_block)
    if excess.min() < 0:
        best = int(excess.argmin())
        excess, squares = yield from journal.total(of_block)
    variance = np.maximum(squares - excess**2 / rows, 1e-30)
    weights = np.exp(-(excess.clip(0) ** 2) / variance / 2 * evidence)
    return np.asarray(weights / weights.sum())


@in_place_kernel(summing=True)
def _sum_excess(
    losses: Floats, of_best: Floats, weights: Floats, sums: Floats, squares: Floats
) -> None:
    """For each model, add up its weighted excess over the best one, and the squares of that."""
    for j in range(len(losses)):
        total = square = np.float32(0)
        for i in range(len(weights)):
            excess = weights[i] * (losses[j, i] - of_best[i])
            total, square = total + excess, square + excess * excess
        sums[j], squares[j] = total, square
