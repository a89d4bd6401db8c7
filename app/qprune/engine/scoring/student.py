"""Quantiles of Student's t. Importing scipy's would take longer than a small job does."""

import math
from functools import lru_cache

import numpy as np

_STEPS = 512
_SIMPSON = np.array([1, *[4, 2] * (_STEPS // 2 - 1), 4, 1]) / (3 * _STEPS)


@lru_cache(maxsize=64)
def t_quantile(freedom: int, level: float) -> float:
    """For a level from 0.5 to 0.999.

    With t = √freedom · tan θ, the density of θ is proportional to cos θ ^ (freedom − 1). That only
    falls, so Newton's method on its integral, started at 0, never overshoots.
    """
    peak = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    angle, step = 0.0, math.inf
    while step > 1e-9 * angle:
        density = peak * np.cos(np.linspace(0, angle, _STEPS + 1)) ** (freedom - 1)
        step = (level - 0.5 - angle * (density @ _SIMPSON)) / density[-1]
        angle += step
    return math.sqrt(freedom) * math.tan(angle)
