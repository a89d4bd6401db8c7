"""The contenders' held-out scores on each series, and how two of them compare."""

import time

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.results import SeriesComparison, SeriesScore
from qprune.engine.run.scaling import measure_on, unscaled
from qprune.engine.scoring.problem import Problem

_TIE = 1e-9


class SeriesScores:
    """Scores a few series at a time, each in its own unit. A checkpoint keeps `scores`.

    It has no series unless the rows have groups and the labels are numbers.
    """

    def __init__(self, problem: Problem, held: Ints, contenders: int, saved: Floats | None) -> None:
        self._problem, groups = unscaled(problem), problem.library.groups
        if groups is None or problem.task.has_classes:
            held, groups = held[:0], held[:0]
        self._rows = held[np.argsort(groups[held], kind="stable")]
        self._codes, starts = np.unique(groups[self._rows], return_index=True)
        self._bounds = np.append(starts, len(held))
        self.scores = np.full((len(starts), contenders), np.nan) if saved is None else saved
        """[series, contenders], and NaN until measured."""
        self._measured = int(np.count_nonzero(~np.isnan(self.scores[:, 0])))

    @property
    def done(self) -> bool:
        return self._measured == len(self.scores)

    def advance(self, pooled: Floats, deadline: float) -> None:
        """`pooled` is each contender's held-out predictions."""
        while not self.done:
            rows = self._rows[self._bounds[self._measured] : self._bounds[self._measured + 1]]
            measure = measure_on(self._problem, rows)
            self.scores[self._measured] = [measure.score(own[rows]) for own in pooled]
            self._measured += 1
            if time.perf_counter() >= deadline:
                return

    def compare(self, ours: int, theirs: int) -> SeriesComparison | None:
        """Of the contenders at these two positions."""
        if not len(self.scores):
            return None
        metric, names = self._problem.metric, self._problem.library.group_names
        scores, baseline_scores = self.scores[:, ours], self.scores[:, theirs]
        gains = metric.gain(scores, baseline_scores)
        losses = np.array([metric.loss(score) for score in baseline_scores])
        # Where the baseline is exact, the least slip would be infinitely many times its loss.
        usual = np.median(losses[losses > 0]) if losses.any() else 1.0
        shares = gains / np.where(losses > 0, losses, usual)
        worst = int(shares.argmin())
        return SeriesComparison(
            count=len(shares),
            better=int(np.count_nonzero(shares > _TIE)),
            worst=SeriesScore(
                name=names[self._codes[worst]] if names else None,
                score=scores[worst],
                baseline_score=baseline_scores[worst],
            ),
        )
