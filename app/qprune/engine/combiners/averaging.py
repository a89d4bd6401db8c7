"""The combiners that fit nothing."""

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.problem import Problem

_LEAST_WEIGHT = 1e-6
"""For a member that is no better than a constant. A subset of only such members is their mean."""


class FixedWeights:
    """Weights are equal, or follow the members' own scores. It serves any formula."""

    def __init__(self, problem: Problem, name: str, state: State | None = None) -> None:
        self._problem, self._name, self._combiner = problem, name, COMBINERS[name]

    def combine(self, members: Members) -> Floats:
        return self.recipe(members).combine(self._problem.columns)

    def recipe(self, members: Members) -> Recipe:
        weights = np.array([self._weight(model) for model in members])
        return self._problem.recipe(self._name, members, (weights / weights.sum()).tolist())

    def state(self) -> State:
        return {}

    def _weight(self, model: int) -> float:
        if not self._combiner.weighs_by_score:
            return 1.0
        return max(self._problem.measure.merit(self._problem.own_score(model)), _LEAST_WEIGHT)
