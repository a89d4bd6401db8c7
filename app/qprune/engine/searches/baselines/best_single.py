"""`best_single`: the model with the best score, which Partalas et al. call ES."""

import numpy as np

from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.spec.params import Params


class BestSingle(BaselineMethod):
    """A step scores one model. A tie goes to the first."""

    def __init__(self, problem: Problem, params: Params, state: State | None) -> None:
        self._models = problem.limits.include or problem.limits.pool
        super().__init__(problem, state, merits=np.full(len(self._models), -np.inf))

    def _compute(self) -> float:
        score = self._problem.own_score(self._models[self._steps])
        self._work["merits"][self._steps] = self._problem.measure.merit(score)
        return (self._steps + 1) / len(self._models)

    def _answer(self) -> Recipe:
        return self._problem.mean((self._models[self._work["merits"].argmax()],))
