"""Friedman's test and Nemenyi's critical difference, across libraries (Demšar 2006)."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from qprune.compare.curves import Comparison
from qprune.engine.arrays import Floats
from qprune.engine.spec.metrics import METRICS

ALPHA = 0.05


@dataclass(frozen=True)
class MeanRanks:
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
    """Rank [libraries, methods], where lower is better. Both number two or more."""
    n, k = losses.shape
    # Equal ensembles can differ in the last bits, by the order of a sum.
    scale = np.abs(losses).max(1, keepdims=True)
    ranks = stats.rankdata((losses / np.where(scale > 0, scale, 1)).round(12), axis=1)
    centred = ranks - (k + 1) / 2
    if not centred.any():
        p_value = 1.0
    elif k == 2:
        # Friedman's test of two methods is the sign test, which has an exact form.
        wins, decided = int((centred[:, 0] < 0).sum()), int((centred[:, 0] != 0).sum())
        p_value = stats.binomtest(wins, decided).pvalue
    else:
        p_value = stats.friedmanchisquare(*ranks.T).pvalue
    q = stats.studentized_range.ppf(1 - ALPHA, k, np.inf) / np.sqrt(2)
    return MeanRanks(
        ranks=dict(sorted(zip(methods, ranks.mean(0).tolist(), strict=True), key=lambda m: m[1])),
        libraries=n,
        test="sign test" if k == 2 else "Friedman",
        p_value=float(p_value),
        critical_difference=float(q * np.sqrt(k * (k + 1) / (6 * n))),
    )


def rank_areas(comparison: Comparison, metric: str) -> dict[str, MeanRanks]:
    """The rankings by auEPC and by auESC; none with one library or one method.

    Repeats share their rows, so they cannot stand in for libraries.
    """
    rows = list(comparison.values())
    methods = list(rows[0])
    if len(rows) < 2 or len(methods) < 2:
        return {}
    sign = -1 if METRICS[metric].higher_is_better else 1
    scores = np.array([[row[m].score.area.value for m in methods] for row in rows])
    sizes = np.array([[row[m].relative_size.area.value for m in methods] for row in rows])
    return {"auEPC": rank(methods, sign * scores), "auESC": rank(methods, sizes)}
