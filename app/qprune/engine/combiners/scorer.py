"""A scorer: a combiner with a metric. It values subsets, so that searches know nothing of rows."""

from pkgutil import resolve_name

import numpy as np

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.problem import Problem

_LEAST_WEIGHT = 1e-6
"""For a member that is no better than a constant. A subset of only such members is their mean."""


class Scorer:
    """Serves any formula, with weights that are equal or follow the members' own scores.

    A subclass fits the weights, or is quicker on a subset that is one model more than the last.
    """

    def __init__(self, problem: Problem, name: str, state: State | None = None) -> None:
        self._problem, self._name, self._combiner = problem, name, COMBINERS[name]

    def is_quick(self, members: Members) -> bool:
        """Whether the subset's merit needs no long work."""
        return True

    def prepare(self, members: Members, deadline: float) -> bool:
        """Do any long work that the subset's merit needs. False if time runs out first."""
        return True

    def merit(self, members: Members) -> float:
        """The subset's score, as something to maximise."""
        measure = self._problem.measure
        score = measure.score(self.combine(members)) if members else measure.empty_score
        return measure.merit(score)

    def merits_along(self, members: Members, known: int) -> list[float]:
        """The merits of the next few subsets on the way to `members`, after the first `known`."""
        return [self.merit(members[: known + 1])]

    def combine(self, members: Members) -> Floats:
        """The ensemble's predictions on the library's rows, valid until the next call."""
        return self.recipe(members).combine(self._problem.columns)

    def recipe(self, members: Members) -> Recipe:
        weights = np.array([self._weight(model) for model in members])
        return self._problem.recipe(self._name, members, (weights / weights.sum()).tolist())

    def state(self) -> State:
        """What it remembers, so that it is as quick after a checkpoint as before."""
        return {}

    def _weight(self, model: int) -> float:
        if not self._combiner.weighs_by_score:
            return 1.0
        return max(self._problem.measure.merit(self._problem.own_score(model)), _LEAST_WEIGHT)


def make_scorer(problem: Problem, combiner: str, state: State | None = None) -> Scorer:
    """The one that the combiner's row names."""
    kind: type[Scorer] = resolve_name(f"{__package__}.{COMBINERS[combiner].fitter}")
    return kind(problem, combiner, state)
