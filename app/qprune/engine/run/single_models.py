"""Each model's own score under the job's metric, and the baselines that follow from them."""

import time
from functools import cached_property

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.combiners.averaging import mean_of
from qprune.engine.recipe import Recipe
from qprune.engine.results import Baseline, Baselines, SingleBaseline
from qprune.engine.scoring.problem import Problem


class SingleModelScores:
    """Measures the likeliest leaders first, so that it has an answer whenever it is stopped."""

    def __init__(self, problem: Problem, scores: Floats | None = None) -> None:
        self._problem = problem
        metric, models = problem.measure.metric.name, problem.summary.models
        if scores is None and problem.spec.scale_series:
            scores = np.full(len(models), np.nan)
        elif scores is None:
            scores = np.array([model.scores.get(metric, np.nan) for model in models])
        self.scores = scores
        """NaN until measured."""
        self._allowed = np.array(sorted(problem.limits.include + problem.limits.pool))
        barred = ~np.isin(np.arange(len(models)), self._allowed)
        order = np.lexsort((problem.upload_losses, barred))
        self._waiting = order[np.isnan(scores[order])][::-1].tolist()

    @property
    def done(self) -> bool:
        return not self._waiting

    def advance(self, deadline: float) -> None:
        while self._waiting:
            model = self._waiting.pop()
            self.scores[model] = self._problem.own_score(model)
            if time.perf_counter() >= deadline:
                return

    @property
    def leader(self) -> int:
        """The best model that the limits allow, the first on a tie."""
        sign = 1 if self._problem.measure.metric.higher_is_better else -1
        return int(self._allowed[np.nanargmax(sign * self.scores[self._allowed])])

    def baselines(self) -> Baselines:
        """The leader, and the mean of all candidates whatever they cost."""
        (single, own), (mean, score) = self.baseline_recipes()
        return Baselines(
            best_single=SingleBaseline(
                model=single.members[0].model,
                score=own,
                size=single.size,
                cost=single.cost,
                ensemble=single,
            ),
            all_models=Baseline(score=score, size=mean.size, cost=mean.cost),
        )

    def baseline_recipes(self) -> list[tuple[Recipe, float]]:
        """Those two as recipes, with their scores."""
        return [self._problem.single(self.leader), self._mean_of_all]

    @cached_property
    def _mean_of_all(self) -> tuple[Recipe, float]:
        problem, models = self._problem, self._problem.limits.candidates
        recipe = problem.recipe("mean", models, [1 / len(models)] * len(models))
        return problem.assess(recipe, None if problem.scores_codes else mean_of(problem, models))
