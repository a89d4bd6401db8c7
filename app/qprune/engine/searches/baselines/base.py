"""What the baselines share: they work in steps towards one answer, and learn no policy."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.results import Progress, StopReason
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import Found, Search


class BaselineMethod(Search):
    """A search whose `best` is None until its last step, or until it is cut short."""

    def __init__(self, problem: Problem, state: State | None, **work: Any) -> None:
        self._problem, self._limits = problem, problem.limits
        self._work: State = work if state is None else state["work"]
        """All that one step hands to the next."""
        self._steps: int = 0 if state is None else state["steps"]
        self._fraction: float = 0.0 if state is None else state["fraction"]

    @abstractmethod
    def _compute(self) -> float:
        """Do a little. Returns the share that is done, which is 1 only at the end."""

    @abstractmethod
    def _answer(self) -> Recipe:
        """The ensemble that the work has led to."""

    def _can_answer_early(self) -> bool:
        """Whether `_answer` has a meaning before the last step."""
        return False

    def _step(self, deadline: float) -> None:
        self._fraction = self._compute()
        self._steps += 1

    @property
    def stop_reason(self) -> StopReason | None:
        return "converged" if self._fraction == 1 else None

    @property
    def progress(self) -> Progress:
        return Progress(steps=self._steps, fraction=self._fraction)

    @property
    def best(self) -> Found | None:
        return self._outcome[0] if self.stop_reason or self._is_cut_short else None

    @cached_property
    def _outcome(self) -> tuple[Found, Recipe]:
        has_answer = self.stop_reason or self._can_answer_early()
        recipe = self._answer() if has_answer else self._problem.mean(self._problem.start)
        members = self._limits.members_of(recipe)
        merit = self._problem.measure.merit(self._problem.assess(recipe)[1])
        return Found(members, merit, 0), recipe

    def policy(self) -> Found | None:
        return None

    def recipe(self, members: Members) -> Recipe:
        return self._outcome[1]

    def state(self) -> State:
        return {"work": self._work, "steps": self._steps, "fraction": self._fraction}
