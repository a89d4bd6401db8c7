"""The reference: one stable blend of all the candidates, and the models to hold against it."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.journal import Journal, Work
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto import losses
from qprune.engine.searches.auto.features import Blend, Features, Targets, products
from qprune.engine.searches.auto.newton import Goal, fit
from qprune.engine.searches.auto.votes import Votes, has_many_classes
from qprune.engine.spec.limits import Limits

RIDGE = 50.0
QUANTILE_RIDGE = 20.0
WILD = 10.0
"""A quantile model with this many times the loss of the best allowed one gets no weight.

The tiniest weight on it could correct a bias on these rows, and would be a hazard on new ones.
"""
_FADING_NATS = 500.0
"""If the best model's losses on all rows add up to this, the weights add up to a half."""
_SMOOTHING_NATS = 10.0
"""If they add up to this, the labels are smoothed by a half."""
_LEAST_SMOOTHING = 0.02
"""Less would change too little to pay for another pass over the rows."""
_INDEPENDENT_FORECASTS = 50
"""Forecasts' errors go together, so the t-test of quantiles counts at most this many rows."""


def make_features(problem: Problem) -> Features:
    if problem.task.has_levels:
        return losses.Quantiles(problem)
    if not problem.task.has_classes:
        return losses.Values(problem)
    if problem.task.has_threshold:
        return losses.LogOdds(problem)
    return Votes(problem) if has_many_classes(problem) else losses.LogProbabilities(problem)


@dataclass(frozen=True, eq=False)
class Reference:
    """The fit on all rows, or on one fold's."""

    features: Features
    row_weights: Floats
    own_losses: Floats
    """Of every model in the library, on these rows."""
    blend: Blend
    loss: float
    slopes: Floats
    centre: Floats
    """The weights that it is shrunk towards: high for a model that could be the best."""
    ridge_scale: float
    _means: dict[int, Floats] = field(default_factory=dict)

    def mean(self, block: int) -> Floats:
        """Its predictions on the targets' scale."""
        features = self.features
        if (mean := self._means.get(block)) is None:
            mean = features.mean(features.blend(block, self.blend)[0])
            if not isinstance(features, Votes):  # they would dwarf the codes
                self._means[block] = mean
        return mean

    def positions(self, models: Ints) -> Ints:
        return np.searchsorted(self.blend.models, models)

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.row_weights))

    @property
    def unit(self) -> float:
        """The nats of which a reward is a share.

        That is its loss (twice a squared error, for a share of the RMSE), but never so little that,
        given 1,000 rows, the default price falls under one nat.
        """
        is_squared = isinstance(self.features, losses.Values) and not self.features.is_robust
        return max(self.loss * (2 if is_squared else 1), min(self.rows, 1000) / 4)


def fit_references(
    features: Features,
    row_weights: Floats,
    own_losses: Floats,
    journal: Journal,
    whole: Reference | None = None,
) -> Work[list[Reference]]:
    """One for each row of the two arrays. Folds start from the `whole` fit, on all rows."""
    models, task = features.candidates, features.problem.task
    own, fits = own_losses[:, models], len(row_weights)
    centres = yield from _prior_weights(features, row_weights, own, journal)
    allowed, scales = np.ones(own.shape, bool), np.ones(fits)
    if task.has_classes:
        # A model that is all but perfect leaves so little loss that a full ridge would dilute it.
        scales = np.clip(own.min(1) * np.count_nonzero(row_weights, axis=1), 1e-3, 1)
    if whole and isinstance(features, losses.Values) and not features.is_robust:
        # The features' unit is an error on all rows, which must not set a fold's ridge.
        scales = np.maximum(own.min(1) / features.scale, 1e-3) ** 2
    if isinstance(features, losses.Quantiles):
        allowed = own <= WILD * np.maximum(own.min(1, keepdims=True), 1e-6 * features.scale)
        centres = centres * allowed + 1e-12 * allowed  # A few huge errors make t small.
        centres /= centres.sum(1, keepdims=True)
    weights = np.array(list(map(losses.leading_mean, own)))
    intercepts = np.zeros((fits, features.intercepts))
    if whole:
        barred = (whole.blend.weights * ~allowed).sum(1, keepdims=True)
        weights = whole.blend.weights * allowed + barred * weights
        intercepts += whole.blend.intercepts
    ridges = (QUANTILE_RIDGE if task.has_levels else RIDGE) * scales
    goal = Goal(
        features, row_weights, ridges, centres, allowed, shared=whole.blend if whole else None
    )
    blend, totals, slopes = yield from fit(goal, Blend(models, weights, intercepts), journal)
    blends = map(blend.of_fit, range(fits))
    fields = row_weights, own_losses, blends, totals.tolist(), slopes, centres, scales.tolist()
    return [Reference(features, *of_fit) for of_fit in zip(*fields, strict=True)]


def _prior_weights(
    features: Features, row_weights: Floats, own_losses: Floats, journal: Journal
) -> Work[Floats]:
    """[fits, models] ∝ exp(−t² / 2), where t is a model's paired t-statistic against the best one.

    Shrinking towards equal weights would dilute a model that is far ahead of the others.
    Unless the blend is an average, they fade as the rows' evidence grows. The fit can then tell for
    itself what a model adds, of which the model's own loss says little: a poorly calibrated one may
    rank the rows best.
    """
    task, rows = features.problem.task, np.count_nonzero(row_weights, axis=1)[:, None]

    def sums(targets: Targets, best: Ints) -> Work[Floats]:
        of_block = partial(_excess, features, row_weights, targets, best)
        return journal.total(of_block, len(features.blocks))

    def by_t_test(targets: Targets, best: Ints) -> Work[Floats]:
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
        targets = partial(_smoothed_labels, features, weights, smoothing[:, None])
        weights = yield from by_t_test(targets, weights.argmax(1))
    return weights if features.is_average else weights * _FADING_NATS / (_FADING_NATS + nats)


def _smoothed_labels(features: Features, weights: Floats, smoothing: Floats, block: int) -> Floats:
    """Each fit's labels, moved towards the mean prediction of the models that could be the best.

    On rows with few hard cases, an overconfident model can lead by luck. These labels expose it.
    """
    weights = weights * (weights > 1e-3 * weights.max(1, keepdims=True))
    likely = weights.any(0)
    shares = weights[:, likely] / weights.sum(1, keepdims=True)
    p = features.problem.predictions[features.candidates[likely], features.blocks[block]]
    consensus = np.atleast_3d(np.tensordot(shares, p, 1)).transpose(0, 2, 1)
    mixed = (1 - smoothing) * features.labels(block) + smoothing * consensus
    return np.ascontiguousarray(mixed, np.float32)


def _excess(
    features: Features, row_weights: Floats, targets_of: Targets, best: Ints, block: int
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
        for i in set(alike.argmax(1).tolist()):
            excess, of_alike = losses[own[i]] - of_best[i], weights[alike[i]]
            both = products(of_alike, excess), products(of_alike**2, np.square(excess))
            sums[:, alike[i], group[0] : group[-1] + 1] = both
    sums[:, fits, best] = 0  # whatever the rounding
    return sums


def shortlist(limits: Limits, reference: Reference, most: int, wanted: Members) -> Ints:
    """The `include` set, then the pool; of a large pool, those that lead on any of three counts.

    The counts are use to the reference, own score and, under `max_cost`, score for the cost.
    """
    pool = np.array(limits.pool, np.int64)
    if len(pool) > most:
        at = reference.positions(pool)
        weights, own = reference.blend.weights[0, at], _ranks(reference.own_losses[pool])
        ranks = np.minimum(own, _ranks(np.where(weights > 0, -weights, reference.slopes[at])))
        if limits.max_cost < np.inf:
            costs = np.array(limits.with_each(())[1])[pool]
            ranks = np.minimum(ranks, _ranks((1 + own) * (costs + limits.max_cost / 100)))
        ranks[np.isin(pool, wanted)] = -1
        pool = np.sort(pool[ranks.argsort(kind="stable")[: max(most, len(wanted))]])
    return np.concatenate([np.array(limits.include, np.int64), pool])


def _ranks(values: Floats) -> Ints:
    return values.argsort(kind="stable").argsort()
