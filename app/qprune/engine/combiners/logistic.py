"""The `logistic` combiner: L2 logistic regression on the members, or ridge for regression."""

from collections import OrderedDict

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.logistic_fit import (
    MOST_STEPS,
    Foothold,
    fit_binary,
    fit_multinomial,
    foothold,
)
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem

_REMEMBERED_NUMBERS = 2**21


class Logistic:
    """Fits a subset from its parent's coefficients.

    So a fit depends on the members' order and on nothing else: one that has been forgotten is
    made again, bit for bit, from the nearest ancestor that has not.
    """

    def __init__(self, problem: Problem, name: str, state: State | None) -> None:
        self._problem = problem
        self._fits: OrderedDict[Members, Floats] = OrderedDict()
        self._numbers = 0
        self._footholds: dict[Members, Foothold] = {}
        if state is not None:
            members = np.split(state["members"], np.cumsum(state["sizes"])[:-1])
            fits = np.split(state["fits"], np.cumsum(state["lengths"])[:-1])
            for subset, beta in zip(members, fits, strict=True):
                self._remember(tuple(subset.tolist()), beta)

    def combine(self, members: Members) -> Floats:
        return self._fit(members)[1]

    def recipe(self, members: Members) -> Recipe:
        return linear_recipe(self._problem, members, self._fit(members)[0])

    def state(self) -> State:
        return {
            "members": np.array([m for members in self._fits for m in members], np.int32),
            "sizes": np.array([len(members) for members in self._fits]),
            "fits": np.concatenate(list(self._fits.values())),
            "lengths": np.array([len(beta) for beta in self._fits.values()]),
        }

    def _fit(self, members: Members) -> tuple[Floats, Floats]:
        first = max(1, len(self._problem.limits.include))
        size = len(members) - 1
        while size >= first and members[:size] not in self._fits:
            size -= 1
        beta = None
        if size >= first:
            beta = self._fits[members[:size]]
            self._fits.move_to_end(members[:size])
        for end in range(min(max(size + 1, first), len(members)), len(members) + 1):
            shared = None if beta is None else self._foothold(members[: end - 1], beta)
            beta, combined = fit(self._problem, members[:end], beta, shared=shared)
            self._remember(members[:end], beta)
        assert beta is not None
        return beta, combined

    def _foothold(self, parent: Members, beta: Floats) -> Foothold | None:
        if self._problem.library.task != "binary":
            return None
        if parent not in self._footholds:
            weights = np.array(self._problem.library.row_weights)
            if len(self._footholds) * (len(weights) + beta.size**2) > _REMEMBERED_NUMBERS:
                self._footholds.clear()
            taken = foothold(self._problem.predictions, np.array(parent), weights, beta)
            self._footholds[parent] = taken
        return self._footholds[parent]

    def _remember(self, members: Members, beta: Floats) -> None:
        self._numbers += 0 if members in self._fits else beta.size
        self._fits[members] = beta
        while self._numbers > _REMEMBERED_NUMBERS and len(self._fits) > 2:
            self._numbers -= self._fits.popitem(last=False)[1].size


def zero_coefficients(library: Library, members: int) -> Floats:
    """Row 0 is the intercept. Multiclass has a column a class, and a row a member and class."""
    classes = len(library.classes)
    return np.zeros((members * classes + 1, classes) if classes > 2 else members + 1)


def fit(
    problem: Problem,
    members: Members,
    start: Floats | None = None,
    steps: int = MOST_STEPS,
    shared: Foothold | None = None,
) -> tuple[Floats, Floats]:
    """The coefficients and the predictions. `start` holds those of the first members.

    If the Newton `steps` run out before the optimum, the predictions may be a step behind.
    """
    library, weights = problem.library, np.array(problem.library.row_weights)
    if library.task == "regression":
        return _ridge(problem.predictions[list(members)], library.labels, weights)
    classes, beta = len(library.classes), zero_coefficients(library, len(members))
    if start is not None:
        beta[: len(start)] = start
    if library.task == "binary":
        p, models, targets = problem.predictions, np.array(members), library.labels.astype(float)
        shared = shared or foothold(p, models, weights, beta)
        return beta, fit_binary(p, models, targets, weights, beta, shared, steps)
    x = np.ones((library.rows, len(beta)))
    x[:, 1:] = np.hstack([problem.predictions[m] for m in members])
    root = x * np.sqrt(weights * 0.2 / classes)[:, None]  # a typical p (1 − p)
    guess = np.linalg.inv(root.T @ root + np.eye(len(beta)))
    return beta, fit_multinomial(x, np.array(library.labels), weights, guess, beta, steps)


def _ridge(x: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The penalty is 1, or the targets' variance if that is less.

    Beside targets in small units, such as daily returns, 1 would flatten any model to a constant.
    """
    centres, centre = x @ weights / weights.sum(), targets @ weights / weights.sum()
    penalty = min(1.0, (targets - centre) ** 2 @ weights / weights.sum())
    if np.ptp(targets[weights > 0]) == 0:
        penalty = 1.0
    centred = x - centres[:, None]
    root = centred * np.sqrt(weights)
    gram = root @ root.T
    gram += np.diag(penalty + 1e-13 * gram.diagonal())  # huge values would round the penalty away
    slopes = np.linalg.solve(gram, centred @ (weights * (targets - centre)))
    return np.r_[centre - slopes @ centres, slopes], slopes @ centred + centre


def linear_recipe(problem: Problem, members: Members, beta: Floats) -> Recipe:
    """The recipe of coefficients that are laid out as `fit` returns them."""
    if beta.ndim == 1:
        return problem.recipe("logistic", members, beta[1:].tolist(), intercepts=(float(beta[0]),))
    blocks = beta[1:].reshape(len(members), -1, beta.shape[1])
    return problem.recipe(
        "logistic",
        members,
        np.linalg.norm(blocks, axis=(1, 2)).tolist(),
        coefficients=tuple(tuple(map(tuple, block)) for block in blocks.tolist()),
        intercepts=tuple(beta[0].tolist()),
    )
