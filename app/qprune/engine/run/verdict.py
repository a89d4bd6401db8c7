"""From held-out scores to an interval, a verdict, and whether one model is the safer answer."""

from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import stdtrit  # `scipy.stats` takes far longer to import

from qprune.engine.arrays import Floats
from qprune.engine.recipe import Recipe
from qprune.engine.results import Achieved, Estimate, Verdict
from qprune.engine.run.series import SeriesScores
from qprune.engine.scoring.decisions import serves_better
from qprune.engine.scoring.folds import horizon
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec import Spec
from qprune.engine.spec.params import AutoParams

Contender: TypeAlias = Literal[
    "ensemble",  # the whole selection, repeated on each fold's training rows
    "single",  # the best single model on those rows
    "leader",  # the best single model on all rows
    "baseline",  # the spec's, as it stands
    "baseline_refitted",  # a baseline recipe's members, with weights from the training rows
    "members_refitted",  # likewise for the members that the search chose on all rows
    "returned",  # the search's recipe as it stands, which may be the incumbent
]

_SELECTION_NOISE = 1.5
"""Resampling the rows leaves out how much the selection itself varies. Nadeau and Bengio (2003)
correct the standard error of k folds by √(1 + k / (k − 1))."""


def contenders(spec: Spec) -> list[Contender]:
    """Whose held-out predictions an estimate needs. Checkpoints hold them in this order."""
    rivals: list[Contender] = ["leader" if spec.baseline is None else "baseline"]
    if isinstance(spec.baseline, Recipe) and spec.refit_baseline:
        rivals += ["baseline_refitted", "members_refitted"]
    if spec.incumbent:
        rivals.append("returned")
    return ["ensemble", "single", *rivals]


class Comparison:
    """The contenders' held-out scores, and their scores in each bootstrap sample.

    There are equally many samples for each way to cluster the rows, and `units` counts each way's
    clusters. `achieved` is what their decisions achieve at the operating point, if there is one.
    `answer` is the contender that predicts as the search's recipe does.
    """

    def __init__(
        self,
        problem: Problem,
        leader: int,
        scores: list[float],
        resampled: list[list[float]],
        units: list[int],
        achieved: list[Achieved],
        answer: Contender,
    ) -> None:
        self._problem, self._leader, self._units = problem, leader, np.array(units)
        self._metric, names = problem.metric, contenders(problem.spec)
        self.scores = dict(zip(names, scores, strict=True))
        self._resampled = dict(zip(names, np.array(resampled).T, strict=True))
        self._achieved = dict(zip(names, achieved, strict=False))
        self._answer = answer
        self.positions = {name: position for position, name in enumerate(names)}
        """Whose held-out predictions stand for each contender."""
        self._horizons_overlap = horizon(problem.library) > 1
        # The folds select afresh. An incumbent that stays gets no credit for what they find.
        if "returned" in names and self._gain("returned", "ensemble") < 0:
            self.scores["ensemble"] = self.scores["returned"]
            self._resampled["ensemble"] = self._resampled["returned"]
            self.positions["ensemble"] = self.positions["returned"]

    @cached_property
    def loses_to_single(self) -> bool:
        """Whether the search's ensemble is `worse` than the best single model."""
        return self._is_worse(self._interval("ensemble", "single")[1], "single")

    @property
    def loses_on_purpose(self) -> bool:
        """Whether it loses on a metric of decisions, but serves the operating point better."""
        point, achieved = self._problem.spec.operating_point, self._achieved
        if not (point and self._problem.measure.judges_decisions and self.loses_to_single):
            return False
        return serves_better(point, achieved[self._answer], achieved["single"])

    @property
    def falls_back(self) -> bool:
        """Whether the best single model takes the ensemble's place."""
        allowed = self._problem.limits.allow_alone(self._leader)
        return allowed and self.loses_to_single and not self.loses_on_purpose

    def estimate(self, series: SeriesScores) -> Estimate:
        baseline = self._problem.spec.baseline
        ours: Contender = "single" if self.falls_back and baseline is not None else "ensemble"
        theirs: Contender = "single" if baseline is None else "baseline"
        low, high = self._interval(ours, theirs)
        if baseline is None:
            # The folds can choose the wrong single model, so `better` must also beat the leader.
            # Luck flatters that one, so it takes less certainty.
            reach = self._reaches("ensemble", "leader", 0.9).max()
            low = min(low, self._gain("ensemble", "leader") - reach)
        if "baseline_refitted" in self.scores:
            # These rows may have chosen the baseline, which would flatter it. So `better` must
            # beat it as it stands, and `worse` must also hold when both sides have that lead.
            refitted: Contender = "baseline_refitted"
            sides: list[Contender] = [ours, "members_refitted"] if ours == "ensemble" else [ours]
            high = max(high, *(self._interval(side, refitted)[1] for side in sides))
            if self._gain(theirs, refitted) > 0:
                theirs = refitted
        verdict: Verdict = "unclear"
        if low > 1e-12 * abs(self.scores[theirs]):
            verdict = "better"
        elif self._is_worse(high, theirs):
            verdict = "worse"
        return Estimate(
            score=self.scores[ours],
            baseline="recipe" if isinstance(baseline, Recipe) else baseline or "best_single",
            baseline_score=self.scores[theirs],
            interval=(low, high),
            verdict=verdict,
            fell_back=self.falls_back,
            operating_point=self._achieved.get("single" if self.falls_back else self._answer),
            series=series.compare(self.positions[ours], self.positions[theirs]),
        )

    def _gain(self, ours: Contender, theirs: Contender) -> float:
        return float(self._metric.gain(self.scores[ours], self.scores[theirs]))

    def _reaches(self, ours: Contender, theirs: Contender, confidence: float) -> Floats:
        """How far the noise of the rows can move a gain, for each way to cluster them."""
        gains, units = self._resampled[ours] - self._resampled[theirs], self._units
        errors = gains.reshape(len(units), -1).std(1, ddof=1) * np.sqrt(units / (units - 1))
        return np.asarray(stdtrit(units - 1, confidence) * errors)

    def _interval(self, ours: Contender, theirs: Contender) -> tuple[float, float]:
        gain, reaches = self._gain(ours, theirs), self._reaches(ours, theirs, 0.975)
        reach = reaches.max() if self._horizons_overlap else reaches[0]
        # A clear loss in forward folds is a sign of drift, so it gets no benefit of the doubt.
        drifts = self._problem.library.times is not None and self._is_worse(gain + reach, theirs)
        if not drifts:
            reach = _SELECTION_NOISE * reaches.max()
        return gain - reach, gain + reach

    def _is_worse(self, most_gain: float, theirs: Contender) -> bool:
        """Pruning gives up about one `price` by design, which is no reason to say `worse`.

        The loss counts as at least 1% of a constant's, so that a near-perfect rival has a margin.
        """
        price: float = self._problem.spec.params.get("price", AutoParams().price)
        of_constant = self._metric.loss(self._problem.measure.empty_score)
        margin = price * max(self._metric.loss(self.scores[theirs]), 0.01 * of_constant)
        return most_gain < -margin - 1e-12
