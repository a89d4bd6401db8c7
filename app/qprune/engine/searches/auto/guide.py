"""A guide: all that `auto` learns from the rows, so that its search knows nothing of them."""

from pkgutil import resolve_name
from typing import Protocol

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.distances import Convex, Gains, LogLinear
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.journal import Journal, Work
from qprune.engine.searches.auto.quantiles import QuantileGuide
from qprune.engine.searches.auto.reference import Reference, fit_reference
from qprune.engine.searches.auto.switching import distance


class Guide(Protocol):
    """Fits the reference, and values subsets by how near to it they come."""

    blocks: list[slice]
    """The rows of each step of a pass."""

    def fit(self, journal: Journal) -> Work[Reference]:
        """Fit the reference. This comes first."""

    def gains(self, models: Ints, journal: Journal) -> Work[Gains]:
        """What any subset of these models gains. `refit` and `distance` come after it."""

    def recipe(self, members: Members, weights: Floats) -> Recipe:
        """The members with these weights, which needs no reference."""

    def refit(self, members: Members, weights: Floats) -> Recipe:
        """The members fitted to the reference, from the weights that `gains` gives them."""

    def distance(self, recipe: Recipe) -> float:
        """How far any recipe is from the reference, in shares of the reference's loss."""


def make_guide(problem: Problem, combiner: str) -> Guide:
    return QuantileGuide(problem) if problem.task.has_levels else _LikelihoodGuide(problem, combiner)


class _LikelihoodGuide:
    """The reference is a generalised linear model on the scale of the task's link."""

    def __init__(self, problem: Problem, combiner: str) -> None:
        self._problem, self._features = problem, Features(problem)
        make = resolve_name(f"{__package__}.{COMBINERS[combiner].projection}")
        self._projection: Convex | LogLinear = make(problem, self._features)
        self.blocks = self._features.blocks

    def fit(self, journal: Journal) -> Work[Reference]:
        self._blend = blend = yield from fit_reference(self._problem, self._features, journal)
        return Reference(blend.goal.models, blend.weights, blend.slopes)

    def gains(self, models: Ints, journal: Journal) -> Work[Gains]:
        gains = yield from self._projection.gains(self._blend, models, journal)
        if self._features.votes:  # Their Hessians are quick to make, and would dwarf the codes.
            journal.forget_matrices()
        return gains

    def recipe(self, members: Members, weights: Floats) -> Recipe:
        return self._projection.recipe(members, weights)

    def refit(self, members: Members, weights: Floats) -> Recipe:
        return self._projection.refit(members, weights)

    def distance(self, recipe: Recipe) -> float:
        return distance(self._problem, self._blend, recipe)
