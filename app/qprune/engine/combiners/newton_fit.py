"""L2-penalised logistic or linear regression on members (C = 1, intercepts free), by Newton steps.

Conjugate gradients find each step, a block of rows at a time. So neither the Hessian nor a copy of
the members' predictions is held, and the fit can stop after any block and go on exactly.
"""

import time
from typing import Self

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.fit_size import MOST_GRAM_INPUTS, FitSize

MOST_STEPS = 200
INTERCEPT_RIDGE = 1e-8
"""A penalty that keeps the intercept of a class without rows finite."""
_SAFE_MOVE = 1.5
_MOST_ITERATIONS = 500
_SETTLED = 1e-5
"""The fit ends with a step that moves no prediction by more than this."""


class NewtonFit:
    """Passes over the rows: `centres`, `spread`, then `gradient`, `curvature`… `move` each step.

    A pass sums over the blocks, and its end chooses the next. `state` is all that it needs to go
    on, and changes in place. The fit works on centred inputs, which parts them from the intercept.
    Inputs and predictions have the rows last, so that sums over the classes are quick.
    """

    def __init__(self, problem: Problem, state: State) -> None:
        self._problem, self._members, self.state = problem, np.array(state["members"]), state
        self._size = FitSize.of(problem.summary, len(self._members))
        self._link, self._weights = problem.task.link, problem.fitting_weights
        self._block_rows = self._size.rows if self._size.is_small else self._size.block_rows
        self._kept: Floats | None = None
        """The centred inputs, if one block covers them."""
        self._has_gram = self._size.inputs <= MOST_GRAM_INPUTS
        self._penalty = np.ones((self._size.inputs, 1))
        self._unit, self._typical_curvature = 1.0, 0.2 / self._size.outputs
        if self._link == "identity":
            labels = problem.library.labels
            self._penalty *= ridge_penalty(labels, self._weights)
            self._unit, self._typical_curvature = float(labels[self._weights > 0].std()) or 1.0, 1.0
        self._penalty[0] = 0 if self._link == "identity" else INTERCEPT_RIDGE

    @classmethod
    def begin(cls, problem: Problem, members: Members, beta: Floats) -> Self:
        """A fit that starts from these coefficients, and changes them."""
        start = {"members": members, "beta": beta, "pass": "centres", "row": 0, "steps": 0}
        return cls(problem, start)

    @property
    def done(self) -> bool:
        return bool(self.state["pass"] == "done")

    @property
    def beta(self) -> Floats:
        """The coefficients so far, laid out as `logistic.zero_coefficients` has them."""
        beta: Floats = self.state["beta"].copy()
        if "centres" in self.state:
            beta[0] -= self.state["centres"] @ beta[1:]
        return beta

    def advance(self, deadline: float) -> None:
        """Cover a block of rows, and more until this `time.perf_counter()`."""
        self._cover_block()
        while not self.done and time.perf_counter() < deadline:
            self._cover_block()

    def _cover_block(self) -> None:
        state = self.state
        of_block, finish = {
            "centres": (self._sum_inputs, self._centre),
            "spread": (self._spread, self._make_preconditioner),
            "gradient": (self._gradient, self._begin_step),
            "curvature": (self._curvature, self._improve_step),
            "move": (self._largest_moves, self._take_step),
        }[state["pass"]]
        rows = slice(state["row"], state["row"] + self._block_rows)
        part = of_block(self._inputs(rows), rows)
        if rows.start:
            (np.maximum if state["pass"] == "move" else np.add)(part, state.pop("total"), out=part)
        if rows.stop < self._size.rows:
            state.update(row=rows.stop, total=part)
        else:
            state["row"], state["pass"] = 0, finish(part)

    def _inputs(self, rows: slice) -> Floats:
        if self._kept is not None:
            return self._kept
        block = self._problem.predictions[self._members, rows]
        x = np.empty((self._size.inputs, block.shape[1]))
        x[0] = 1
        x[1:].reshape(len(block), -1, x.shape[1])[:] = np.atleast_3d(block).swapaxes(1, 2)
        if "centres" in self.state:
            x[1:] -= self.state["centres"][:, None]
            self._kept = x if x.shape[1] == self._size.rows else None
        return x

    def _sum_inputs(self, x: Floats, rows: slice) -> Floats:
        return x @ self._weights[rows]

    def _centre(self, sums: Floats) -> str:
        state = self.state
        state["centres"] = sums[1:] / sums[0]
        state["beta"][0] += state["centres"] @ state["beta"][1:]
        state["p"] = np.zeros((self._size.outputs, self._size.rows))
        return "spread"

    def _spread(self, x: Floats, rows: slice) -> Floats:
        """The Gram matrix or, by output, the squares of the members' mean and of the rest."""
        root = x * np.sqrt(self._weights[rows] * self._typical_curvature)
        if self._has_gram:
            return np.asarray(root @ root.T)
        by_member = root[1:].reshape(len(self._members), self._size.outputs, -1)
        mean = by_member.mean(0)
        shared = len(self._members) * (mean**2).sum(1)
        by_member -= mean
        return np.array([shared, (by_member**2).sum(2).mean(0)])

    def _make_preconditioner(self, spread: Floats) -> str:
        if self._has_gram:
            # Huge values would round the penalty away.
            spread[np.diag_indices(len(spread))] += self._penalty[:, 0] + 1e-13 * spread.diagonal()
            self.state["preconditioner"] = np.linalg.inv(spread)
        else:
            self.state["preconditioner"] = 1 / (spread + self._penalty[1])
        return "gradient"

    def _precondition(self, residual: Floats) -> Floats:
        """Roughly the inverse Hessian times `residual`. Members mostly vary together."""
        inverse: Floats = self.state["preconditioner"]
        if self._has_gram:
            return inverse @ residual
        by_member = residual[1:].reshape(len(self._members), -1, self._size.outputs)
        mean = by_member.mean(0)
        slopes = mean * inverse[0, :, None] + (by_member - mean) * inverse[1, :, None]
        intercepts = residual[0] / (self._weights.sum() * self._typical_curvature)
        return np.vstack([intercepts, slopes.reshape(-1, self._size.outputs)])

    def _gradient(self, x: Floats, rows: slice) -> Floats:
        task, labels = self._problem.task, self._problem.library.labels[rows]
        p = self.state["p"][:, rows] = task.from_link((self.state["beta"].T @ x).T).T
        targets = labels == np.arange(len(p))[:, None] if self._link == "softmax" else labels
        return np.asarray(x @ (self._weights[rows] * (p - targets)).T)

    def _begin_step(self, gradient: Floats) -> str:
        state = self.state
        gradient += self._penalty * state["beta"]
        direction = self._precondition(gradient)
        norm = float(np.vdot(gradient, direction))
        state.update(step=np.zeros_like(gradient), residual=gradient, direction=direction)
        state.update(norm=norm, first_norm=norm, iterations=0)
        return "curvature" if norm > 1e-18 * self._unit**2 else "done"

    def _changes(self, x: Floats, rows: slice, direction: Floats) -> tuple[Floats, Floats]:
        """How the logits and the predictions change along a direction."""
        change, p = direction.T @ x, self.state["p"][:, rows]
        if self._link == "softmax":
            change -= (p * change).sum(0)
            return change, p * change
        return change, change * p * (1 - p) if self._link == "logit" else change

    def _curvature(self, x: Floats, rows: slice) -> Floats:
        change = self._changes(x, rows, self.state["direction"])[1]
        return np.asarray(x @ (self._weights[rows] * change).T)

    def _improve_step(self, curved: Floats) -> str:
        state, direction = self.state, self.state["direction"]
        curved += self._penalty * direction
        length = state["norm"] / np.vdot(direction, curved)
        state["step"] += length * direction
        state["residual"] -= length * curved
        preconditioned = self._precondition(state["residual"])
        norm = float(np.vdot(state["residual"], preconditioned))
        direction *= norm / state["norm"]
        direction += preconditioned
        state.update(norm=norm, iterations=state["iterations"] + 1)
        # A quadratic loss gains nothing from a fresh gradient, so its step is solved closely.
        enough = (1e-12 if self._link == "identity" else 1e-3) * state["first_norm"]
        return "curvature" if norm > enough and state["iterations"] < _MOST_ITERATIONS else "move"

    def _largest_moves(self, x: Floats, rows: slice) -> Floats:
        return np.array([np.abs(c).max() for c in self._changes(x, rows, self.state["step"])])

    def _take_step(self, moves: Floats) -> str:
        state = self.state
        state["beta"] -= (1 if self._link == "identity" else step_size(moves[0])) * state["step"]
        state["steps"] += 1
        settled = moves[1] < _SETTLED * self._unit or state["steps"] >= MOST_STEPS
        return "done" if settled else "gradient"


def step_size(move: float) -> float:
    """The share of a Newton step that is sure to lower the loss, with no line search.

    `move` is the step's largest change of a logit (Sun and Tran-Dinh 2019).
    """
    return 1.0 if move < _SAFE_MOVE else float(np.log1p(move) / move)


def ridge_penalty(targets: Floats, weights: Floats) -> float:
    """1, or the targets' variance if that is less.

    For targets in small units, such as daily returns, 1 would shrink every coefficient to 0.
    """
    if np.ptp(targets[weights > 0]) == 0:
        return 1.0
    centre = targets @ weights / weights.sum()
    return min(1.0, float((targets - centre) ** 2 @ weights / weights.sum()))
