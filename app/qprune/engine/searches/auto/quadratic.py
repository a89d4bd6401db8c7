"""A loss expanded to second order around a blend, as a function of the models' weights."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.jit import summing_kernel
from qprune.engine.searches.auto.features import Block, Features
from qprune.engine.searches.auto.gram import LINE, Gram
from qprune.engine.searches.auto.losses import Fit

JITTER = 1e-5
"""Adding this share of its diagonal keeps a float32 Gram matrix positive definite."""
INTERCEPT_RIDGE = 2.0
"""Weak, because the intercepts must be able to correct a base rate."""
_STRIP_VALUES = 3 * 2**16
"""So much of a Hessian's factor is made at a time, and used while it is in a core's own cache."""
_FEWEST_ROWS = 256


class Curvature(NamedTuple):
    """The Hessian of a penalised loss in the weights, with the intercepts kept at their optimum."""

    hessian: Floats
    intercept_shift: Floats
    """[outputs, models]: how far the optimal intercepts fall as each weight rises by 1."""
    intercept_inverse: Floats
    """The inverse of the intercepts' block of the full Hessian."""
    floor: Floats
    """The part of the diagonal that comes from the ridge and the jitter, not from the data."""


def intercept_penalty(outputs: int) -> float:
    """The second derivative of `INTERCEPT_RIDGE` ‖b‖². One log-odds stands for two intercepts."""
    return INTERCEPT_RIDGE * (2 if outputs > 1 else 1)


def block_hessian(
    features: Features, block: int, models: Ints, fit: Fit, extra: Floats | None = None
) -> Floats:
    """The Hessian on a block of rows. Its order is: models, `extra`, anchor, intercepts."""
    others = [] if extra is None else [extra.ravel()]
    if features.anchor is not None:
        others.append(features.anchor[features.blocks[block]])
    n, k = len(models) + len(others), features.outputs
    values, rows = features.of(block, models), fit.root.shape[1]
    more, rest = Block(np.array(others), np.arange(len(others))), slice(len(models), n)
    step = min(rows, max(_FEWEST_ROWS, _STRIP_VALUES // (n * k) // LINE * LINE))
    gram, cross, hessian = Gram(n, k * step), np.zeros((n, k)), np.empty((n + k, n + k))
    for start in range(0, rows, step):
        width = min(step, rows - start)
        factor = gram.strip(k * width)
        _factorise(*values, fit.root, fit.mean, start, width, factor, cross)
        if others:
            _factorise(*more, fit.root, fit.mean, start, width, factor[rest], cross[rest])
        gram.add(factor)
    hessian[:n, :n] = gram.total()
    hessian[:n, n:], hessian[n:, :n] = cross, cross.T
    weighted = fit.root * fit.root
    if k == 1:
        hessian[n, n] = weighted.sum(dtype=np.float64)
    else:
        outer = (weighted @ fit.mean.T).astype(np.float64)
        hessian[n:, n:] = np.diag(outer.sum(1)) - outer
    return hessian


def curvature(features: Features, hessian: Floats, ridge: float, penalised: int) -> Curvature:
    """Add ridge · (‖w‖² + (Σw − 1)²) on the first `penalised` weights; eliminate the intercepts."""
    k = features.outputs
    n = len(hessian) - k - (features.anchor is not None)
    a, cross = hessian[:n, :n].copy(), hessian[:n, -k:]
    floor = JITTER * a.diagonal()[:penalised] + 2 * ridge
    if features.anchor is not None:
        a += hessian[:n, n, None] + hessian[n, :n] + hessian[n, n]
        cross = cross + hessian[n, -k:]
    a[:penalised, :penalised] += 2 * ridge + np.diag(floor)
    intercept_block = hessian[-k:, -k:] + intercept_penalty(k) * np.eye(k)
    inverse = np.linalg.inv(intercept_block) if k > 1 else 1 / intercept_block
    shift = inverse @ cross.T
    a -= cross @ shift if k > 1 else cross * shift
    return Curvature(a, shift, inverse, floor)


@summing_kernel
def _factorise(
    values: Floats,
    rows: Ints,
    root: Floats,
    mean: Floats,
    start: int,
    n: int,
    out: Floats,
    cross: Floats,
) -> None:
    """Fill `out` so that out · outᵀ is the Hessian on `n` rows, and add to `cross`.

    For many classes a row of `out` is √μ (z − Σ μz).
    """
    k, stride = root.shape
    centre = np.zeros(n, np.float32)
    for j, row in enumerate(rows):
        if k > 1:
            for i in range(n):
                centre[i] = 0
            for c in range(k):
                z, shares = values[row, c * stride + start :], mean[c, start:]
                for i in range(n):
                    centre[i] += shares[i] * z[i]
        for c in range(k):
            z, roots = values[row, c * stride + start :], root[c, start:]
            scaled, total = out[j, c * n :], np.float32(0)
            for i in range(n):
                value = roots[i] * (z[i] - centre[i])
                scaled[i] = value
                total += roots[i] * value
            cross[j, c] += total
