"""The record of the best subsets that a search has visited."""

from bisect import bisect_left, bisect_right
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import Found

_MOST_LISTED = 2**20
"""The members of all alternatives together. A front shows far fewer."""


class _Prefix(NamedTuple):
    """A subset as the start of a walk, so that a walk's subsets share one list of its models."""

    walk: Members
    length: int
    objective: float
    episode: int

    @property
    def found(self) -> Found:
        return Found(self.walk[: self.length], self.objective, self.episode)


class BestSubsets:
    """The highest objective wins, then the smaller ensemble, then the earlier."""

    def __init__(self, problem: Problem, first: Found) -> None:
        self._limits, self._has_costs = problem.limits, bool(problem.library.costs)
        self._by_size: dict[int, _Prefix] = {}
        self._by_cost: list[tuple[float, _Prefix]] = []
        """Rising in both cost and objective."""
        self.best, self._best_size = first, self._limits.size(first.members)
        self.offer(*first)

    def offer(self, walk: Members, objective: float, episode: int, length: int = 0) -> None:
        """Consider the first `length` models of a walk, or all of them."""
        members = walk[:length] if length else walk
        size, prefix = self._limits.size(members), _Prefix(walk, len(members), objective, episode)
        if size not in self._by_size or objective > self._by_size[size].objective:
            self._by_size[size] = prefix
            if (objective, -size) > (self.best.objective, -self._best_size):
                self.best, self._best_size = Found(members, objective, episode), size
        if self._has_costs:
            cost, front = self._limits.cost(members), self._by_cost
            end = bisect_right(front, cost, key=itemgetter(0))
            if end == 0 or objective > front[end - 1][1].objective:
                while end < len(front) and front[end][1].objective <= objective:
                    end += 1
                start = bisect_left(front, cost, key=itemgetter(0))
                front[start:end] = [(cost, prefix)]

    @property
    def _kept(self) -> list[_Prefix]:
        return [*self._by_size.values(), *(prefix for _, prefix in self._by_cost)]

    def alternatives(self) -> list[Members]:
        """Of very many, the hundred smallest and an even spread of the rest."""
        kept = self._kept
        if stride := sum(prefix.length for prefix in kept) // _MOST_LISTED:
            kept.sort(key=lambda prefix: prefix.length)
            kept = kept[:100] + kept[100 :: stride + 1]
        return [prefix.found.members for prefix in kept]

    def state(self) -> State:
        walks = {id(prefix.walk): prefix.walk for prefix in self._kept}
        numbers = {key: number for number, key in enumerate(walks)}
        return {
            "walks": np.fromiter(chain.from_iterable(walks.values()), np.int32),
            "walk_lengths": [len(walk) for walk in walks.values()],
            "prefixes": [(numbers[id(prefix.walk)], *prefix[1:]) for prefix in self._kept],
            "sizes": list(self._by_size),
            "costs": [cost for cost, _ in self._by_cost],
            "best": self.best,
        }

    @classmethod
    def restore(cls, problem: Problem, state: State) -> Self:
        members, objective, episode = state["best"]
        record = cls(problem, Found(tuple(members), objective, episode))
        models = np.arange(len(problem.library.models)).astype(object)  # one int for each
        ends = np.cumsum(state["walk_lengths"])[:-1]
        walks = [tuple(models[walk]) for walk in np.split(state["walks"], ends)]
        kept = [_Prefix(walks[number], *rest) for number, *rest in state["prefixes"]]
        record._by_size = dict(zip(state["sizes"], kept, strict=False))
        record._by_cost = list(zip(state["costs"], kept[len(state["sizes"]) :], strict=True))
        return record
