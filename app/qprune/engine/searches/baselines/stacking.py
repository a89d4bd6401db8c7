"""`stacking`: a penalised linear model on every candidate's predictions."""

from functools import cached_property

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.checkpoint import State
from qprune.engine.combiners.large_fit import LargeFit
from qprune.engine.combiners.lasso import Lasso
from qprune.engine.combiners.logistic import fit, linear_recipe, zero_coefficients
from qprune.engine.combiners.logistic_fit import MOST_STEPS
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.spec.fit_size import FitSize
from qprune.engine.spec.params import StackingParams

_MOST_L1_PASSES = 500
_SETTLED = 1e-5
"""An L1 fit ends with a pass over the classes that moves no prediction by more than this."""
_L2_SETTLED = 1e-9
"""A binary L2 fit ends with a step that moves no coefficient by more than this."""
_ROUNDING = 1e-9
"""No larger than this is the weight that rounding leaves to a copy of a member."""


class Stacking(BaselineMethod):
    """A step is one Newton step: for `l1`, on one class. Of a large `l2` fit, it is one block."""

    def __init__(self, problem: Problem, params: StackingParams, state: State | None) -> None:
        self._sparse = params.penalty == "l1"
        self._models = problem.limits.candidates
        super().__init__(problem, state)

    def _begin(self) -> State:
        return {"beta": zero_coefficients(self._problem.library, len(self._models)), "moved": 0.0}

    def _step(self) -> float:
        if self._sparse:
            return self._l1_step()
        is_small = FitSize.of(self._problem.summary, len(self._models)).is_small
        return self._l2_step() if is_small else self._large_l2_step()

    def _l2_step(self) -> float:
        before = self._work["beta"]
        self._work["beta"] = beta = fit(self._problem, self._models, before, steps=1)[0]
        if self._problem.task.link == "identity" or np.abs(beta - before).max() < _L2_SETTLED:
            return 1.0
        return (self._steps + 1) / MOST_STEPS

    @cached_property
    def _large(self) -> LargeFit:
        state = self._work.setdefault("large", LargeFit.begin(self._work["beta"]))
        return LargeFit(self._problem, self._models, state)

    def _large_l2_step(self) -> float:
        large, before = self._large, self._large.state["steps"]
        large.advance()
        if large.done or large.state["steps"] > before:
            self._work["beta"] = large.beta
        return 1.0 if large.done else float(large.state["steps"] / MOST_STEPS)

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
