"""What `eprl` and `lattice` share: they score each subset that they visit on the rows."""

from abc import abstractmethod
from bisect import bisect_left, bisect_right
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.scorer import make_scorer
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import Found, Search

_MOST_LISTED = 2**20
"""The members of all alternatives together. A front shows far fewer."""


class _Prefix(NamedTuple):
    """A subset as the start of a walk, so that a walk's subsets share one list of its models."""

    walk: Members
    length: int
    objective: float
    episode: int


class BestSubsets:
    """The best subsets visited. The highest objective wins, then the smaller, then the earlier."""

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
        return [prefix.walk[: prefix.length] for prefix in kept]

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


class ScoredSearch(Search):
    """It has an answer from the start, unless that takes a long fit, which it then makes first."""

    _record: BestSubsets

    def __init__(self, problem: Problem, combiner: str, state: State | None) -> None:
        self._problem, self._limits = problem, problem.limits
        self._scorer = make_scorer(problem, combiner, state and state["scorer"])
        self._has_begun = False
        if state and "q" in state:
            self._restore(state)
            self._record, self._has_begun = BestSubsets.restore(problem, state["record"]), True
        elif self._scorer.is_quick(problem.start):
            self._score_first_answer()

    def _score_first_answer(self) -> None:
        self._begin(self._scorer.merit(self._limits.include))
        first = Found(self._problem.start, self._scorer.merit(self._problem.start), 0)
        self._record, self._has_begun = BestSubsets(self._problem, first), True

    @abstractmethod
    def _begin(self, merit: float) -> None:
        """Start the Q-table with its root, which has this merit."""

    @abstractmethod
    def _learn(self, deadline: float) -> None:
        """A `_step`, once there is a first answer."""

    @abstractmethod
    def _greedy_policy(self) -> Members: ...

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...

    def _step(self, deadline: float) -> None:
        if self._has_begun:
            self._learn(deadline)
        elif self._scorer.prepare(self._problem.start, deadline):
            self._score_first_answer()

    @property
    def best(self) -> Found | None:
        if self._has_begun:
            return self._record.best
        if not self._is_cut_short:
            return None
        problem, members = self._problem, self._problem.start
        return Found(members, problem.measure.merit(problem.assess(self.recipe(members))[1]), 0)

    def policy(self) -> Found | None:
        """One that ends with no member gives the first answer."""
        if not self._has_begun:
            return None
        members = self._greedy_policy() or self._problem.start
        return Found(members, self._scorer.merit(members), self.progress.episodes)

    def alternatives(self) -> list[Members]:
        return self._record.alternatives() if self._has_begun else []

    def recipe(self, members: Members) -> Recipe:
        return (self._scorer.recipe if self._has_begun else self._problem.mean)(members)

    def state(self) -> State:
        learnt = {**self._state(), "record": self._record.state()} if self._has_begun else {}
        return {**learnt, "scorer": self._scorer.state()}
