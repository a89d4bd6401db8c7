"""Fitting a blend with non-negative weights, by Newton steps over the models that matter."""

from dataclasses import dataclass, field

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.journal import Journal, Work
from qprune.engine.searches.auto.losses import Fit, Loss, squared
from qprune.engine.searches.auto.nonnegative import nonnegative
from qprune.engine.searches.auto.quadratic import block_hessian, curvature, intercept_penalty
from qprune.engine.searches.auto.votes import Terms

_MOST_STEPS = 40
_MOST_WEIGHTS = 256
"""More would cost time and change the blend by less than its own noise."""
_ENTERING = 24
TOLERANCE = 1e-4
"""Stop when a step would remove less than this share of the loss."""


@dataclass(frozen=True)
class Goal:
    """Minimise the loss + ridge · (‖w − centre‖² + (Σw − 1)²) + the intercepts' penalty."""

    features: Features
    models: Ints
    loss: Loss
    ridge: float
    centre: Floats
    teacher: "Blend | None" = None
    """The blend whose predictions are the targets, in place of the labels."""

    def targets(self, block: int) -> Floats:
        return self.teacher.on(block)[1].mean if self.teacher else self.features.labels(block)

    @property
    def is_quadratic(self) -> bool:
        """Whether one Newton step over all the models reaches the optimum."""
        return self.loss is squared and len(self.models) <= _MOST_WEIGHTS


@dataclass(eq=False)
class Blend:
    """A weight for each of the goal's models, and an intercept for each output."""

    goal: Goal
    weights: Floats
    intercepts: Floats
    loss: float = np.inf
    slopes: Floats = field(default_factory=lambda: np.empty(0))
    """The penalised loss's derivatives by the weights and then by the intercepts."""
    hessian: Floats | None = None
    """The loss's, over all of the goal's models, if it is the same for every blend."""
    _fits: dict[int, tuple[Floats, Fit]] = field(default_factory=dict)

    def on(self, block: int) -> tuple[Floats, Fit]:
        """The blend on a block of rows, and how it fits there."""
        if block in self._fits:
            return self._fits[block]
        goal, features, used = self.goal, self.goal.features, self.weights > 0
        f = features.blend(block, goal.models[used], self.weights[used], self.intercepts)
        fit = goal.loss(f, goal.targets(block), features.weights[features.blocks[block]])
        if features.keeps_fits:
            self._fits[block] = f, fit
        return f, fit

    @property
    def terms(self) -> Terms:
        return Terms(self.goal.models, self.weights, self.intercepts)

    @property
    def penalised(self) -> float:
        w, b = self.weights, self.intercepts
        offsets = w - self.goal.centre
        penalty = self.goal.ridge * (offsets @ offsets + (w.sum() - 1) ** 2)
        return float(self.loss + penalty + intercept_penalty(len(b)) * (b @ b) / 2)


def fit_blend(goal: Goal, weights: Floats, intercepts: Floats, journal: Journal) -> Work[Blend]:
    """From a start, take steps that are each halved until they lower the penalised loss."""
    blend = yield from _measure(Blend(goal, weights, intercepts), journal)
    for _ in range(_MOST_STEPS):
        move, shift, predicted_decrease = yield from _newton_step(blend, journal)
        if predicted_decrease < TOLERANCE * max(blend.loss, 1):
            break
        for halvings in range(20):
            rate = 0.5**halvings
            trial = Blend(goal, blend.weights + rate * move, blend.intercepts + rate * shift)
            if (yield from _measure(trial, journal)).penalised < blend.penalised:
                break
        else:
            break
        trial.hessian, blend = blend.hessian, trial
        # Near the optimum, what a Newton step leaves is of the order of this decrease squared.
        if goal.is_quadratic or (rate == 1 and predicted_decrease < 10 * TOLERANCE * blend.loss):
            break
    return blend


def _measure(blend: Blend, journal: Journal) -> Work[Blend]:
    goal, w, b = blend.goal, blend.weights, blend.intercepts
    votes, teacher = goal.features.votes, goal.teacher.terms if goal.teacher else None

    def of_block(block: int) -> Floats:
        if votes:
            return votes[block].loss_and_slopes(blend.terms, teacher)
        fit = blend.on(block)[1]
        slopes = goal.features.products(block, goal.models, fit.slope)
        return np.concatenate([[fit.loss], slopes, fit.slope.sum(1, dtype=np.float64)])

    sums = yield from journal.total(of_block, len(votes))
    penalties = [2 * goal.ridge * (w - goal.centre + w.sum() - 1), intercept_penalty(len(b)) * b]
    blend.loss, blend.slopes = float(sums[0]), sums[1:] + np.concatenate(penalties)
    return blend


def working_set(weights: Floats, slopes: Floats) -> Ints:
    """The weights that a step may move: those in use, and the most promising of the rest."""
    used, entering = np.flatnonzero(weights), np.flatnonzero((weights == 0) & (slopes < 0))
    room = min(max(_ENTERING, len(used) // 2), max(_MOST_WEIGHTS - len(used), 0))
    return np.concatenate([used, entering[slopes[entering].argsort(kind="stable")[:room]]])


def _newton_step(blend: Blend, journal: Journal) -> Work[tuple[Floats, Floats, float]]:
    """The moves of the weights and the intercepts, and the predicted decrease of the loss."""
    goal, weights = blend.goal, blend.weights
    slopes, intercept_slopes = blend.slopes[: len(weights)], blend.slopes[len(weights) :]
    working = np.arange(len(weights)) if goal.is_quadratic else working_set(weights, slopes)

    def of_block(block: int) -> Floats:
        if votes := goal.features.votes:
            return votes[block].hessian(blend.terms, goal.models[working])
        return block_hessian(goal.features, block, goal.models[working], blend.on(block)[1])

    hessian = yield from journal.total(of_block, len(goal.features.votes))
    if goal.is_quadratic:
        blend.hessian = hessian
    a, shift, inverse, _ = curvature(goal.features, hessian, goal.ridge, len(working))
    slope, w = slopes[working] - intercept_slopes @ shift, weights[working]
    step = nonnegative(a, a @ w - slope, np.arange(len(w)), w > 0) - w
    move = np.zeros_like(weights)
    move[working] = step
    own_step = inverse @ intercept_slopes
    predicted_decrease = intercept_slopes @ own_step / 2 - step @ (slope + a @ step / 2)
    return move, -own_step - shift @ step, float(predicted_decrease)
