"""What `eprl` and `lattice` share: they score each subset that they visit on the rows."""

from abc import abstractmethod

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.scorer import Scorer
from qprune.engine.recipe import Recipe
from qprune.engine.results import StopReason
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.best_subsets import BestSubsets
from qprune.engine.searches.search import Found, Search


class ScoredSearch(Search):
    """It has an answer from the start, unless that takes a long fit, which it then makes first."""

    _record: BestSubsets

    def __init__(self, problem: Problem, combiner: str, state: State | None) -> None:
        self._problem, self._limits = problem, problem.limits
        self._scorer = Scorer(problem, combiner, state and state["scorer"])
        self._has_begun = self._is_cut_short = False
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
    def _learn(self, deadline: float) -> None: ...

    @abstractmethod
    def _why_it_stops(self) -> StopReason | None: ...

    @abstractmethod
    def _greedy_policy(self) -> Members: ...

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...

    def advance(self, deadline: float) -> None:
        if self._has_begun:
            self._learn(deadline)
        elif self._scorer.prepare(self._problem.start, deadline):
            self._score_first_answer()

    def cut_short(self) -> None:
        self._is_cut_short = True

    @property
    def stop_reason(self) -> StopReason | None:
        return self._why_it_stops() if self._has_begun else None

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
        return (self._scorer.fitter.recipe if self._has_begun else self._problem.mean)(members)

    def state(self) -> State:
        learnt = {**self._state(), "record": self._record.state()} if self._has_begun else {}
        return {**learnt, "scorer": self._scorer.fitter.state()}
