"""The statistics of trials: curves over the pool's size, their areas, and ranks by area."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from qprune.compare.trials import Trial
from qprune.engine.arrays import Floats
from qprune.engine.spec.metrics import METRICS

ALPHA = 0.05


class Mean(NamedTuple):
    """A mean over the repeats, with its standard error if there are several."""

    value: float
    error: float | None


def _mean(values: Floats) -> Mean:
    error = float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return Mean(float(values.mean()), error)


class Curve:
    """One quantity by pool, from its values for each pool's repeats in turn."""

    def __init__(self, pools: list[int], values: Sequence[float]) -> None:
        by_pool = np.reshape(values, (len(pools), -1))
        self.pools, self.points = pools, [_mean(repeats) for repeats in by_pool]
        self.area = self.points[0]
        """By trapezoids, with the pools scaled to [0, 1]. A single pool's is its height."""
        if span := pools[-1] - pools[0]:
            self.area = _mean(np.asarray(np.trapezoid(by_pool, pools, axis=0) / span))


Curves = dict[str, dict[str, Curve]]
"""By library, then by method."""


class MeanRanks(NamedTuple):
    """Methods by mean rank, the best first."""

    ranks: dict[str, float]
    libraries: int
    test: str
    p_value: float
    critical_difference: float

    @property
    def ties(self) -> list[list[str]]:
        """The longest runs of methods that the tests cannot tell apart."""
        names, ranks = list(self.ranks), list(self.ranks.values())
        if self.p_value >= ALPHA:
            return [names]
        runs, reached = [], 0
        for first, rank in enumerate(ranks):
            end = sum(other - rank < self.critical_difference for other in ranks)
            if end > max(reached, first + 1):
                runs.append(names[first:end])
            reached = end
        return runs


def rank(methods: list[str], losses: Floats) -> MeanRanks:
    """The tests of Friedman and Nemenyi (Demšar 2006), on losses as [libraries, methods]."""
    n, k = losses.shape
    # Equal ensembles can differ in the last bits, by the order of a sum.
    scale = np.abs(losses).max(1, keepdims=True)
    ranks = stats.rankdata((losses / np.where(scale > 0, scale, 1)).round(12), axis=1)
    centred = ranks - (k + 1) / 2
    test = "sign test" if k == 2 else "Friedman"
    if not centred.any():
        p_value = 1.0
    elif k == 2:
        # Friedman's test of two methods is the sign test, which has an exact form.
        wins, decided = int((centred[:, 0] < 0).sum()), int((centred[:, 0] != 0).sum())
        p_value = stats.binomtest(wins, decided).pvalue
    else:
        p_value = stats.friedmanchisquare(*ranks.T).pvalue
    q = stats.studentized_range.ppf(1 - ALPHA, k, np.inf) / math.sqrt(2)
    means = sorted(zip(methods, ranks.mean(0).tolist(), strict=True), key=lambda mean: mean[1])
    return MeanRanks(dict(means), n, test, float(p_value), q * math.sqrt(k * (k + 1) / (6 * n)))


class Results:
    """All that a comparison reports. The `unranked` methods are left out of the rank tests."""

    def __init__(self, trials: Sequence[Trial], unranked: Container[str] = ()) -> None:
        self.trials, self.metric = trials, trials[0].metric
        self.higher_is_better = METRICS[self.metric].higher_is_better
        better = "higher" if self.higher_is_better else "lower"
        self.score_label = f"test {self.metric}, {better} is better"
        self.scores: Curves = defaultdict(dict)
        self.sizes: Curves = defaultdict(dict)
        runs = defaultdict(list)
        for trial in trials:
            runs[trial.library, trial.method].append(trial)
        for (library, method), own in runs.items():
            own.sort(key=lambda trial: (trial.pool, trial.repeat))
            pools = sorted({trial.pool for trial in own})
            self.scores[library][method] = Curve(pools, [trial.test_score for trial in own])
            self.sizes[library][method] = Curve(pools, [trial.relative_size for trial in own])
        self.rankings: dict[str, MeanRanks] = {}
        methods = [method for method in self.scores[library] if method not in unranked]
        # Repeats share their rows, so they cannot stand in for libraries.
        if len(self.scores) > 1 and len(methods) > 1:
            sign = -1 if self.higher_is_better else 1
            self.rankings["auEPC"] = rank(methods, sign * _areas(self.scores, methods))
            self.rankings["auESC"] = rank(methods, _areas(self.sizes, methods))


def _areas(curves: Curves, methods: list[str]) -> Floats:
    return np.array([[own[method].area.value for method in methods] for own in curves.values()])
