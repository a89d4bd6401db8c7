"""`all_models`: every candidate, with no pruning."""

from qprune.engine.checkpoint import State
from qprune.engine.combiners.logistic import Logistic
from qprune.engine.combiners.scorer import make_scorer
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.searches.baselines.stacking import Ridge
from qprune.engine.spec.params import AllModelsParams


def all_models(problem: Problem, params: AllModelsParams, state: State | None) -> BaselineMethod:
    """The `logistic` combiner on every candidate is L2 stacking."""
    if isinstance(make_scorer(problem, params.combiner), Logistic):
        return Ridge(problem, state)
    return _AllModels(problem, params.combiner, state)


class _AllModels(BaselineMethod):
    def __init__(self, problem: Problem, combiner: str, state: State | None) -> None:
        self._combiner = combiner
        super().__init__(problem, state)

    def _compute(self) -> float:
        if not COMBINERS[self._combiner].weighs_by_score:
            return 1.0
        self._problem.own_score(self._limits.candidates[self._steps])  # the problem remembers it
        return (self._steps + 1) / len(self._limits.candidates)

    def _answer(self) -> Recipe:
        return make_scorer(self._problem, self._combiner).recipe(self._limits.candidates)
