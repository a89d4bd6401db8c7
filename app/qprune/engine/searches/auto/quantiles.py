"""`auto`'s guide for quantiles: a weighted average of all models, fitted to the pinball loss.

A model has one weight for all of its levels. Losses are in shares of the best model's.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.blend import working_set
from qprune.engine.searches.auto.distances import Gains, convex_gains
from qprune.engine.searches.auto.journal import Journal, Work
from qprune.engine.searches.auto.nonnegative import nonnegative
from qprune.engine.searches.auto.prior import by_t_test
from qprune.engine.searches.auto.quadratic import JITTER
from qprune.engine.searches.auto.reference import Reference, leading_mean
from qprune.engine.tasks import pinball_losses

RIDGE = 20.0
"""In losses of the best model on one row, so that it fades as the rows grow."""
PROJECTION_RIDGE = 0.5
INDEPENDENT_ROWS = 50
"""Forecasts' errors go together, so the t-test of the models counts at most this many rows."""
CORNER = 0.1
"""The loss is rounded within this share of a row's typical loss."""
WILD = 10.0
"""A model with this many times the loss of the best allowed one gets no weight.

The tiniest weight on it could correct a bias on these rows, and would be a hazard on new ones.
"""
_BLOCK_VALUES = 2**20
_WILDEST = 1e15
_MOST_STEPS = 15
_TOLERANCE = 1e-5


class _Fit(NamedTuple):
    weights: Floats
    loss: float
    """With the ridge."""
    slopes: Floats
    """Its derivative as the average moves towards each model."""


class QuantileGuide:
    """See `Guide`."""

    def __init__(self, problem: Problem) -> None:
        self._problem, library = problem, problem.library
        self._levels, weights = np.array(library.quantiles), library.relative_weights
        self._rows = int(np.count_nonzero(weights))
        self._shares = weights / self._rows
        step = max(16, _BLOCK_VALUES // (len(library.models) * len(self._levels)))
        self.blocks = [slice(i, i + step) for i in range(0, library.rows, step)]

        self._models = np.array(problem.limits.candidates)
        self._own = own = problem.upload_losses[self._models]
        self._unit = max(float(own.min()), 1e-6 * problem.measure.empty_score) or 1.0
        self._is_tame = own <= WILD * self._unit
        self._ridge = RIDGE / self._rows
        self._typical: dict[int, Floats] = {}

    def fit(self, journal: Journal) -> Work[Reference]:
        """Newton steps within the simplex, each halved until it lowers the penalised loss."""
        centre = yield from by_t_test(
            lambda block: partial(self._row_losses, block),
            self._models,
            lambda block: self._shares[self.blocks[block]],
            self._rows,
            int(self._own.argmin()),
            journal,
            evidence=min(1.0, INDEPENDENT_ROWS / self._rows),
        )
        centre = centre * self._is_tame  # A few huge errors make a t-statistic small.
        self._centre = centre / centre.sum()
        fit = yield from self._measure(leading_mean(self._own), journal)
        for _ in range(_MOST_STEPS):
            move = yield from self._newton_step(fit, journal)
            if -move @ fit.slopes < _TOLERANCE:
                break
            for halvings in range(12):
                trial = yield from self._measure(fit.weights + 0.5**halvings * move, journal)
                if trial.loss < fit.loss:
                    break
            else:
                break
            fit = trial
        self._weights = fit.weights
        return Reference(self._models, fit.weights, fit.slopes)

    def _measure(self, weights: Floats, journal: Journal) -> Work[_Fit]:
        def of_block(block: int) -> Floats:
            errors = self._errors(block, self._models)
            blend = np.tensordot(weights, errors, 1)
            # A recipe sorts each row, so a value is judged at the level of its rank.
            tilt = 0.5 - self._levels[blend.argsort(1, kind="stable").argsort(1)]
            length = np.hypot(blend, CORNER * self._typical_losses(block))
            shares = self._cell_shares(block)
            loss = (shares * (tilt * blend + length / 2)).sum()
            return np.append(np.tensordot(errors, shares * (tilt + blend / length / 2)), loss)

        sums = yield from journal.total(of_block)
        offsets = weights - self._centre
        slopes = sums[:-1] + 2 * self._ridge * offsets
        slopes = np.where(self._is_tame, slopes - slopes @ weights, np.abs(slopes))
        return _Fit(weights, float(sums[-1] + self._ridge * offsets @ offsets), slopes)

    def _newton_step(self, fit: _Fit, journal: Journal) -> Work[Floats]:
        working = working_set(fit.weights, fit.slopes)
        a = yield from self._hessian(self._models[working], fit.weights, self._density, journal)
        a = a + np.diag(JITTER * a.diagonal() + 2 * self._ridge)
        a += 1e3 * a.diagonal().max()  # holds Σw at 1
        w = fit.weights[working]
        best = nonnegative(a, a @ w - fit.slopes[working], np.arange(len(w)), w > 0)
        move = np.zeros_like(fit.weights)
        move[working] = best / best.sum() - w
        return move

    def _hessian(
        self,
        models: Ints,
        weights: Floats,
        curvature: Callable[[int, Floats], Floats],
        journal: Journal,
    ) -> Work[Floats]:
        """As the average with these weights moves towards the models."""

        def of_block(block: int) -> Floats:
            blend = self._blend(block, weights)
            gaps = self._errors(block, models)
            gaps -= blend
            gaps *= np.sqrt(self._cell_shares(block) * curvature(block, blend))
            gaps = gaps.reshape(len(models), -1)
            return gaps @ gaps.T

        return (yield from journal.total(of_block))

    def _density(self, block: int, errors: Floats, bandwidth: float = CORNER) -> Floats:
        """The expected loss curves by the density of errors at 0. This is a kernel's estimate."""
        width = bandwidth * self._typical_losses(block)
        return np.asarray(width / np.pi / (errors**2 + width**2))

    def _level_curvatures(self, journal: Journal) -> Work[Floats]:
        """[levels]: what turns a squared distance from the reference into a share of the loss.

        A row whose typical loss is t has a density of k / t, and squared distances near t².
        """

        def of_block(block: int) -> Floats:
            shares, t = self._shares[self.blocks[block]], self._typical_losses(block)[:, 0]
            density = self._density(block, self._blend(block, self._weights), bandwidth=1.0)
            return np.append((shares * t) @ density, [shares @ t, shares @ t**2])

        sums = yield from journal.total(of_block)
        return np.asarray(sums[:-2] * sums[-2] / sums[-1])

    def gains(self, models: Ints, journal: Journal) -> Work[Gains]:
        self._curvatures = curvatures = yield from self._level_curvatures(journal)
        gram = yield from self._hessian(models, self._weights, lambda *_: curvatures, journal)
        own = self._problem.upload_losses
        best_allowed = max(self._unit, own[list(self._problem.start)].min())
        useful = own[models] <= WILD * best_allowed
        ridge = PROJECTION_RIDGE / self._rows
        centre = self._weights[np.searchsorted(self._models, models)]
        return convex_gains(gram, 2 * ridge, 2 * ridge * centre, useful)

    def recipe(self, members: Members, weights: Floats) -> Recipe:
        return self._problem.recipe("convex", members, weights.tolist())

    def refit(self, members: Members, weights: Floats) -> Recipe:
        return self.recipe(members, weights / weights.sum())

    def distance(self, recipe: Recipe) -> float:
        problem, total = self._problem, 0.0
        for block, rows in enumerate(self.blocks):
            blend = np.sort(self._blend(block, self._weights))
            errors = (
                problem.combine(recipe, rows) - problem.library.labels[rows, None]
            ) / self._unit
            gaps = errors.clip(-_WILDEST, _WILDEST) - blend
            total += float((self._cell_shares(block) * self._curvatures * gaps**2).sum()) / 2
        return total

    def _errors(self, block: int, models: Ints) -> Floats:
        """[models, rows, levels]: the predictions less the labels."""
        rows = self.blocks[block]
        errors = self._problem.predictions[models, rows].astype(np.float64, copy=False)
        errors -= self._problem.library.labels[rows, None]
        errors.clip(-_WILDEST * self._unit, _WILDEST * self._unit, out=errors)
        errors /= self._unit
        return errors

    def _blend(self, block: int, weights: Floats) -> Floats:
        used = weights > 0
        return np.tensordot(weights[used], self._errors(block, self._models[used]), 1)

    def _row_losses(self, block: int, models: Ints) -> Floats:
        """[models, rows]"""
        errors = self._errors(block, models)
        errors.sort()
        zeros = np.zeros(errors.shape[1])
        return np.array([pinball_losses(own, zeros, self._levels.tolist()) for own in errors])

    def _typical_losses(self, block: int) -> Floats:
        """[rows, 1]: the leading models' mean loss. One series may be far larger than another."""
        if block not in self._typical:
            losses = self._row_losses(block, self._models[leading_mean(self._own) > 0])
            self._typical[block] = losses.mean(0).clip(1e-3)[:, None]
        return self._typical[block]

    def _cell_shares(self, block: int) -> Floats:
        return np.asarray(self._shares[self.blocks[block], None] / len(self._levels))
