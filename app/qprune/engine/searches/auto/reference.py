"""The reference: one stable blend of all the candidates, and the models to hold against it."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto import losses
from qprune.engine.searches.auto.blend import Blend, Goal, fit_blend
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.journal import Journal, Work
from qprune.engine.searches.auto.prior import prior_weights

RIDGE = 50.0
SHORTLIST = 192
_FIRST_MODELS = 8

LOSSES = {"logit": losses.logistic, "softmax": losses.multinomial, "identity": losses.squared}
"""The negative log-likelihood that goes with each link."""


class Reference(NamedTuple):
    """What the shortlist needs of a fitted reference."""

    models: Ints
    weights: Floats
    slopes: Floats
    """The loss's derivative by each weight."""


def leading_mean(own_losses: Floats) -> Floats:
    """Equal weights on the few models that scored best."""
    first = own_losses.argsort(kind="stable")[:_FIRST_MODELS]
    first = first[own_losses[first] <= 2 * own_losses[first[0]]]
    weights = np.zeros(len(own_losses))
    weights[first] = 1 / len(first)
    return weights


def fit_reference(problem: Problem, features: Features, journal: Journal) -> Work[Blend]:
    """Start from the mean of the models that scored best at upload."""
    models = np.array(problem.limits.candidates)
    loss = losses.absolute if problem.measure.metric.favours_median else LOSSES[problem.task.link]
    weights = leading_mean(problem.upload_losses[models])
    centre = yield from prior_weights(problem, features, models, journal)
    ridge = RIDGE * ridge_scale(problem, features)
    goal = Goal(features, models, loss, ridge, centre)
    return (yield from fit_blend(goal, weights, np.zeros(features.outputs), journal))


def ridge_scale(problem: Problem, features: Features) -> float:
    """The share of a ridge to apply: all of it, unless some candidate is all but perfect.

    Such a model leaves so little loss that a full ridge would outweigh it, and dilute it.
    """
    if problem.task.link == "identity":
        return 1.0  # the scale is the best model's error, however small
    least = problem.upload_losses[list(problem.limits.candidates)].min() * features.rows
    return float(np.clip(least, 1e-3, 1))


def loss_unit(reference: Blend) -> float:
    """The nats of which a reward is a share.

    That is the reference's loss (twice a squared error, for a share of the RMSE), but never so
    little that, given 1,000 rows, the default price falls under one nat.
    """
    total = reference.loss * (2 if reference.goal.loss is losses.squared else 1)
    return max(total, min(reference.goal.features.rows, 1000) / 4)


def shortlist(problem: Problem, reference: Reference, wanted: Members = ()) -> Ints:
    """The `include` set, then the pool; of a large pool, those that lead on any of three counts.

    The counts are use to the reference, score at upload and, under `max_cost`, score for the cost.
    """
    limits = problem.limits
    pool = np.array(limits.pool, np.int64)
    if len(pool) > SHORTLIST:
        at = np.searchsorted(reference.models, pool)
        weights = reference.weights[at]
        own = _ranks(problem.upload_losses[pool])
        ranks = np.minimum(own, _ranks(np.where(weights > 0, -weights, reference.slopes[at])))
        if limits.max_cost < np.inf:
            costs = np.array(limits.with_each(())[1])[pool]
            ranks = np.minimum(ranks, _ranks((1 + own) * (costs + limits.max_cost / 100)))
        ranks[np.isin(pool, (problem.start[0], *wanted))] = -1
        pool = np.sort(pool[ranks.argsort(kind="stable")[: max(SHORTLIST, len(wanted) + 1)]])
    return np.concatenate([np.array(limits.include, np.int64), pool])


def _ranks(values: Floats) -> Ints:
    return values.argsort(kind="stable").argsort()
