"""`stacking`: a penalised linear model on every candidate's predictions."""

from functools import cached_property

import numpy as np

from qprune.engine.checkpoint import State
from qprune.engine.combiners.lasso import Lasso
from qprune.engine.combiners.logistic import linear_recipe, zero_coefficients
from qprune.engine.combiners.newton_fit import MOST_STEPS, NewtonFit
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.spec.params import StackingParams

_MOST_L1_PASSES = 500
_SETTLED = 1e-5
"""An L1 fit ends with a pass over the classes that moves no prediction by more than this."""
_ROUNDING = 1e-9
"""No larger than this is the weight that rounding leaves to a copy of a member."""


class Stacking(BaselineMethod):
    """For `l1` a step is a Newton step on one class. For `l2` it covers one block of rows."""

    def __init__(self, problem: Problem, params: StackingParams, state: State | None) -> None:
        self._models, self._newton = problem.limits.candidates, None
        zeros = zero_coefficients(problem, len(self._models))
        if params.penalty == "l1":
            super().__init__(problem, state, beta=zeros, moved=0.0)
        else:
            super().__init__(problem, state, **NewtonFit.begin(problem, self._models, zeros).state)
            self._newton = NewtonFit(problem, self._work)

    @cached_property
    def _lasso(self) -> Lasso:
        return Lasso(self._problem, self._models)

    def _compute(self) -> float:
        work = self._work
        if self._newton:
            self._newton.advance(deadline=0)
            return 1.0 if self._newton.done else float(work["steps"] / MOST_STEPS)
        beta = work["beta"].reshape(len(work["beta"]), -1)
        outputs: int = beta.shape[1]
        column = self._steps % outputs
        work["moved"] = max(work["moved"] if column else 0.0, self._lasso.improve(beta, column))
        if column == outputs - 1 and work["moved"] < _SETTLED:
            return 1.0
        return (self._steps + 1) / (_MOST_L1_PASSES * outputs)

    def _answer(self) -> Recipe:
        if self._newton:
            return linear_recipe(self._problem, self._models, self._newton.beta)
        beta = self._work["beta"]
        blocks = beta[1:].reshape(len(self._models), -1)
        kept = (np.abs(blocks).max(1) > _ROUNDING) | np.isin(self._models, self._limits.include)
        if not kept.any():  # the fit is a constant, but a recipe counts rows by a member's
            kept = np.isin(self._models, self._problem.start)
        members = tuple(np.array(self._models)[kept].tolist())
        rows = np.r_[True, kept.repeat((len(beta) - 1) // len(kept))]
        return linear_recipe(self._problem, members, beta[rows])

    def _answer_so_far(self) -> Recipe:
        return self._answer() if self._work["beta"].any() else super()._answer_so_far()
