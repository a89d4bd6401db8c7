"""A loss expanded to second order around a blend, as a function of the models' weights."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.jit import summing_kernel
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.losses import Fit

JITTER = 1e-5
"""Adding this share of its diagonal keeps a float32 Gram matrix positive definite."""
INTERCEPT_RIDGE = 2.0
"""Weak, because the intercepts must be able to correct a base rate."""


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
    factor, hessian = np.empty((n, fit.root.size), np.float32), np.empty((n + k, n + k))
    cross = np.empty((n, k))
    _factorise(*features.of(block, models), fit.root, fit.mean, factor, cross)
    if others:
        rest = slice(len(models), n)
        _factorise(
            np.array(others), np.arange(len(others)), fit.root, fit.mean, factor[rest], cross[rest]
        )
    hessian[:n, :n] = factor @ factor.T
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
    values: Floats, rows: Ints, root: Floats, mean: Floats, out: Floats, cross: Floats
) -> None:
    """Fill `out` so that out · outᵀ is the Hessian. For many classes a row is √μ (z − Σ μz)."""
    k, n = root.shape
    centre = np.zeros(n, np.float32)
    for j, row in enumerate(rows):
        if k > 1:
            for i in range(n):
                centre[i] = 0
            for c in range(k):
                z = values[row, c * n :]
                for i in range(n):
                    centre[i] += mean[c, i] * z[i]
        for c in range(k):
            z, scaled, total = values[row, c * n :], out[j, c * n :], np.float32(0)
            for i in range(n):
                value = root[c, i] * (z[i] - centre[i])
                scaled[i] = value
                total += root[c, i] * value
            cross[j, c] = total
