"""How often held-out labels fall at or below each predicted quantile, and whether that is amiss."""

from collections.abc import Sequence

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.library import Library
from qprune.engine.results import Coverage

_STANDARD_ERRORS = 3
"""More than the usual two, as there are many levels and each has its chance of a false alarm."""


def coverage(
    library: Library, rows: Ints, quantiles: Floats, clusterings: Sequence[Ints]
) -> tuple[list[Coverage], list[Coverage]]:
    """Every level; and those that miss by more than chance and a tolerance, the furthest first.

    `quantiles` are [rows, levels], and `clusterings` divide those rows as in the bootstrap.
    """
    levels, labels = np.array(library.quantiles), library.labels[rows, None]
    weights = library.relative_weights[rows]
    weights = weights / weights.sum()
    at_or_below, below = labels <= quantiles, labels < quantiles
    shares = np.minimum(weights @ at_or_below, 1.0).tolist()
    every = [Coverage(level=level, share=shares[k]) for k, level in enumerate(library.quantiles)]

    # Counts often equal their quantile, so a tie counts on whichever side favours the forecast.
    too_low, too_high = levels - weights @ at_or_below, weights @ below - levels
    covered, misses = np.where(too_low > 0, at_or_below, below), np.maximum(too_low, too_high)
    # A share's variance is the largest of the binomial one and each clustering's.
    variance = levels * (1 - levels) * (weights @ weights)
    deviations = weights * (covered - weights @ covered).T
    for clusters in clusterings:
        sums = np.array([np.bincount(clusters, of_level) for of_level in deviations])
        variance = np.maximum(variance, (sums**2).sum(1) * sums.shape[1] / (sums.shape[1] - 1))
    tolerance = 0.05 + 0.1 * np.minimum(levels, 1 - levels)
    is_far = misses > np.maximum(tolerance, _STANDARD_ERRORS * np.sqrt(variance))
    return every, [every[k] for k in np.argsort(-misses, kind="stable") if is_far[k]]
