"""A loss expanded to second order around a blend, as a function of the models' weights."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.jit import summing_kernel
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.losses import Fit

JITTER = 1e-5
"""The share of its diagonal that keeps a float32 Gram matrix positive definite."""
INTERCEPT_RIDGE = 2.0
"""Weak, because the intercepts must be able to correct a base rate."""


class Curvature(NamedTuple):
    """The Hessian of a penalised loss, with the intercepts at their best for any weights."""

    a: Floats
    shift: Floats
    """[outputs, models]: how far the best intercepts fall as each weight rises."""
    inverse: Floats
    """The inverse of the intercepts' own block."""
    floor: Floats
    """The part of the diagonal that does not come from the data."""


def intercept_penalty(outputs: int) -> float:
    """The second derivative of `INTERCEPT_RIDGE` ‖b‖². One log-odds stands for two intercepts."""
    return INTERCEPT_RIDGE * (2 if outputs > 1 else 1)


def block_hessian(
    features: Features, block: int, models: Ints, fit: Fit, extra: Floats | None = None
) -> Floats:
    """One block's Hessian over the models, `extra` as one more, the anchor and the intercepts."""
    others = [] if extra is None else [extra.ravel()]
    if features.anchor is not None:
        others.append(features.anchor[features.blocks[block]])
    n, k = len(models) + len(others), features.outputs
    roots, hessian = np.empty((n, fit.root.size), np.float32), np.empty((n + k, n + k))
    cross = np.empty((n, k))
    _roots(*features.of(block, models), fit.root, fit.mean, roots, cross)
    if others:
        rest = slice(len(models), n)
        _roots(
            np.array(others), np.arange(len(others)), fit.root, fit.mean, roots[rest], cross[rest]
        )
    hessian[:n, :n] = roots @ roots.T
    hessian[:n, n:], hessian[n:, :n] = cross, cross.T
    weighted = fit.root * fit.root
    if k == 1:
        hessian[n, n] = weighted.sum(dtype=np.float64)
    else:
        shared = (weighted @ fit.mean.T).astype(np.float64)
        hessian[n:, n:] = np.diag(shared.sum(1)) - shared
    return hessian


def curvature(features: Features, hessian: Floats, ridge: float, penalised: int) -> Curvature:
    """Add ridge · (‖w‖² + (Σw − 1)²) for the first models, and eliminate the intercepts."""
    k = features.outputs
    n = len(hessian) - k - (features.anchor is not None)
    a, cross = hessian[:n, :n].copy(), hessian[:n, -k:]
    floor = JITTER * a.diagonal()[:penalised] + 2 * ridge
    if features.anchor is not None:
        a += hessian[:n, n, None] + hessian[n, :n] + hessian[n, n]
        cross = cross + hessian[n, -k:]
    a[:penalised, :penalised] += 2 * ridge + np.diag(floor)
    own = hessian[-k:, -k:] + intercept_penalty(k) * np.eye(k)
    inverse = np.linalg.inv(own) if k > 1 else 1 / own
    shift = inverse @ cross.T
    a -= cross @ shift if k > 1 else cross * shift
    return Curvature(a, shift, inverse, floor)


@summing_kernel
def _roots(
    values: Floats, rows: Ints, root: Floats, mean: Floats, out: Floats, cross: Floats
) -> None:
    """Scale each model so that products of two give the Hessian: √μ (z − Σ μz) for many classes."""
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
