"""A search whose first answer takes too long to fit in one call."""

import time
from collections.abc import Callable
from typing import Any

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.logistic import Logistic
from qprune.engine.recipe import Recipe
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.searches.search import Found, Search
from qprune.engine.spec.fit_size import FitSize

Maker = Callable[[Problem, Any, State | None], Search]


def after_first_fit(make: Maker) -> Maker:
    """For a search with a `combiner`, which starts afresh from a state that has only `scorer`."""

    def start(problem: Problem, params: Any, state: State | None) -> Search:
        is_large = not FitSize.of(problem.summary, len(problem.start)).is_small
        if params.combiner == "logistic" and is_large and not (state and "q" in state):
            return _FirstFit(problem, lambda fitted: make(problem, params, fitted), state)
        return make(problem, params, state)

    return start


class _FirstFit(BaselineMethod):
    """Like a baseline, it has no answer until the fit is made. From then on it is the search."""

    def __init__(
        self, problem: Problem, make: Callable[[State], Search], state: State | None
    ) -> None:
        super().__init__(problem, None)
        self._fitter, self._make = Logistic(problem, "logistic", state and state["scorer"]), make
        self._search: Search | None = None

    def _begin(self) -> State:
        return {}

    def _step(self) -> float:
        if self._fitter.prepare(self._problem.start, deadline=0):
            self._search = self._make(self.state())
        return 0.0

    def _answer(self) -> Recipe:
        return self._answer_so_far()

    def advance(self, deadline: float) -> None:
        if self._search:
            self._search.advance(deadline)
            return
        self._step()
        while not self._search and time.perf_counter() < deadline:
            self._step()

    @property
    def stop_reason(self) -> StopReason | None:
        return self._search.stop_reason if self._search else None

    @property
    def progress(self) -> Progress:
        return self._search.progress if self._search else super().progress

    @property
    def best(self) -> Found | None:
        return self._search.best if self._search else super().best

    def policy(self) -> Found | None:
        return self._search.policy() if self._search else None

    def alternatives(self) -> list[Members]:
        return self._search.alternatives() if self._search else []

    def recipe(self, members: Members) -> Recipe:
        return self._search.recipe(members) if self._search else super().recipe(members)

    def state(self) -> State:
        return self._search.state() if self._search else {"scorer": self._fitter.state()}
