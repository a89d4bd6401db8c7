"""The front of `cascade`: held-out score against mean cost, for cascades and fixed subsets."""

from collections.abc import Iterable, Sequence

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.results import FrontPoint
from qprune.engine.run.estimate import HeldOutEstimate, refitted
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import Search


class HeldOutFront(HeldOutEstimate):
    """The estimate, which also refits each of the `fixed` subsets in each fold."""

    def __init__(
        self,
        problem: Problem,
        search: Search,
        found: Recipe,
        leader: int,
        state: State | None,
        fixed: Sequence[Recipe],
    ) -> None:
        super().__init__(problem, search, found, leader, state)
        self._fixed, saved = fixed, state or {}
        shape = len(fixed), *problem.predictions.shape[1:]
        self._of_fixed = saved.get("front", np.zeros(shape, np.float32))
        self._refits: int = saved.get("refits", 0)
        self._cost: float = saved.get("cost", 0.0)
        """The answer's, summed over the held-out rows."""

    def _advance_fold(self, deadline: float) -> None:
        index = self._refits - self._fold * len(self._fixed)
        if self._search is None or index == len(self._fixed):
            super()._advance_fold(deadline)
            return
        problem, fold, rows = self._problem, self._training, self._folds[self._fold][1]
        recipe = self._fixed[index]
        recipe = fold.tuned(recipe) if recipe.combiner == "mean" else refitted(fold, recipe)
        combined = problem.combine(recipe, rows)
        self._of_fixed[index, rows] = problem.measure.as_deployed(recipe, combined)
        self._refits += 1

    def _predict(self, position: int, recipe: Recipe, rows: Ints) -> None:
        super()._predict(position, recipe, rows)
        if self._contenders[position] == self._answer:
            costed = self._problem.with_costs(recipe, rows) if recipe.stages else recipe
            self._cost += len(rows) * costed.cost

    def figures(self) -> dict[Recipe, tuple[float, float]]:
        """The held-out score and mean cost of each fixed subset and of the answer, if any."""
        if not (self.done and self.comparison):
            return {}
        figures = {
            recipe: (self._measure.score_deployed(own[self._held].astype(float)), recipe.cost)
            for recipe, own in zip(self._fixed, self._of_fixed, strict=True)
        }
        figures[self._found] = self.comparison.scores["ensemble"], self._cost / len(self._held)
        return figures

    def state(self) -> State:
        own = {"front": self._of_fixed, "refits": self._refits, "cost": self._cost}
        return super().state() | own


def cascade_front(
    points: Iterable[tuple[Recipe, float]], estimate: HeldOutEstimate | None
) -> list[FrontPoint]:
    """`cascade-N` and then `fixed-N`, each in rising order of cost."""
    scores, front = dict(points), []
    held_out = estimate.figures() if isinstance(estimate, HeldOutFront) else {}
    for kind, has_stages in ("cascade", True), ("fixed", False):
        recipes = sorted((r for r in scores if bool(r.stages) == has_stages), key=lambda r: r.cost)
        for number, recipe in enumerate(recipes, 1):
            held_out_score, held_out_cost = held_out.get(recipe, (None, None))
            front.append(
                FrontPoint(
                    id=f"{kind}-{number}",
                    size=recipe.size,
                    cost=recipe.cost,
                    score=scores[recipe],
                    ensemble=recipe,
                    held_out_score=held_out_score,
                    held_out_cost=held_out_cost,
                )
            )
    return front
