"""Trials as curves over the pool's size, and the areas under them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from qprune.compare.trials import Trial
from qprune.engine.arrays import Floats


class Mean(NamedTuple):
    """A mean over the repeats, with its standard error if there are several."""

    value: float
    error: float | None


def _mean(values: Floats) -> Mean:
    error = float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return Mean(float(values.mean()), error)


@dataclass(frozen=True)
class PoolCurve:
    """One quantity by pool."""

    pools: list[int]
    values: Floats
    """[pools, repeats]"""

    @property
    def points(self) -> list[Mean]:
        return [_mean(repeats) for repeats in self.values]

    @property
    def area(self) -> Mean:
        """By trapezoids, with the pools scaled to [0, 1]. A single pool's is its height."""
        if len(self.pools) == 1:
            return self.points[0]
        areas = np.trapezoid(self.values, self.pools, axis=0) / (self.pools[-1] - self.pools[0])
        return _mean(np.asarray(areas))


class Curves(NamedTuple):
    """One method on one library. The areas are auEPC and auESC."""

    score: PoolCurve
    relative_size: PoolCurve


Comparison: TypeAlias = dict[str, dict[str, Curves]]
"""By library, then by method."""


def to_curves(trials: Iterable[Trial]) -> Comparison:
    """Gather trials, keeping the order of their libraries and methods."""
    grouped: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        grouped[trial.library, trial.method].append(trial)
    comparison: Comparison = {}
    for (library, method), own in grouped.items():
        own.sort(key=lambda trial: (trial.pool, trial.repeat))
        pools = sorted({trial.pool for trial in own})
        comparison.setdefault(library, {})[method] = Curves(
            PoolCurve(pools, np.reshape([trial.test_score for trial in own], (len(pools), -1))),
            PoolCurve(pools, np.reshape([trial.relative_size for trial in own], (len(pools), -1))),
        )
    return comparison
