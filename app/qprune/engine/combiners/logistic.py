"""The `logistic` combiner: L2 logistic regression on the members, or ridge for regression."""

import math
import time
from collections import OrderedDict

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.binary_fit import WarmStart, fit_binary, warm_start
from qprune.engine.combiners.newton_fit import NewtonFit, ridge_penalty
from qprune.engine.combiners.scorer import Scorer
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.fit_size import CACHED_NUMBERS, FitSize


class Logistic(Scorer):
    """Fits a subset from its parent's coefficients.

    A fit therefore depends only on the members and their order. One that has left the cache is
    computed again, bit for bit, from its nearest cached ancestor.
    """

    def __init__(self, problem: Problem, name: str, state: State | None) -> None:
        super().__init__(problem, name)
        self._fits: OrderedDict[Members, Floats] = OrderedDict()
        self._cached_numbers = 0
        self._warm_starts: dict[Members, WarmStart] = {}
        self._first = max(1, len(problem.limits.include))
        """The size of the subsets that are fitted from zeros."""
        self._unfinished = NewtonFit(problem, state["fit"]) if state and state["fit"] else None
        if state and state["subsets"]:
            fits = np.split(state["fits"], np.cumsum(state["lengths"])[:-1])
            for subset, beta in zip(state["subsets"], fits, strict=True):
                self._cache(tuple(subset), beta)

    def is_quick(self, members: Members) -> bool:
        return FitSize.of(self._problem.summary, len(members)).is_small

    def prepare(self, members: Members, deadline: float) -> bool:
        """Fit until at most one small fit is left to make for `members`. False if time runs out."""
        goal = members[:-1] if self.is_quick(members) else members
        if goal in self._fits or (goal != members and len(goal) < self._first):
            return True
        size = len(goal)
        while size > self._first and goal[: size - 1] not in self._fits:
            size -= 1
        for end in range(size, len(goal) + 1):
            if self.is_quick(goal[:end]):
                self._fit_small(goal[:end])
            elif not self._fit_large(goal[:end], deadline):
                return False
            if end < len(goal) and time.perf_counter() >= deadline:
                return False
        return True

    def combine(self, members: Members) -> Floats:
        self.prepare(members, math.inf)
        if self.is_quick(members):
            return self._fit_small(members)
        return _predict(self._problem, members, self._fits[members])

    def recipe(self, members: Members) -> Recipe:
        if members not in self._fits:
            self.combine(members)
        return linear_recipe(self._problem, members, self._fits[members])

    def state(self) -> State:
        return {
            "subsets": list(self._fits),
            "fits": np.concatenate(list(self._fits.values()) or [np.empty(0)]),
            "lengths": [len(beta) for beta in self._fits.values()],
            "fit": self._unfinished and self._unfinished.state,
        }

    def _fit_small(self, members: Members) -> Floats:
        problem, beta = self._problem, self._start(members)
        p, labels, weights = problem.predictions, problem.library.labels, problem.fitting_weights
        if problem.task.link == "identity":
            beta[:, 0], combined = _ridge(p[list(members)], labels, weights)
        elif problem.task.link == "logit":
            models, targets = np.array(members), problem.measure.rows.targets
            if len(members) > self._first:
                warm = self._warm_start(members[:-1], beta[:-1, 0])
            else:
                warm = warm_start(p, models, weights, beta[:, 0])
            combined = fit_binary(p, models, targets, weights, beta[:, 0], warm)
        else:
            fit = NewtonFit.begin(problem, members, beta)
            fit.advance(math.inf)
            beta, combined = fit.beta, _predict(problem, members, fit.beta)
        self._cache(members, beta)
        return combined

    def _start(self, members: Members) -> Floats:
        """The parent's coefficients, and zeros for the last member."""
        beta, parent = zero_coefficients(self._problem, len(members)), members[:-1]
        if len(members) > self._first:
            self._fits.move_to_end(parent)  # so that the cache keeps it for its next child
            beta[: len(self._fits[parent])] = self._fits[parent]
        return beta

    def _fit_large(self, members: Members, deadline: float) -> bool:
        fit = self._unfinished
        if fit is None or tuple(fit.state["members"]) != members:
            fit = self._unfinished = NewtonFit.begin(self._problem, members, self._start(members))
        fit.advance(deadline)
        if fit.done:
            self._cache(members, fit.beta)
            self._unfinished = None
        return fit.done

    def _warm_start(self, parent: Members, beta: Floats) -> WarmStart:
        if parent not in self._warm_starts:
            predictions, weights = self._problem.predictions, self._problem.fitting_weights
            if len(self._warm_starts) * (len(weights) + beta.size**2) > CACHED_NUMBERS:
                self._warm_starts.clear()
            self._warm_starts[parent] = warm_start(predictions, np.array(parent), weights, beta)
        return self._warm_starts[parent]

    def _cache(self, members: Members, beta: Floats) -> None:
        self._cached_numbers += 0 if members in self._fits else beta.size
        self._fits[members] = beta
        self._fits.move_to_end(members)
        while self._cached_numbers > CACHED_NUMBERS and len(self._fits) > 2:
            self._cached_numbers -= self._fits.popitem(last=False)[1].size


def zero_coefficients(problem: Problem, members: int) -> Floats:
    """[1 + members · outputs, outputs], with the intercepts first."""
    return np.zeros((1 + members * problem.summary.outputs, problem.summary.outputs))


def _predict(problem: Problem, members: Members, beta: Floats) -> Floats:
    """The predictions of coefficients, a member at a time."""
    slopes = beta[1:].reshape(len(members), -1, beta.shape[1])
    logits = np.tile(beta[0], (problem.library.rows, 1))
    for model, of_model in zip(members, slopes, strict=True):
        logits += problem.predictions[model].reshape(len(logits), -1) @ of_model
    return problem.task.from_link(logits if problem.task.sums_to_one else logits[:, 0])


def _ridge(x: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    centres, centre = x @ weights / weights.sum(), targets @ weights / weights.sum()
    penalty = ridge_penalty(targets, weights)
    centred = x - centres[:, None]
    root = centred * np.sqrt(weights)
    gram = root @ root.T
    gram += np.diag(penalty + 1e-13 * gram.diagonal())  # huge values would round the penalty away
    slopes = np.linalg.solve(gram, centred @ (weights * (targets - centre)))
    return np.r_[centre - slopes @ centres, slopes], slopes @ centred + centre


def linear_recipe(problem: Problem, members: Members, beta: Floats) -> Recipe:
    """The recipe of coefficients that are laid out as `zero_coefficients` has them."""
    weights, numbers = beta[1:, 0], {"intercepts": tuple(beta[0].tolist())}
    if problem.task.sums_to_one:
        blocks = beta[1:].reshape(len(members), -1, beta.shape[1])
        weights = np.linalg.norm(blocks, axis=(1, 2))
        numbers["coefficients"] = tuple(tuple(map(tuple, block)) for block in blocks.tolist())
    return problem.recipe("logistic", members, weights.tolist(), **numbers)
