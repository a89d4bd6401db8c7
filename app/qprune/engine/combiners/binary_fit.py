"""The `logistic` combiner's small binary fits, compiled, as `lattice` makes thousands of them.

They have the optimum and the step sizes of `NewtonFit`, but keep the Hessian.
"""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.combiners.newton_fit import INTERCEPT_RIDGE, MOST_STEPS, step_size
from qprune.engine.scoring.jit import kernel, summing_kernel

_STALE_MOVE = 0.5
"""The Hessian is reused until a logit may have moved this far since it was computed."""
_BLOCK = 1024
_JITTER = 1e-6
"""Adding this share of its diagonal keeps a float32 Hessian positive definite."""


class WarmStart(NamedTuple):
    """A binary fit at given coefficients. A subset's children all start from the subset's."""

    logits: Floats
    p: Floats
    hessian: Floats


_step_size = kernel(step_size)


@summing_kernel
def _logits(predictions: Floats, members: Ints, beta: Floats) -> Floats:
    logits = np.full(predictions.shape[1], beta[0])
    for j in range(0, len(members) - 3, 4):  # four at a time, to store a quarter as often
        w, x = predictions[members[j]], predictions[members[j + 1]]
        y, z = predictions[members[j + 2]], predictions[members[j + 3]]
        a, b, c, d = beta[j + 1], beta[j + 2], beta[j + 3], beta[j + 4]
        for i in range(len(x)):
            logits[i] += a * w[i] + b * x[i] + c * y[i] + d * z[i]
    for j in range(len(members) // 4 * 4, len(members)):
        x, a = predictions[members[j]], beta[j + 1]
        for i in range(len(x)):
            logits[i] += a * x[i]
    return logits


@summing_kernel
def _gradient(predictions: Floats, members: Ints, beta: Floats, residuals: Floats) -> Floats:
    gradient = np.empty(len(beta))
    gradient[0] = residuals.sum() + INTERCEPT_RIDGE * beta[0]
    for j, model in enumerate(members):
        x, total = predictions[model], 0.0
        for i in range(len(x)):
            total += x[i] * residuals[i]
        gradient[j + 1] = total + beta[j + 1]
    return gradient


@kernel
def _hessian(predictions: Floats, members: Ints, p: Floats, weights: Floats) -> Floats:
    """In float32, which is enough: the Hessian affects only the steps, not the optimum."""
    n, max_weight = len(members) + 1, weights.max()
    hessian = np.zeros((n, n))
    for start in range(0, len(p), _BLOCK):
        scaled = np.empty((n, min(_BLOCK, len(p) - start)), np.float32)
        root = scaled[0]
        for i in range(len(root)):
            root[i] = np.sqrt(weights[start + i] / max_weight * p[start + i] * (1 - p[start + i]))
        for j, model in enumerate(members):
            x, row = predictions[model, start:], scaled[j + 1]
            for i in range(len(root)):
                row[i] = x[i] * root[i]
        hessian += max_weight * np.dot(scaled, scaled.T)
    for j in range(n):
        hessian[j, j] += (1.0 if j else INTERCEPT_RIDGE) + _JITTER * hessian[j, j]
    return hessian


@summing_kernel
def _sigmoid(logits: Floats) -> Floats:
    """Computes eˣ as (e^(x / 256))²⁵⁶ by a Taylor series, which vectorises where `exp` does not."""
    p = np.empty(len(logits))
    for i in range(len(p)):
        x = min(max(-logits[i], -40.0), 40.0) / 256
        e = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x / 40320))
        e = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * e))))
        for _ in range(8):
            e *= e
        p[i] = 1 / (1 + e)
    return p


@kernel
def warm_start(predictions: Floats, members: Ints, weights: Floats, beta: Floats) -> WarmStart:
    logits = _logits(predictions, members, beta)
    p = _sigmoid(logits)
    return WarmStart(logits, p, _hessian(predictions, members, p, weights))


@kernel
def _extend_hessian(
    predictions: Floats, members: Ints, weights: Floats, parent: WarmStart
) -> Floats:
    """The parent's Hessian with a row and a column for the last member."""
    n, p = len(members), parent.p
    last_only, hessian = np.zeros(n + 1), np.empty((n + 1, n + 1))
    last_only[n] = 1
    weighted_x = weights * p * (1 - p) * predictions[members[-1]]
    border = _gradient(predictions, members, last_only, weighted_x)
    for j in range(n):
        hessian[j, n] = hessian[n, j] = border[j]
        for k in range(n):
            hessian[j, k] = parent.hessian[j, k]
    hessian[n, n] = (1 + _JITTER) * border[n]
    return hessian


@kernel
def fit_binary(
    predictions: Floats,
    members: Ints,
    targets: Floats,
    weights: Floats,
    beta: Floats,
    start: WarmStart,
) -> Floats:
    """Move `beta` (the intercept, then each member's coefficient) to the optimum. Returns p.

    `start` is the fit at `beta`. It may leave out the last member if that has a coefficient of 0.
    """
    logits, p, hessian = start.logits.copy(), start.p.copy(), start.hessian
    if len(hessian) < len(beta):
        hessian = _extend_hessian(predictions, members, weights, start)
    residuals, drift, last_move = np.empty(len(p)), 0.0, 0.0
    for _ in range(MOST_STEPS):
        if drift > _STALE_MOVE:
            hessian, drift = _hessian(predictions, members, p, weights), 0.0
        for i in range(len(p)):
            residuals[i] = weights[i] * (p[i] - targets[i])
        step = np.linalg.solve(hessian, _gradient(predictions, members, beta, residuals))
        change, move = _logits(predictions, members, step), 0.0
        for i in range(len(p)):
            move = max(move, abs(change[i]))
        rate = _step_size(move)
        beta -= rate * step
        # Stop if the next move, estimated as move² / last_move, would be negligible.
        if move < 1e-4 or (move < 1e-2 and move * move < 2e-5 * last_move):
            for i in range(len(p)):
                p[i] -= p[i] * (1 - p[i]) * change[i] * (1 + (p[i] - 0.5) * change[i])
            break
        for i in range(len(p)):
            logits[i] -= rate * change[i]
        p, drift, last_move = _sigmoid(logits), drift + rate * move, move
    return p
