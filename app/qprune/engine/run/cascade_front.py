"""The front of `cascade`: held-out score against mean cost, for cascades and fixed subsets."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.results import FrontPoint, Snapshot
from qprune.engine.run.estimate import HeldOutEstimate
from qprune.engine.run.scaling import measure_on
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import PerRowSearch

_SAME_COST = 1.05
"""A fold's answer stands for a point of the front if it costs up to this many times as much."""


class TradeOff(NamedTuple):
    """A point of the front other than the answer, before it is scored."""

    kind: Literal["cascade", "fixed"]
    recipe: Recipe


def trade_offs(search: PerRowSearch) -> list[TradeOff]:
    cascades, fixed = search.trade_offs()
    return [*(TradeOff("cascade", r) for r in cascades), *(TradeOff("fixed", r) for r in fixed)]


class HeldOutFront(HeldOutEstimate):
    """The estimate, which also pools each fold's answer of the same kind and cost as each point."""

    def __init__(
        self,
        problem: Problem,
        found: Recipe,
        leader: int,
        state: State | None,
        points: Sequence[TradeOff],
    ) -> None:
        super().__init__(problem, found, leader, state)
        self._points, saved = points, state or {}
        shape = len(points), *problem.predictions.shape[1:]
        self._of_points = saved.get("front", np.zeros(shape, np.float32))
        self._costs = saved.get("front_costs", np.zeros(len(points) + 1))
        """Summed over the held-out rows: of each point, and last of the answer."""

    def _predict(self, position: int, recipe: Recipe, rows: Ints) -> None:
        super()._predict(position, recipe, rows)
        if self._contenders[position] != "ensemble":
            return
        assert isinstance(self._search, PerRowSearch)
        problem, of_fold = self._problem, trade_offs(self._search)
        self._costs[-1] += self._cost(recipe, rows)
        for index, point in enumerate(self._points):
            alike = [own.recipe for own in of_fold if own.kind == point.kind] or [recipe]
            fitting = [own for own in alike if own.cost <= _SAME_COST * point.recipe.cost]
            tuned = self._training.tuned((fitting or alike[:1])[-1])
            deployed = problem.measure.as_deployed(tuned, problem.combine(tuned, rows))
            self._of_points[index, rows] = deployed
            self._costs[index] += self._cost(tuned, rows)

    def _cost(self, recipe: Recipe, rows: Ints) -> float:
        return (
            len(rows) * (self._problem.with_costs(recipe, rows) if recipe.stages else recipe).cost
        )

    def figures(self) -> list[tuple[float, float]]:
        """Once it has a comparison: the score and the mean cost of each point, then the answer."""
        assert self.comparison is not None
        measure = measure_on(self._problem, self._held)
        scores = [measure.score_deployed(p[self._held].astype(float)) for p in self._of_points]
        costs = (self._costs / len(self._held)).tolist()
        return list(zip([*scores, self.comparison.scores["ensemble"]], costs, strict=True))

    def state(self) -> State:
        return {**super().state(), "front": self._of_points, "front_costs": self._costs}


def cascade_front(
    problem: Problem,
    best: Snapshot,
    found: tuple[Recipe, float],
    points: Sequence[TradeOff],
    single: tuple[Recipe, float] | None,
    estimate: HeldOutEstimate | None,
) -> list[FrontPoint]:
    """`cascade-N` and then `fixed-N`, each in rising order of cost.

    `found` is the search's answer with its score, which is `best` unless the job fell back.
    `single` is the best single model, if it may be an answer. The search's own pool can lack it.
    """
    held_out: Sequence[tuple[float | None, float | None]] = [(None, None)] * (len(points) + 1)
    of_single: float | None = None
    if isinstance(estimate, HeldOutFront) and estimate.done and estimate.comparison:
        held_out = estimate.figures()
        of_single = estimate.comparison.scores.get("single")
    scored = [*(problem.assess(point.recipe) for point in points), found]
    # Of equal recipes the last one stays, so the answer has the estimate's own figures.
    figures = {
        recipe: (score, *held) for (recipe, score), held in zip(scored, held_out, strict=True)
    }
    for recipe, score in filter(None, [single, (best.ensemble, best.score)]):
        figures.setdefault(recipe, (score, of_single, None if of_single is None else recipe.cost))
    front = []
    for kind, has_stages in ("cascade", True), ("fixed", False):
        recipes = sorted((r for r in figures if bool(r.stages) == has_stages), key=lambda r: r.cost)
        front += [
            FrontPoint(
                id=f"{kind}-{number}",
                size=recipe.size,
                cost=recipe.cost,
                score=figures[recipe][0],
                ensemble=recipe,
                held_out_score=figures[recipe][1],
                held_out_cost=figures[recipe][2],
            )
            for number, recipe in enumerate(recipes, 1)
        ]
    return front
