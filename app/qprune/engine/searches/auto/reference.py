"""The reference: one stable blend of all the candidates, and the models to hold against it."""

from dataclasses import dataclass, field

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.journal import Journal, Work
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto import losses
from qprune.engine.searches.auto.features import Blend, Features
from qprune.engine.searches.auto.newton import Goal, fit
from qprune.engine.searches.auto.prior import prior_weights
from qprune.engine.searches.auto.votes import Votes, has_many_classes
from qprune.engine.spec.limits import Limits

RIDGE = 50.0
QUANTILE_RIDGE = 20.0
WILD = 10.0
"""A quantile model with this many times the loss of the best allowed one gets no weight.

The tiniest weight on it could correct a bias on these rows, and would be a hazard on new ones.
"""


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
    """The weights that it is shrunk towards."""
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
    centres = yield from prior_weights(features, row_weights, own, journal)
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
