"""`stacking`: a penalised linear model on every candidate's predictions."""

from functools import cached_property

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.checkpoint import State
from qprune.engine.combiners.logistic import linear_recipe, zero_coefficients
from qprune.engine.combiners.newton_fit import MOST_STEPS, NewtonFit
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.jit import kernel
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.spec.fit_size import MOST_ENTERING
from qprune.engine.spec.params import StackingParams

_MOST_L1_PASSES = 500
_SETTLED = 1e-5
"""An L1 fit ends with a pass over the classes that moves no prediction by more than this."""
_ROUNDING = 1e-9
"""No larger than this is the weight that rounding leaves to a copy of a member."""
_MOST_SWEEPS = 1000
_LEAST_CURVATURE = 1e-9


def stacking(problem: Problem, params: StackingParams, state: State | None) -> BaselineMethod:
    return (_Lasso if params.penalty == "l1" else Ridge)(problem, state)


class Ridge(BaselineMethod):
    """The L2 penalty. A step covers one block of rows."""

    def __init__(self, problem: Problem, state: State | None) -> None:
        models = problem.limits.candidates
        start = NewtonFit.begin(problem, models, zero_coefficients(problem, len(models)))
        super().__init__(problem, state, **start.state)
        self._fit = NewtonFit(problem, self._work)

    def _compute(self) -> float:
        self._fit.advance(deadline=0)
        return 1.0 if self._fit.done else float(self._work["steps"] / MOST_STEPS)

    def _answer(self) -> Recipe:
        return linear_recipe(self._problem, self._limits.candidates, self._fit.beta)

    def _can_answer_early(self) -> bool:
        return bool(self._work["beta"].any())


class _Lasso(BaselineMethod):
    """It minimises Σ w · loss + ‖β‖₁ with free intercepts, which come first in `beta`.

    A step is a proximal Newton step on one class (Friedman, Hastie and Tibshirani 2010). The loss
    of regression is r² / 2 var(y), so that units do not matter.
    """

    def __init__(self, problem: Problem, state: State | None) -> None:
        library, self._models = problem.library, problem.limits.candidates
        zeros = zero_coefficients(problem, len(self._models))
        super().__init__(problem, state, beta=zeros, moved=0.0)
        self._link, self._weights = problem.task.link, problem.fitting_weights
        targets = problem.task.targets(library.labels, len(library.classes))
        self._y = np.ascontiguousarray(np.atleast_2d(targets.T))
        self._unit = 1.0
        if self._link == "identity":
            centred = self._y[0] - np.average(self._y[0], weights=self._weights)
            self._unit = float(np.average(centred**2, weights=self._weights) ** 0.5) or 1.0
            self._weights = self._weights / self._unit**2

    @cached_property
    def _x(self) -> Floats:
        return np.vstack([self._problem.predictions[m].T for m in self._models], dtype=np.float64)

    def _compute(self) -> float:
        work, outputs = self._work, self._problem.summary.outputs
        column = self._steps % outputs
        work["moved"] = max(work["moved"] if column else 0.0, self._improve(column))
        if column == outputs - 1 and work["moved"] < _SETTLED:
            return 1.0
        return (self._steps + 1) / (_MOST_L1_PASSES * outputs)

    def _answer(self) -> Recipe:
        beta = self._work["beta"]
        blocks = beta[1:].reshape(len(self._models), -1)
        kept = (np.abs(blocks).max(1) > _ROUNDING) | np.isin(self._models, self._limits.include)
        if not kept.any():  # the fit is a constant, but a recipe counts rows by a member's
            kept = np.isin(self._models, self._problem.start)
        members = tuple(np.array(self._models)[kept].tolist())
        rows = np.r_[True, kept.repeat((len(beta) - 1) // len(kept))]
        return linear_recipe(self._problem, members, beta[rows])

    def _can_answer_early(self) -> bool:
        return bool(self._work["beta"].any())

    def _improve(self, column: int) -> float:
        """Step one column of `beta`, in place. Returns the most that a prediction moved."""
        beta = self._work["beta"]
        used = np.flatnonzero(beta[1:].any(1))
        logits = beta[1:][used].T @ self._x[used] + beta[0][:, None]
        p, loss = self._predict(logits)
        residuals = self._weights * (p - self._y)[column]
        curvature = self._weights
        if self._link != "identity":
            curvature = curvature * (p[column] * (1 - p[column])).clip(_LEAST_CURVATURE)

        # Centring by the curvature takes the intercept out of the quadratic problem.
        total, slopes = curvature.sum(), beta[1:, column]
        gradient = self._x @ (residuals - curvature * (residuals.sum() / total))
        pulls = np.where(slopes == 0, np.abs(gradient), 0)
        entering = np.argsort(-pulls, kind="stable")[:MOST_ENTERING]
        free = np.union1d(np.flatnonzero(slopes), entering[pulls[entering] > 1])
        x = self._x[free]
        centres = x @ curvature / total
        x -= centres[:, None]
        root = x * np.sqrt(curvature)
        start = slopes[free]
        step = _descend(root @ root.T, gradient[free], start.copy()) - start
        shift = -residuals.sum() / total
        change = step @ x + shift

        before = logits[column].copy()
        for rate in 0.5 ** np.arange(30):
            logits[column] = before + rate * change
            after, new_loss = self._predict(logits)
            if new_loss + np.abs(start + rate * step).sum() <= loss + np.abs(start).sum():
                slopes[free] = start + rate * step
                beta[0, column] += rate * (shift - step @ centres)
                if self._link == "softmax":
                    # Adding one number to every class changes only the penalty: take its least.
                    middle = np.sort(beta[1:], 1)[:, [(len(p) - 1) // 2, len(p) // 2]]
                    beta[1:] -= np.clip(0, middle[:, :1], middle[:, 1:])
                return float(np.abs(after - p).max()) / self._unit
        return 0.0

    def _predict(self, logits: Floats) -> tuple[Floats, float]:
        """The predictions, and their summed loss."""
        if self._link == "identity":
            return logits.copy(), float(self._weights @ (logits - self._y)[0] ** 2) / 2
        if self._link == "logit":
            scale = np.logaddexp(0, logits[0])
        else:
            top = logits.max(0)
            scale = top + np.log(np.exp(logits - top).sum(0))
        return np.exp(logits - scale), float(self._weights @ (scale - (logits * self._y).sum(0)))


@kernel
def _descend(hessian: Floats, gradient: Floats, beta: Floats) -> Floats:
    """Coordinate descent on a quadratic plus ‖β‖₁. It updates `gradient` and `beta` in place."""
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for j in range(len(beta)):
            pull = hessian[j, j] * beta[j] - gradient[j]
            target = 0.0
            if abs(pull) > 1 and hessian[j, j] > 0:
                target = (pull - 1 if pull > 0 else pull + 1) / hessian[j, j]
            move = target - beta[j]
            if move != 0:
                beta[j] = target
                gain = max(gain, hessian[j, j] * move * move)
                for k in range(len(beta)):
                    gradient[k] += move * hessian[j, k]
        if gain < 1e-14:
            break
    return beta
