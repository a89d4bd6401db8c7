"""Compiled L2-penalised logistic regression (C = 1, intercepts free) from a given start.

There is no line search. A Newton step is sure to lower the loss if its largest change of a logit,
d, is below `_SAFE_MOVE`, or if the step is scaled by log(1 + d) / d (Sun and Tran-Dinh 2019).
"""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.jit import kernel, summing_kernel

_SAFE_MOVE = 1.5
_STALE_MOVE = 0.5
"""The Hessian is reused until a logit may have moved this far since it was computed."""
MOST_STEPS = 200
_BLOCK = 1024
_JITTER = 1e-6
"""Adding this share of its diagonal keeps a float32 Hessian positive definite."""
INTERCEPT_RIDGE = 1e-8
"""A penalty that keeps the intercept of a class without rows finite."""


class WarmStart(NamedTuple):
    """A binary fit at given coefficients. A subset's children all start from the subset's."""

    logits: Floats
    p: Floats
    hessian: Floats


@kernel
def step_size(move: float) -> float:
    return 1.0 if move < _SAFE_MOVE else float(np.log1p(move) / move)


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
        block = np.dot(scaled, scaled.T)
        for j in range(n):
            for k in range(n):
                hessian[j, k] += max_weight * block[j, k]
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
    weighted_x, last_only = np.empty(len(p)), np.zeros(n + 1)
    for i in range(len(p)):
        weighted_x[i] = weights[i] * p[i] * (1 - p[i]) * predictions[members[-1], i]
    last_only[n] = 1
    border, hessian = (
        _gradient(predictions, members, last_only, weighted_x),
        np.empty((n + 1, n + 1)),
    )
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
    steps: int,
) -> Floats:
    """Move `beta` (the intercept, then each member's coefficient) to the optimum. Returns p.

    `start` is the fit at `beta`. It may leave out the last member if that has a coefficient of 0.
    """
    logits, p, hessian = start.logits.copy(), start.p.copy(), start.hessian
    if len(hessian) < len(beta):
        hessian = _extend_hessian(predictions, members, weights, start)
    residuals, drift, last_move = np.empty(len(p)), 0.0, 0.0
    for _ in range(steps):
        if drift > _STALE_MOVE:
            hessian, drift = _hessian(predictions, members, p, weights), 0.0
        for i in range(len(p)):
            residuals[i] = weights[i] * (p[i] - targets[i])
        step = np.linalg.solve(hessian, _gradient(predictions, members, beta, residuals))
        change, move = _logits(predictions, members, step), 0.0
        for i in range(len(p)):
            move = max(move, abs(change[i]))
        rate = step_size(move)
        for j in range(len(beta)):
            beta[j] -= rate * step[j]
        # Stop if the next move, estimated as move² / last_move, would be negligible.
        if move < 1e-4 or (move < 1e-2 and move * move < 2e-5 * last_move):
            for i in range(len(p)):
                p[i] -= p[i] * (1 - p[i]) * change[i] * (1 + (p[i] - 0.5) * change[i])
            break
        for i in range(len(p)):
            logits[i] -= rate * change[i]
        p, drift, last_move = _sigmoid(logits), drift + rate * move, move
    return p


@kernel
def _softmax(logits: Floats, p: Floats) -> None:
    for i in range(len(p)):
        largest, total = -np.inf, 0.0
        for c in range(p.shape[1]):
            largest = max(largest, logits[i, c])
        for c in range(p.shape[1]):
            p[i, c] = np.exp(logits[i, c] - largest)
            total += p[i, c]
        for c in range(p.shape[1]):
            p[i, c] /= total


@kernel
def _backpropagate(x: Floats, by_logit: Floats, beta: Floats) -> Floats:
    """From derivatives by the logits to those by the coefficients, with the penalty's added."""
    result: Floats = np.dot(x.T, by_logit)
    for j in range(len(beta)):
        for c in range(beta.shape[1]):
            result[j, c] += (1.0 if j else INTERCEPT_RIDGE) * beta[j, c]
    return result


@summing_kernel
def _hessian_times(x: Floats, p: Floats, weights: Floats, direction: Floats) -> Floats:
    change = np.dot(x, direction)
    for i in range(len(p)):
        mean = 0.0
        for c in range(p.shape[1]):
            mean += p[i, c] * change[i, c]
        for c in range(p.shape[1]):
            change[i, c] = weights[i] * p[i, c] * (change[i, c] - mean)
    return _backpropagate(x, change, direction)


@summing_kernel
def _add_to(a: Floats, scale: float, b: Floats, keep: float) -> None:
    """a = keep · a + scale · b, in place."""
    for j in range(len(a)):
        for c in range(a.shape[1]):
            a[j, c] = keep * a[j, c] + scale * b[j, c]


@kernel
def _inner(a: Floats, b: Floats) -> float:
    return float(np.dot(a.ravel(), b.ravel()))


@kernel
def _newton_step(
    x: Floats, p: Floats, weights: Floats, gradient: Floats, preconditioner: Floats
) -> Floats:
    """Preconditioned conjugate gradients, which never form the Hessian (of size classes⁴)."""
    step, residual = np.zeros(gradient.shape), gradient.copy()
    direction = np.dot(preconditioner, residual)
    first_norm = norm = _inner(residual, direction)
    for _ in range(100):
        if norm <= 1e-3 * first_norm or norm < 1e-18:
            break
        hessian_dir = _hessian_times(x, p, weights, direction)
        length = norm / _inner(direction, hessian_dir)
        _add_to(step, length, direction, 1.0)
        _add_to(residual, -length, hessian_dir, 1.0)
        preconditioned = np.dot(preconditioner, residual)
        norm, last_norm = _inner(residual, preconditioned), norm
        _add_to(direction, 1.0, preconditioned, norm / last_norm)
    return step


@kernel
def fit_multinomial(
    x: Floats, labels: Ints, weights: Floats, preconditioner: Floats, beta: Floats, steps: int
) -> Floats:
    """Move `beta` [features, classes] to the optimum. Returns p.

    Feature 0 is constant. `preconditioner` is roughly the inverse Hessian of one class.
    """
    logits = np.dot(x, beta)
    p, residuals = np.empty(logits.shape), np.empty(logits.shape)
    for _ in range(steps):
        _softmax(logits, p)
        for i in range(len(p)):
            for c in range(p.shape[1]):
                residuals[i, c] = weights[i] * (p[i, c] - (c == labels[i]))
        step = _newton_step(x, p, weights, _backpropagate(x, residuals, beta), preconditioner)
        change, move, p_move = np.dot(x, step), 0.0, 0.0
        for i in range(len(p)):
            mean = 0.0
            for c in range(p.shape[1]):
                mean += p[i, c] * change[i, c]
            for c in range(p.shape[1]):
                move = max(move, abs(change[i, c] - mean))
                p_move = max(p_move, p[i, c] * abs(change[i, c] - mean))
        if p_move < 1e-5:
            break
        _add_to(beta, -step_size(move), step, 1.0)
        _add_to(logits, -step_size(move), change, 1.0)
    return p
