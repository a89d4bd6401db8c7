"""The weights that the reference is shrunk towards: high for a model that could be the best.

Shrinking towards equal weights would dilute a model that is far ahead of the others.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.journal import Journal, Work
from qprune.engine.searches.auto.features import Features, products

_FADING_NATS = 500.0
"""If the best model's losses on all rows add up to this, the weights add up to a half."""
_SMOOTHING_NATS = 10.0
"""If they add up to this, the labels are smoothed by a half."""
_LEAST_SMOOTHING = 0.02
"""Less would change too little to pay for another pass over the rows."""
_INDEPENDENT_FORECASTS = 50
"""Forecasts' errors go together, so the t-test of quantiles counts at most this many rows."""

_Targets: TypeAlias = Callable[[int], Floats]


def prior_weights(
    features: Features, row_weights: Floats, own_losses: Floats, journal: Journal
) -> Work[Floats]:
    """[fits, models] ∝ exp(−t² / 2), where t is a model's paired t-statistic against the best one.

    Unless the blend is an average, they fade as the rows' evidence grows. The fit can then tell for
    itself what a model adds, of which the model's own loss says little: a poorly calibrated one may
    rank the rows best.
    """
    task, rows = features.problem.task, np.count_nonzero(row_weights, axis=1)[:, None]

    def sums(targets: _Targets, best: Ints) -> Work[Floats]:
        of_block = partial(_excess, features, row_weights, targets, best)
        return journal.total(of_block, len(features.blocks))

    def by_t_test(targets: _Targets, best: Ints) -> Work[Floats]:
        """`best` is a guess at each fit's best model. If it is wrong, the pass is made again."""
        excess, squares = yield from sums(targets, best)
        if excess.min() < 0:
            best = np.where(excess.min(1) < 0, excess.argmin(1), best)
            excess, squares = yield from sums(targets, best)
        variance = np.maximum(squares - excess**2 / rows, 1e-30)
        evidence = np.minimum(1, _INDEPENDENT_FORECASTS / rows) if task.has_levels else 1
        weights = np.exp(-(excess.clip(0) ** 2) / variance / 2 * evidence)
        return np.asarray(weights / weights.sum(1, keepdims=True))

    weights = yield from by_t_test(lambda block: features.labels(block)[None], own_losses.argmin(1))
    nats = rows * (own_losses.min(1, keepdims=True) if task.has_classes else 0.5)
    smoothing = _SMOOTHING_NATS / (_SMOOTHING_NATS + nats)
    smoothing *= task.has_classes & (smoothing >= _LEAST_SMOOTHING)
    if smoothing.any():
        targets = _smoothed_labels(features, weights, smoothing[:, None])
        weights = yield from by_t_test(targets, weights.argmax(1))
    return weights if features.is_average else weights * _FADING_NATS / (_FADING_NATS + nats)


def _smoothed_labels(features: Features, weights: Floats, smoothing: Floats) -> _Targets:
    """Each fit's labels, moved towards the mean prediction of the models that could be the best.

    On rows with few hard cases, an overconfident model can lead by luck. These labels expose it.
    """
    weights = weights * (weights > 1e-3 * weights.max(1, keepdims=True))
    likely = weights.any(0)
    shares = weights[:, likely] / weights.sum(1, keepdims=True)

    def smoothed(block: int) -> Floats:
        p = features.problem.predictions[features.candidates[likely], features.blocks[block]]
        consensus = np.atleast_3d(np.tensordot(shares, p, 1)).transpose(0, 2, 1)
        mixed = (1 - smoothing) * features.labels(block) + smoothing * consensus
        return np.ascontiguousarray(mixed, np.float32)

    return smoothed


def _excess(
    features: Features, row_weights: Floats, targets_of: _Targets, best: Ints, block: int
) -> Floats:
    """[2, fits, models]: the sums of each row's weighted loss above the best's, and of squares."""
    models, fits = features.candidates, np.arange(len(best))
    targets, weights = targets_of(block), row_weights[:, features.blocks[block]]
    own = fits % len(targets)  # the fits may share their targets, and their best model
    of_best = features.own_losses(block, models[best], targets)[own, fits]
    alike = (own[:, None] == own) & (best[:, None] == best)
    sums = np.empty((2, len(fits), len(models)))
    for group in features.groups(np.arange(len(models))):
        losses = features.own_losses(block, models[group], targets)
        for fit in set(alike.argmax(1).tolist()):
            excess, of_alike = losses[own[fit]] - of_best[fit], weights[alike[fit]]
            both = products(of_alike, excess), products(of_alike**2, np.square(excess))
            sums[:, alike[fit], group[0] : group[-1] + 1] = both
    sums[:, fits, best] = 0  # whatever the rounding
    return sums
