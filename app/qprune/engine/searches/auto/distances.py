"""What a subset gains towards the reference, as a problem whose size does not depend on the rows.

There is one for each of `auto`'s combiners, with the recipe that goes with it.
"""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints, Members, stored
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import median_with_centre
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.blend import Blend, Goal, fit_blend
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.journal import Journal, Work, complete
from qprune.engine.searches.auto.nonnegative import nonnegative
from qprune.engine.searches.auto.quadratic import JITTER, block_hessian, curvature
from qprune.engine.searches.auto.reference import LOSSES, loss_unit, ridge_scale

RIDGE = 2.0
_CONVEX_STEPS = 5


class Gains(NamedTuple):
    """A subset S gains max(cᵀv − vᵀAv / 2) − `offset` over v ≥ 0 on S, in shares of the loss."""

    a: Floats
    c: Floats
    floor: Floats
    """The part of A's diagonal that does not come from the data."""
    offset: float


class LogLinear:
    """Members add up on the features' scale, with free weights and intercepts."""

    def __init__(self, problem: Problem, features: Features) -> None:
        self._problem, self._features = problem, features
        self._ridge = RIDGE * ridge_scale(problem, features)

    def gains(self, reference: Blend, models: Ints, journal: Journal) -> Work[Gains]:
        """Expand the loss against the reference's own predictions, at the reference."""
        features, n = self._features, len(models)

        def of_block(block: int) -> Floats:
            f, fit = reference.on(block)
            if reference.goal.loss is not LOSSES[features.task.link]:
                fit = LOSSES[features.task.link](f, f, features.weights[features.blocks[block]])
            return block_hessian(features, block, models, fit, extra=f)

        if votes := features.votes:
            hessian = yield from journal.unrecorded(
                lambda block: votes[block].hessian_with_blend(reference.terms, models), len(votes)
            )
        elif reference.hessian is None:
            hessian = yield from journal.total(of_block)
        else:
            hessian = _reused(reference, reference.hessian, models)
        a, shift, _, floor = curvature(features, hessian, self._ridge, n)
        self._reference, self._shift = reference, shift
        self._positions = {model: i for i, model in enumerate(models.tolist())}
        unit = loss_unit(reference)
        c = a[n, :n] + 2 * self._ridge * (1 + _centre(reference, models))
        return Gains(a[:n, :n] / unit, c / unit, floor / unit, 0.0)

    def refit(self, members: Members, weights: Floats) -> Recipe:
        """Fit the members to the reference's predictions, from the expansion's answer."""
        features, shift = self._features, self._shift
        goal = Goal(
            features,
            np.array(members),
            LOSSES[features.task.link],
            self._ridge,
            _centre(self._reference, np.array(members)),
            teacher=self._reference,
        )
        intercepts = shift[:, -1] - shift[:, [self._positions[m] for m in members]] @ weights
        blend = complete(fit_blend(goal, weights, intercepts, Journal(len(features.blocks))))
        return self.recipe(members, blend.weights, blend.intercepts)

    def recipe(self, members: Members, weights: Floats, b: Floats | None = None) -> Recipe:
        problem, features = self._problem, self._features
        b = np.zeros(features.outputs) if b is None else b
        numbers: dict[str, object] = {"clip": features.clip, "intercepts": tuple(b.tolist())}
        if features.task.link == "identity":
            centre = features.centre
            values = problem.predictions[list(members)].compress(features.weights > 0, 1)
            numbers = {
                "intercepts": (float(centre * (1 - weights.sum()) + features.scale * b[0]),),
                "centre": centre,
                # On new rows a member may stray from the others twice as far as any has yet.
                "reach": 2 * float(np.abs(values - median_with_centre(values, centre)).max()),
            }
        return problem.recipe("log_linear", members, weights.tolist(), **numbers)


def _centre(reference: Blend, models: Ints) -> Floats:
    """The weights that the reference is shrunk towards, for some of its models."""
    return reference.goal.centre[np.searchsorted(reference.goal.models, models)]


def _reused(reference: Blend, hessian: Floats, models: Ints) -> Floats:
    """What `block_hessian` would sum to, since the reference is a sum of rows that it has."""
    w, n = reference.weights, len(hessian)
    terms = np.concatenate([w, [w.sum() - 1], reference.intercepts])
    larger = np.empty((n + 1, n + 1))
    larger[:n, :n] = hessian
    larger[n, :n] = larger[:n, n] = hessian @ terms
    larger[n, n] = larger[n, :n] @ terms
    order = np.concatenate([np.searchsorted(reference.goal.models, models), [n, n - 2, n - 1]])
    return larger.take(order, 0).take(order, 1)


def convex_gains(gram: Floats, ridge: float, pull: Floats, useful: Bools) -> Gains:
    """For weights w that sum to 1, at a distance of wᵀ(gram + ridge)w / 2 − pullᵀw.

    A model that is not `useful` gets no weight.
    """
    floor = JITTER * gram.diagonal() + ridge
    gram = gram + np.diag(floor)
    distances = gram.diagonal()
    stiff = 1e3 * min(float(np.median(distances)), 1e3 * distances.min())  # holds Σw at 1
    # Gains count from a model that is far worse than the nearest, so that most start positive.
    nothing = 1 + 4 * distances.min()
    offset = stiff**2 / (stiff + nothing) / 2
    return Gains(gram + stiff, (stiff + pull) * useful, floor, float(offset))


class Convex:
    """A plain weighted average, whose distance from the reference is Hellinger's (or Euclid's)."""

    def __init__(self, problem: Problem, features: Features) -> None:
        self._problem, self._features = problem, features
        self._ridge = RIDGE * ridge_scale(problem, features)

    def gains(self, reference: Blend, models: Ints, journal: Journal) -> Work[Gains]:
        def of_block(block: int) -> Floats:
            gaps = self._gaps(block, models, reference.on(block)[1].mean)
            return gaps @ gaps.T

        self._reference, unit = reference, loss_unit(reference)
        gram = (yield from journal.total(of_block)) / unit
        # A constant can pull an average towards the base rate, but is no model to deploy.
        useful = [m in self._problem.start or self._varies(m) for m in models.tolist()]
        pull = 2 * self._ridge * _centre(reference, models) / unit
        return convex_gains(gram, 2 * self._ridge / unit, pull, np.array(useful))

    def _varies(self, model: int) -> bool:
        p = stored(self._problem.predictions)[model]
        return bool((p[:64] != p[0]).any() or (p != p[0]).any())

    def _gaps(self, block: int, models: Ints, mean: Floats) -> Floats:
        features = self._features
        rows = features.blocks[block]
        root = np.sqrt(features.weights[rows])
        if features.task.link == "identity":
            values, at = features.of(block, models)
            return np.asarray((values[at] - mean) * root)
        p = self._problem.predictions[models, rows].astype(np.float32)
        if features.task.link == "logit":
            p, mean = np.stack([1 - p, p], 1), np.concatenate([1 - mean, mean])
        else:
            p = p.transpose(0, 2, 1)
        return np.asarray((np.sqrt(p) - np.sqrt(mean)) * (2 * root)).reshape(len(models), -1)

    def refit(self, members: Members, weights: Floats) -> Recipe:
        """Minimise the cross-entropy against the reference, from the Hellinger answer.

        That answer gives a weak model too much weight beside one that is nearly certain.
        """
        problem, start = self._problem, weights / weights.sum()
        if not problem.task.has_classes or len(members) == 1:
            return self.recipe(members, start)
        weights, blocks = start, range(len(self._features.blocks))
        for _ in range(_CONVEX_STEPS):
            sums = sum(self._derivatives(block, members, weights) for block in blocks)
            hessian = np.asarray(sums)[1:] + 2 * self._ridge * np.eye(len(members))
            # The rows' total weight is the multiplier that holds Σw at 1.
            slope = self._features.rows - np.asarray(sums)[0] + 2 * self._ridge * (weights - start)
            newton = nonnegative(
                hessian, hessian @ weights - slope, np.arange(len(start)), start > 0
            )
            weights = np.maximum(newton, weights / 3)  # the logarithm is steep near 0
            weights /= weights.sum()
        return self.recipe(members, weights)

    def _derivatives(self, block: int, members: Members, weights: Floats) -> Floats:
        """Of the log-likelihood by the weights: the first in row 0, and then minus the second."""
        features, task = self._features, self._problem.task
        rows = features.blocks[block]
        p = np.array([task.probabilities(self._problem.predictions[m, rows]) for m in members])
        p = p.reshape(len(members), -1).clip(features.clip)
        target = task.probabilities(self._reference.on(block)[1].mean.T)
        mass = (target * features.weights[rows, None]).ravel()
        ratios = p / (weights @ p)
        return np.vstack([ratios @ mass, (ratios * mass) @ ratios.T])

    def recipe(self, members: Members, weights: Floats) -> Recipe:
        return self._problem.recipe("convex", members, weights.tolist())
