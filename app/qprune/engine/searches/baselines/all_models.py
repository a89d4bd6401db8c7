"""`all_models`: every candidate, with no pruning."""

from qprune.engine.checkpoint import State
from qprune.engine.combiners.averaging import Averaging
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import OneAnswer
from qprune.engine.searches.baselines.stacking import Stacking
from qprune.engine.spec.params import AllModelsParams, StackingParams


def all_models(problem: Problem, params: AllModelsParams, state: State | None) -> OneAnswer:
    """The `logistic` combiner on every candidate is L2 stacking."""
    if params.combiner == "logistic":
        return Stacking(problem, StackingParams(), state)
    return _Average(problem, params.combiner, state)


class _Average(OneAnswer):
    def __init__(self, problem: Problem, combiner: str, state: State | None) -> None:
        self._combiner = combiner
        super().__init__(problem, state)

    def _begin(self) -> State:
        return {}

    def _step(self) -> float:
        if self._combiner != "weighted_mean":
            return 1.0
        self._problem.own_score(self._limits.candidates[self._steps])  # the problem remembers it
        return (self._steps + 1) / len(self._limits.candidates)

    def _answer(self) -> Recipe:
        return Averaging(self._problem, self._combiner).recipe(self._limits.candidates)
