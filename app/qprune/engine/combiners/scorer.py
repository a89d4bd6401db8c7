"""A scorer: a combiner with a metric. It values subsets, so that searches know nothing of rows."""

from pkgutil import resolve_name
from typing import Protocol

from qprune.engine.arrays import Floats, Members
from qprune.engine.checkpoint import State
from qprune.engine.combiners.logistic import Logistic
from qprune.engine.combiners.running_sum import RunningSum
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.problem import Problem

_ROWS_A_BATCH = 2**22
_MOST_IN_A_BATCH = 256


class Fitter(Protocol):
    """Fits one combiner to subsets. Made from a problem, the combiner's name and a `state`."""

    def combine(self, members: Members) -> Floats:
        """The ensemble's predictions on the library's rows, valid until the next call."""

    def recipe(self, members: Members) -> Recipe:
        """The same ensemble, for new rows."""

    def state(self) -> State:
        """What it remembers, so that it is as quick after a checkpoint as before."""


def make_fitter(problem: Problem, combiner: str, state: State | None = None) -> Fitter:
    """The fitter that the combiner's row names."""
    make = resolve_name(f"qprune.engine.combiners.{COMBINERS[combiner].fitter}")
    fitter: Fitter = make(problem, combiner, state)
    return fitter


class Scorer:
    """Quickest when a subset is one model more than the last one, or than its parent."""

    def __init__(self, problem: Problem, combiner: str, state: State | None = None) -> None:
        self._measure = problem.measure
        self._in_one_pass = problem.task.has_threshold and self._measure.metric.counts_rows_right
        self._batch = min(_ROWS_A_BATCH // problem.library.rows + 1, _MOST_IN_A_BATCH)
        self.fitter = make_fitter(problem, combiner, state)

    def is_quick(self, members: Members) -> bool:
        """Whether the subset's merit needs no long work."""
        return not isinstance(self.fitter, Logistic) or self.fitter.is_small(members)

    def prepare(self, members: Members, deadline: float) -> bool:
        """Do any long work that the subset's merit needs. False if time runs out first."""
        return not isinstance(self.fitter, Logistic) or self.fitter.prepare(members, deadline)

    def merit(self, members: Members) -> float:
        """The subset's score, as something to maximise."""
        measure = self._measure
        score = measure.score(self.fitter.combine(members)) if members else measure.empty_score
        return measure.merit(score)

    def merits_along(self, members: Members, known: int) -> list[float]:
        """The merits of the next few subsets on the way to `members`, after the first `known`."""
        if not (self._in_one_pass and isinstance(self.fitter, RunningSum)):
            return [self.merit(members[: known + 1])]
        return self.fitter.accuracies_along(members[: known + self._batch], known)
