"""Fitting blends with non-negative weights, by Newton steps over the models that matter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.journal import Journal, Work
from qprune.engine.searches.auto.features import Blend, Features
from qprune.engine.searches.auto.gains import nonnegative

INTERCEPT_RIDGE = 2.0
"""Weak, because the intercepts must be able to correct a base rate."""
TOLERANCE = 1e-4
"""A fit ends with a step that removes less than this share of the loss."""
_PROJECTION_TOLERANCE = 0.005
"""The same for a log loss against a teacher, which is so smooth that such a step leaves little."""
_FOLD_TOLERANCE = 0.01
"""A fold's last step must also remove less than this share of what all its steps did. It starts
from a fit that has seen its held-out rows, and has to leave that behind."""
_MOST_STEPS = 40
_MOST_HALVINGS = 20
_MOST_WEIGHTS = 256
"""More would cost time and change the blend by less than its own noise."""
_ENTERING = 24


@dataclass(frozen=True)
class Goal:
    """Each fit minimises its loss + ridge · (‖w − centre‖² + (Σw − 1)²) + the intercepts' ridge."""

    features: Features
    row_weights: Floats
    """[fits, rows]. Several fits are folds: each row is left out of exactly one of them."""
    ridges: Floats
    centres: Floats
    """[fits, models]"""
    allowed: Bools
    """[fits, models]: the models that may have weight."""
    shared: Blend | None = None
    """Where folds take their Hessians. Their slopes are their own, and so is their optimum."""


class Quadratic(NamedTuple):
    """A loss to second order in a move v of the weights, with the intercepts at their optimum.

    The loss changes by vᵀav / 2 + slopeᵀv, and the intercepts move by `own_move` − `shift` v.
    """

    a: Floats
    slope: Floats
    floor: Floats
    """The part of the diagonal that comes from the ridge and the jitter, not from the data."""
    shift: Floats
    own_move: Floats


def quadratic(features: Features, hessian: Floats, slopes: Floats, ridge: float) -> Quadratic:
    """Add the ridges' curvature to a Hessian, and eliminate the intercepts."""
    k = features.intercepts
    n = len(hessian) - k
    cross, floor = hessian[n:, :n], features.jitter * hessian.diagonal()[:n] + 2 * ridge
    solved = np.linalg.solve(
        hessian[n:, n:] + _intercept_penalty(k) * np.eye(k), np.column_stack([cross, slopes[n:]])
    )
    a = hessian[:n, :n] + 2 * ridge + np.diag(floor) - cross.T @ solved[:, :n]
    return Quadratic(a, slopes[:n] - solved[:, n] @ cross, floor, solved[:, :n], -solved[:, n])


def _intercept_penalty(intercepts: int) -> float:
    """The second derivative of `INTERCEPT_RIDGE` ‖b‖². One log-odds stands for two intercepts."""
    return INTERCEPT_RIDGE * (2 if intercepts > 1 else 1)


def hessians(
    features: Features, at: Blend, models: Ints, row_weights: Floats, journal: Journal
) -> Work[Floats]:
    """Each fit's Hessian on its own rows. Folds add up the parts that the others hold out."""
    folds = len(row_weights)

    def of_block(block: int) -> Floats:
        weights = row_weights[:, features.fit_blocks[block]]
        parts = weights if folds == 1 else weights.max(0) - weights
        return features.hessians(block, at, models, parts)

    sums = yield from journal.add_up(of_block, len(features.fit_blocks))
    return sums if folds == 1 else np.tensordot(1 - np.eye(folds), sums, 1)


def fit(goal: Goal, start: Blend, journal: Journal) -> Work[tuple[Blend, Floats, Floats]]:
    """Take Newton steps, each halved until it lowers the penalised loss.

    Also returns the losses, and the penalised ones' slopes by the weights before the last step.
    """
    n, points = len(start.models), np.hstack([start.weights, start.intercepts])

    def blend_at(points: Floats) -> Blend:
        return Blend(start.models, points[:, :n], points[:, n:])

    values, losses, slopes = yield from _measure(goal, start, journal)
    first_values, going = values.copy(), np.ones(len(points), bool)
    is_projection = goal.features.teacher and not goal.features.is_average
    for _ in range(_MOST_STEPS):
        steps = _newton_steps(goal, blend_at(points), slopes, going, journal)
        gains, moves = np.hsplit((yield from journal.once(steps)), [1])
        least = (_PROJECTION_TOLERANCE if is_projection else TOLERANCE) * np.maximum(losses, 1)
        if goal.shared:
            least = np.clip(_FOLD_TOLERANCE * (first_values - values), TOLERANCE, least)
        ending = going & (gains[:, 0] < least)
        points[ending] += moves[ending]
        going &= ~ending
        rates = going.astype(float)
        for _ in range(_MOST_HALVINGS):
            if not rates.any():
                break
            trial = points + rates[:, None] * moves
            measured = yield from _measure(goal, blend_at(trial), journal)
            better = (rates > 0) & (measured[0] < values)
            for old, new in zip((points, values, losses, slopes), (trial, *measured), strict=True):
                old[better] = new[better]
            rates = np.where(better, 0, rates / 2)
        going &= rates == 0
        if not going.any():
            break
    return blend_at(points), losses, slopes[:, :n]


def _measure(goal: Goal, blend: Blend, journal: Journal) -> Work[tuple[Floats, Floats, Floats]]:
    """Each fit's penalised loss, its loss, and the derivatives of the penalised one."""
    features, w, b = goal.features, blend.weights, blend.intercepts

    def of_block(block: int) -> Floats:
        weights = goal.row_weights[:, features.fit_blocks[block]]
        return features.slopes(block, blend, weights)

    sums = yield from journal.total(of_block, len(features.fit_blocks))
    offsets, excess, of_intercepts = w - goal.centres, w.sum(1) - 1, _intercept_penalty(b.shape[1])
    penalties = goal.ridges * ((offsets**2).sum(1) + excess**2) + of_intercepts * (b**2).sum(1) / 2
    pulls = 2 * goal.ridges[:, None] * (offsets + excess[:, None])
    slopes = sums[:, 1:] + np.hstack([pulls, of_intercepts * b])
    if features.is_average:  # a weight can only grow at the cost of the others
        slopes -= (slopes * w).sum(1, keepdims=True)
    return sums[:, 0] + penalties, sums[:, 0].copy(), slopes


def _working_set(weights: Floats, slopes: Floats, allowed: Bools) -> Bools:
    """The weights that a step may move: those in use, and the most promising of the rest."""
    working = weights > 0
    used, entering = int(working.sum()), np.flatnonzero(allowed & ~working & (slopes < 0))
    room = min(max(_ENTERING, used // 2), max(_MOST_WEIGHTS - used, 0))
    working[entering[slopes[entering].argsort(kind="stable")[:room]]] = True
    return working


def _newton_steps(
    goal: Goal, blend: Blend, slopes: Floats, going: Bools, journal: Journal
) -> Work[Floats]:
    """For each fit that is `going`: the predicted gain, then the move of weights and intercepts."""
    features, n = goal.features, len(blend.models)
    working = np.array(list(map(_working_set, blend.weights, slopes[:, :n], goal.allowed)))
    working[:, 0] |= ~working.any(1)
    needed, intercepts = working[going].any(0), np.ones(features.intercepts, bool)
    at, models = goal.shared or blend, blend.models[needed]
    of_fits = yield from hessians(features, at, models, goal.row_weights, journal)
    steps = np.zeros((len(slopes), 1 + slopes.shape[1]))
    for i in np.flatnonzero(going):
        moving, own = np.append(working[i], intercepts), np.append(working[i, needed], intercepts)
        a, slope, _, shift, own_move = quadratic(
            features, of_fits[i][own][:, own], slopes[i, moving], goal.ridges[i]
        )
        w = blend.weights[i, working[i]]
        stiff = a + 1e3 * a.diagonal().max() if features.is_average else a  # holds Σw at 1
        best = nonnegative(stiff, stiff @ w - slope, w > 0)
        move = (best / best.sum() if features.is_average else best) - w
        steps[i, 0] = -own_move @ slopes[i, n:] / 2 - move @ (slope + a @ move / 2)
        steps[i, 1:][moving] = np.append(move, own_move - shift @ move)
    return steps
