"""The record of the best subsets that a search has visited."""

from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import Self

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import Found


class BestSubsets:
    """The highest objective wins, then the smaller ensemble, then the earlier."""

    def __init__(self, problem: Problem, first: Found) -> None:
        self._limits, self._has_costs = problem.limits, bool(problem.library.costs)
        self._by_size: dict[int, Found] = {}
        self._by_cost: list[tuple[float, Found]] = []
        """Rising in both cost and objective."""
        self.best = first
        self.offer(*first)

    def offer(self, members: Members, objective: float, episode: int) -> None:
        size, best = self._limits.size(members), self.best
        if size not in self._by_size or objective > self._by_size[size].objective:
            self._by_size[size] = found = Found(members, objective, episode)
            if (objective, -size) > (best.objective, -self._limits.size(best.members)):
                self.best = found
        if self._has_costs:
            cost, front = self._limits.cost(members), self._by_cost
            end = bisect_right(front, cost, key=itemgetter(0))
            if end == 0 or objective > front[end - 1][1].objective:
                while end < len(front) and front[end][1].objective <= objective:
                    end += 1
                start = bisect_left(front, cost, key=itemgetter(0))
                front[start:end] = [(cost, Found(members, objective, episode))]

    def alternatives(self) -> list[Members]:
        kept = [*self._by_size.values(), *(found for _, found in self._by_cost)]
        return [found.members for found in kept]

    def state(self) -> State:
        return {
            "by_size": list(self._by_size.values()),
            "by_cost": self._by_cost,
            "best": self.best,
        }

    @classmethod
    def restore(cls, problem: Problem, state: State) -> Self:
        def found(members: list[int], objective: float, episode: int) -> Found:
            return Found(tuple(members), objective, episode)

        record = cls(problem, found(*state["best"]))
        by_size = (found(*entry) for entry in state["by_size"])
        record._by_size = {problem.limits.size(entry.members): entry for entry in by_size}
        record._by_cost = [(cost, found(*entry)) for cost, entry in state["by_cost"]]
        return record
