"""`stacking`: a penalised linear model on every candidate's predictions."""

from functools import cached_property

import numpy as np

from qprune.engine.arrays import Floats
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
        self._sparse = params.penalty == "l1"
        self._models = problem.limits.candidates
        super().__init__(problem, state)

    def _begin(self) -> State:
        return {"beta": zero_coefficients(self._problem.library, len(self._models)), "moved": 0.0}

    def _step(self) -> float:
        return self._l1_step() if self._sparse else self._l2_step()

    @cached_property
    def _newton(self) -> NewtonFit:
        state = self._work.setdefault("newton", NewtonFit.begin(self._work["beta"]))
        return NewtonFit(self._problem, self._models, state)

    def _l2_step(self) -> float:
        fit, before = self._newton, self._newton.state["steps"]
        fit.advance()
        if fit.done or fit.state["steps"] > before:
            self._work["beta"] = fit.beta
        return 1.0 if fit.done else float(fit.state["steps"] / MOST_STEPS)

    @cached_property
    def _lasso(self) -> Lasso:
        return Lasso(self._problem, self._models)

    def _l1_step(self) -> float:
        work = self._work
        beta = work["beta"].reshape(len(work["beta"]), -1)
        outputs: int = beta.shape[1]
        column = self._steps % outputs
        work["moved"] = max(work["moved"] if column else 0.0, self._lasso.improve(beta, column))
        if column == outputs - 1 and work["moved"] < _SETTLED:
            return 1.0
        return (self._steps + 1) / (_MOST_L1_PASSES * outputs)

    def _answer(self) -> Recipe:
        beta: Floats = self._work["beta"]
        if not self._sparse:
            return linear_recipe(self._problem, self._models, beta)
        blocks = beta[1:].reshape(len(self._models), -1)
        kept = (np.abs(blocks).max(1) > _ROUNDING) | np.isin(self._models, self._limits.include)
        if not kept.any():  # the fit is a constant, but a recipe counts rows by a member's
            kept = np.isin(self._models, self._problem.start)
        members = tuple(np.array(self._models)[kept].tolist())
        rows = np.r_[True, kept.repeat((len(beta) - 1) // len(kept))]
        return linear_recipe(self._problem, members, beta[rows])

    def _answer_so_far(self) -> Recipe:
        return self._answer() if self._work["beta"].any() else super()._answer_so_far()
