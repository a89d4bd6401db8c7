"""How often held-out labels fall at or below each predicted quantile, and whether that is amiss."""

from collections.abc import Sequence

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.library import Library
from qprune.engine.results import Coverage

_STANDARD_ERRORS = 3
"""More than the usual two, as there are many levels and each has its chance of a false alarm."""


class HeldOutCoverage:
    """`quantiles` are [rows, levels], and `clusterings` divide those rows as in the bootstrap."""

    def __init__(
        self, library: Library, rows: Ints, quantiles: Floats, clusterings: Sequence[Ints]
    ) -> None:
        self._levels, self._clusterings = np.array(library.quantiles), clusterings
        labels, weights = library.labels[rows, None], library.relative_weights[rows]
        self._weights = weights / weights.sum()
        self._at_or_below, self._below = labels <= quantiles, labels < quantiles

    def by_level(self) -> list[Coverage]:
        shares = np.minimum(self._weights @ self._at_or_below, 1.0)
        return [
            Coverage(level=level, share=share)
            for level, share in zip(self._levels.tolist(), shares.tolist(), strict=True)
        ]

    def far_off(self) -> list[Coverage]:
        """The levels that miss by more than both chance and a tolerance allow, the furthest first.

        Counts often equal their quantile, so a tie counts on whichever side favours the forecast.
        """
        levels, weights = self._levels, self._weights
        too_low, too_high = levels - weights @ self._at_or_below, weights @ self._below - levels
        covered = np.where(too_low > 0, self._at_or_below, self._below)
        misses = np.maximum(too_low, too_high)
        tolerance = 0.05 + 0.1 * np.minimum(levels, 1 - levels)
        is_far = misses > np.maximum(tolerance, _STANDARD_ERRORS * self._standard_errors(covered))
        coverage = self.by_level()
        return [coverage[k] for k in np.argsort(-misses, kind="stable") if is_far[k]]

    def _standard_errors(self, covered: Floats) -> Floats:
        """Of each level's share: the largest of the binomial one and each clustering's."""
        weights = self._weights
        variances = [self._levels * (1 - self._levels) * (weights @ weights)]
        deviations = weights * (covered - weights @ covered).T
        for clusters in self._clusterings:
            sums = np.array([np.bincount(clusters, of_level) for of_level in deviations])
            count = sums.shape[1]
            variances.append((sums**2).sum(1) * count / (count - 1))
        return np.asarray(np.sqrt(np.max(variances, axis=0)))
