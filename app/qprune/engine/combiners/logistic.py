"""The `logistic` combiner: L2 logistic regression on the members, or ridge for regression."""

from collections import OrderedDict

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.logistic_fit import (
    MOST_STEPS,
    WarmStart,
    fit_binary,
    fit_multinomial,
    warm_start,
)
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.tasks import TASKS

_MAX_CACHED_NUMBERS = 2**21


class Logistic:
    """Fits a subset from its parent's coefficients.

    A fit therefore depends only on the members and their order. One that has left the cache is
    computed again, bit for bit, from its nearest cached ancestor.
    """

    def __init__(self, problem: Problem, name: str, state: State | None) -> None:
        self._problem = problem
        self._fits: OrderedDict[Members, Floats] = OrderedDict()
        self._cached_numbers = 0
        self._warm_starts: dict[Members, WarmStart] = {}
        if state is not None:
            members = np.split(state["members"], np.cumsum(state["sizes"])[:-1])
            fits = np.split(state["fits"], np.cumsum(state["lengths"])[:-1])
            for subset, beta in zip(members, fits, strict=True):
                self._cache(tuple(subset.tolist()), beta)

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
            warm = None if beta is None else self._warm_start(members[: end - 1], beta)
            beta, combined = fit(self._problem, members[:end], beta, warm=warm)
            self._cache(members[:end], beta)
        assert beta is not None
        return beta, combined

    def _warm_start(self, parent: Members, beta: Floats) -> WarmStart | None:
        if self._problem.task.link != "logit":
            return None
        if parent not in self._warm_starts:
            weights = self._problem.fitting_weights
            if len(self._warm_starts) * (len(weights) + beta.size**2) > _MAX_CACHED_NUMBERS:
                self._warm_starts.clear()
            predictions = self._problem.predictions
            self._warm_starts[parent] = warm_start(predictions, np.array(parent), weights, beta)
        return self._warm_starts[parent]

    def _cache(self, members: Members, beta: Floats) -> None:
        self._cached_numbers += 0 if members in self._fits else beta.size
        self._fits[members] = beta
        while self._cached_numbers > _MAX_CACHED_NUMBERS and len(self._fits) > 2:
            self._cached_numbers -= self._fits.popitem(last=False)[1].size


def zero_coefficients(library: Library, members: int) -> Floats:
    """The intercept comes first. For multiclass the shape is [1 + members · classes, classes]."""
    classes = len(library.classes)
    return np.zeros(
        (members * classes + 1, classes) if TASKS[library.task].link == "softmax" else members + 1
    )


def fit(
    problem: Problem,
    members: Members,
    start: Floats | None = None,
    steps: int = MOST_STEPS,
    warm: WarmStart | None = None,
) -> tuple[Floats, Floats]:
    """The coefficients and the predictions. `start` holds those of the first members.

    If the Newton `steps` run out before the optimum, the predictions may be a step behind.
    """
    library, weights = problem.library, problem.fitting_weights
    if problem.task.link == "identity":
        return _ridge(problem.predictions[list(members)], library.labels, weights)
    classes, beta = len(library.classes), zero_coefficients(library, len(members))
    if start is not None:
        beta[: len(start)] = start
    if problem.task.link == "logit":
        p, models, targets = problem.predictions, np.array(members), library.labels.astype(float)
        warm = warm or warm_start(p, models, weights, beta)
        return beta, fit_binary(p, models, targets, weights, beta, warm, steps)
    x = np.ones((library.rows, len(beta)))
    x[:, 1:] = np.hstack([problem.predictions[m] for m in members])
    root = x * np.sqrt(weights * 0.2 / classes)[:, None]  # a typical p (1 − p)
    preconditioner = np.linalg.inv(root.T @ root + np.eye(len(beta)))
    return beta, fit_multinomial(x, np.array(library.labels), weights, preconditioner, beta, steps)


def _ridge(x: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The penalty is 1, or the targets' variance if that is less.

    For targets in small units, such as daily returns, 1 would shrink every coefficient to 0.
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
