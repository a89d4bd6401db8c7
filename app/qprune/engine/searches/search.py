"""The interface that every method has: advance a little, give the best so far, checkpoint."""

import time
from pkgutil import resolve_name
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from qprune.engine.arrays import Array, Members
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.methods import METHODS, parse_params


class Found(NamedTuple):
    """A subset, what the search makes of it, and when it was met."""

    members: Members
    objective: float
    episode: int


class Search(Protocol):
    """Made from a `Problem`, its parameters and, to go on from a checkpoint, its `state`.

    Where the chunks end, and whether it was restored between them, never changes the outcome.
    """

    _is_cut_short: bool = False

    def advance(self, deadline: float) -> None:
        """Work until about this `time.perf_counter()`, and always a little."""
        while self.stop_reason is None:
            self._step(deadline)
            if time.perf_counter() >= deadline:
                return

    def _step(self, deadline: float) -> None:
        """Do a little. A long step stops at the deadline, and goes on when it is called again."""

    @property
    def stop_reason(self) -> StopReason | None:
        """Why there is nothing left to do, or None."""

    @property
    def progress(self) -> Progress: ...

    @property
    def best(self) -> Found | None:
        """The best so far. A baseline has none before its answer, unless it is cut short."""

    def policy(self) -> Found | None:
        """Where the learned policy leads, if the method learns one."""
        return self.best

    def cut_short(self) -> None:
        """Settle for what there is, because the run ends before the search does."""
        self._is_cut_short = True

    def alternatives(self) -> list[Members]:
        """The best subset found of each size and, with costs, those that nothing cheaper beats."""
        return []

    def recipe(self, members: Members) -> Recipe:
        """The recipe of a subset that this search has found."""

    def state(self) -> State:
        """Everything needed to go on. A Q-table goes under `q`, as a `QTable`'s fields."""


@runtime_checkable
class PerRowSearch(Protocol):
    """A search whose answers are cascades, which their members alone do not tell apart."""

    def trade_offs(self) -> tuple[list[Recipe], list[Recipe]]:
        """Cascades and then fixed subsets that keep the limits, each in rising order of cost."""


def start_search(problem: Problem, state: State | None) -> Search:
    """The search that the problem's spec names."""
    make = resolve_name(f"{__package__}.{METHODS[problem.spec.method].search}")
    search: Search = make(problem, parse_params(problem.spec), state)
    return search


def grown(table: Array, states: int) -> Array:
    """A copy with room for this many states. The new ones are zeros."""
    larger = np.zeros((states, *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger
