"""Each model's own score under the job's metric, and the baselines that follow from them."""

import time
from functools import cached_property

import numpy as np

from qprune.engine.arrays import Floats, OneHot, stored
from qprune.engine.recipe import Recipe
from qprune.engine.results import Baseline, Baselines, SingleBaseline
from qprune.engine.scoring.problem import Problem
from qprune.engine.threads import VALUES_A_SHARE, map_in_threads

CEILING = "ceiling"
"""Among a fold's upload scores: what each model's score cannot exceed."""
_ROUNDING = 1e-9


class SingleModelScores:
    """Measures the likeliest leaders first, so that it has an answer whenever it is stopped.

    A model whose `CEILING` shows that it cannot lead gets that in place of its score.
    """

    def __init__(self, problem: Problem, scores: Floats | None = None) -> None:
        self._problem = problem
        models = len(problem.library.models)
        if scores is None:
            is_as_uploaded = not (problem.spec.scale_series or problem.summary.has_gaps)
            known = problem.upload_scores if is_as_uploaded else {}
            scores = np.full(models, known.get(problem.metric.name, np.nan))
        self.scores = scores
        """NaN until measured."""
        self._allowed = np.array(sorted(problem.limits.include + problem.limits.pool))
        barred = np.bincount(self._allowed, minlength=models) == 0
        self._ceilings = problem.upload_scores.get(CEILING, np.full(models, np.inf))
        order = np.lexsort((problem.upload_losses, -self._ceilings, barred))
        self._waiting = order[np.isnan(scores[order])][::-1].tolist()
        self._values = stored(problem.predictions)[0].size
        each = VALUES_A_SHARE // self._values + 1
        self._step = problem.threads * each if problem.threads > 1 else 1

    @property
    def done(self) -> bool:
        return not self._waiting

    def advance(self, deadline: float) -> None:
        threads, score = self._problem.threads, self._problem.own_score
        while self._waiting:
            to_beat = np.fmax.reduce(self.scores[self._allowed])
            if self._ceilings[self._waiting[-1]] < to_beat - _ROUNDING:
                self.scores[self._waiting], self._waiting = self._ceilings[self._waiting], []
                return
            models = self._waiting[-self._step :]
            del self._waiting[-self._step :]
            self.scores[models] = map_in_threads(score, models, threads, self._values)
            if time.perf_counter() >= deadline:
                return

    @property
    def leader(self) -> int:
        """The best model that the limits allow, the first on a tie."""
        sign = 1 if self._problem.metric.higher_is_better else -1
        return int(self._allowed[np.nanargmax(sign * self.scores[self._allowed])])

    def baselines(self) -> Baselines:
        """The leader, and the mean of all candidates whatever they cost."""
        (single, own), (mean, score) = self.baseline_recipes()
        name, size, cost = single.members[0].model, single.size, single.cost
        best = SingleBaseline(model=name, score=own, size=size, cost=cost, ensemble=single)
        of_all = Baseline(score=score, size=mean.size, cost=mean.cost)
        return Baselines(best_single=best, all_models=of_all)

    def baseline_recipes(self) -> list[tuple[Recipe, float]]:
        """Those two as recipes, with their scores."""
        return [self._problem.single(self.leader), self._mean_of_all]

    @cached_property
    def _mean_of_all(self) -> tuple[Recipe, float]:
        problem, models = self._problem, self._problem.limits.candidates
        if isinstance(problem.predictions, OneHot) or problem.summary.has_gaps:
            return problem.assess(problem.mean(models))
        total = np.zeros(problem.predictions.shape[1:])
        for model in models:
            total += problem.predictions[model]
        return problem.assess(problem.mean(models), problem.task.normalise(total, len(models)))
