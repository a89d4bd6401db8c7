"""From held-out scores to an interval, a verdict, and whether one model is the safer answer."""

from functools import cached_property
from typing import Any

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.recipe import Recipe
from qprune.engine.results import Coverage, Estimate, SeriesComparison, SeriesScore, Verdict
from qprune.engine.run.coverage import coverage
from qprune.engine.run.held_out import Contender, HeldOut
from qprune.engine.run.scaling import unscaled
from qprune.engine.scoring.decisions import achieved, serves_better
from qprune.engine.scoring.folds import horizon
from qprune.engine.scoring.resampling import margin_of_error
from qprune.engine.spec.params import AutoParams

_TIE = 1e-9
_SELECTION_NOISE = 1.5
"""Resampling the rows leaves out how much the selection itself varies. Nadeau and Bengio (2003)
correct the standard error of k folds by √(1 + k / (k − 1))."""


class Comparison:
    """`answer` is the contender that predicts as the search's recipe does."""

    def __init__(self, held_out: HeldOut, leader: int, answer: Contender) -> None:
        self._held_out, self._leader, self._answer = held_out, leader, answer
        self._problem, self._metric, rows = held_out.problem, held_out.problem.metric, held_out.rows
        self._predictions, self._by_series = dict(held_out.predictions), dict(held_out.by_series)
        self.scores = {name: held_out.score(own, rows) for name, own in self._predictions.items()}
        self._resampled = {name: np.array(own) for name, own in held_out.resampled.items()}
        # The folds select afresh. An incumbent that stays gets no credit for what they find.
        if "returned" in self.scores and self._gain("returned", "ensemble") < 0:
            tables: list[Any] = [self.scores, self._predictions, self._by_series, self._resampled]
            for table in filter(None, tables):
                table["ensemble"] = table["returned"]
        point, labelled = self._problem.spec.operating_point, self._problem.library.labelled(rows)
        decisions = held_out.decisions.items()
        self._achieved = {c: achieved(point, own[rows], labelled) for c, own in decisions if point}
        self._every_level, self.far_off_levels = self._coverage()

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

    @cached_property
    def estimate(self) -> Estimate:
        baseline = self._problem.spec.baseline
        ours: Contender = "single" if self.falls_back and baseline is not None else "ensemble"
        theirs: Contender = "single" if baseline is None else "baseline"
        low, high = self._interval(ours, theirs)
        if baseline is None:
            # The folds can choose the wrong single model, so `better` must also beat the leader.
            # Luck flatters that one, so it takes less certainty.
            reach = self._reaches("ensemble", "baseline", 0.9).max()
            low = min(low, self._gain("ensemble", "baseline") - reach)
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
            coverage=self._every_level or None,
            series=self._series(ours, theirs),
        )

    def _coverage(self) -> tuple[list[Coverage], list[Coverage]]:
        """Of the answer that the job returns: all its quantiles, and those that are far off."""
        problem, rows = unscaled(self._problem), self._held_out.rows
        if not problem.task.has_levels:
            return [], []
        own = self._predictions[self._answer]
        quantiles = problem.own_predictions(self._leader) if self.falls_back else own
        return coverage(problem.library, rows, quantiles[rows], self._held_out.clusterings)

    def without_gaps(self) -> tuple[str, float, float, float] | None:
        """If the baseline is one model that lacks held-out rows: its name, the share that it lacks,
        and the ensemble's score and its own on the rest.
        """
        library, baseline = self._problem.library, self._problem.spec.baseline
        if library.present is None or isinstance(baseline, Recipe) or self.falls_back:
            return None
        model = self._leader if baseline is None else library.models.index(baseline)
        has = library.present[model, self._held_out.rows]
        rows = self._held_out.rows[has]
        if has.all() or len(np.unique(library.labels[rows])) < 2:
            return None
        ours = self._held_out.score(self._predictions["ensemble"], rows)
        theirs = self._held_out.score(self._predictions["baseline"], rows)
        return library.models[model], 1 - len(rows) / len(has), ours, theirs

    def _series(self, ours: Contender, theirs: Contender) -> SeriesComparison | None:
        library = self._problem.library
        if not self._by_series or library.groups is None:
            return None
        scores, baseline_scores = self._by_series[ours], self._by_series[theirs]
        losses = self._metric.loss(baseline_scores)
        # Where the baseline is exact, the least slip would be infinitely many times its loss.
        usual = np.median(losses[losses > 0]) if losses.any() else 1.0
        shares = self._metric.gain(scores, baseline_scores) / np.where(losses > 0, losses, usual)
        at, codes = int(shares.argmin()), np.unique(library.groups[self._held_out.rows])
        name = library.group_names[codes[at]] if library.group_names else None
        worst = SeriesScore(name=name, score=scores[at], baseline_score=baseline_scores[at])
        return SeriesComparison(count=len(shares), better=int(np.sum(shares > _TIE)), worst=worst)

    def _gain(self, ours: Contender, theirs: Contender) -> float:
        return float(self._metric.gain(self.scores[ours], self.scores[theirs]))

    def _reaches(self, ours: Contender, theirs: Contender, confidence: float) -> Floats:
        """How far the noise of the rows can move a gain, for each way to cluster them."""
        units = np.array([codes.max() + 1 for codes in self._held_out.clusterings])
        gains = (self._resampled[ours] - self._resampled[theirs]).reshape(len(units), -1)
        return np.asarray(margin_of_error(gains.std(1, ddof=1), units, confidence))

    def _interval(self, ours: Contender, theirs: Contender) -> tuple[float, float]:
        gain, reaches = self._gain(ours, theirs), self._reaches(ours, theirs, 0.975)
        reach = reaches.max() if horizon(self._problem.library) > 1 else reaches[0]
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
