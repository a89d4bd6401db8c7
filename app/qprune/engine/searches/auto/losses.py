"""The smooth losses that a blend is fitted to, as negative log-likelihoods in nats."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from qprune.engine.arrays import Floats

_CORNER = 0.3
"""Where `absolute` turns from a parabola into a line, in errors of the best model."""


class Fit(NamedTuple):
    """A blend against its targets on a block of rows. Arrays are float32 [outputs, rows]."""

    loss: float
    mean: Floats
    """The blend on the targets' scale."""
    slope: Floats
    """The weighted loss's derivative by the blend."""
    root: Floats
    """The square root of its second derivative; beyond two classes, of weight × `mean`."""


Loss: TypeAlias = Callable[[Floats, Floats, Floats], Fit]
"""Takes the blend, the targets and the row weights."""


def _total(by_row: Floats, weights: Floats) -> float:
    return float((by_row * weights).sum(dtype=np.float64))


def logistic(f: Floats, targets: Floats, weights: Floats) -> Fit:
    odds = np.exp(-np.abs(f))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    mean = np.maximum(odds, f > 0) * larger  # `larger` or `smaller`, without a branch
    loss = _total(np.maximum(f, 0) - f * targets - np.log(larger), weights)
    return Fit(loss, mean, weights * (mean - targets), np.sqrt(weights * smaller * larger))


def multinomial(f: Floats, targets: Floats, weights: Floats) -> Fit:
    f = f - f.max(0)
    mean = np.exp(np.maximum(f, -40))  # subnormal numbers are slow
    total = mean.sum(0)
    mean /= total
    loss = _total(np.log(total) - (f * targets).sum(0), weights)
    return Fit(loss, mean, weights * (mean - targets), np.sqrt(weights * mean))


def squared(f: Floats, targets: Floats, weights: Floats) -> Fit:
    error = f - targets
    return Fit(_total(error * error, weights) / 2, f, weights * error, np.sqrt(weights)[None])


def absolute(f: Floats, targets: Floats, weights: Floats) -> Fit:
    """The pseudo-Huber loss. Its curvature is taken halfway (in logs) to that of an upper bound."""
    error = f - targets
    length = np.sqrt(_CORNER**2 + error * error)
    loss = _total(length - _CORNER, weights)
    return Fit(loss, f, weights * error / length, np.sqrt(weights * _CORNER) / length)
