"""Lets straight-line code stop and go on.

The code is a generator that yields between blocks of rows. After a checkpoint it is run again from
its start, and each step that it has made before returns its result at once.
"""

import time
from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.checkpoint import State
from qprune.engine.threads import VALUES_A_SHARE, map_in_threads

_T = TypeVar("_T")
Work: TypeAlias = Generator[None, None, _T]


class Journal:
    """The results of the finished steps, and how far the present pass over the rows has come."""

    def __init__(self, state: State | None = None, threads: int = 1) -> None:
        state = state or {"results": {}, "covered": 0, "sum": None}
        self._results, self._covered, self._sum = state["results"], state["covered"], state["sum"]
        self._threads, self.steps = threads, 0

    def once(self, step: Work[_T]) -> Work[_T]:
        """The result of a step, which a checkpoint holds. A step makes at most one pass."""
        if (key := str(self.steps)) not in self._results:
            self._results[key] = yield from step
        self.steps += 1
        result: _T = self._results[key]
        return result

    def add_up(self, of_block: Callable[[int], Floats], blocks: int) -> Work[Floats]:
        """A step's pass: the sum in float64 and in order, however many threads share the blocks."""
        stride = 1 if self._threads == 1 else 4 * self._threads
        while self._covered < blocks:
            some = range(self._covered, min(self._covered + stride, blocks))
            for part in map_in_threads(of_block, some, self._threads, VALUES_A_SHARE):
                self._sum = np.asarray(part, np.float64) if self._sum is None else self._sum + part
            self._covered = some.stop
            yield
        total: Floats = self._sum
        self._covered, self._sum = 0, None
        return total

    def total(self, of_block: Callable[[int], Floats], blocks: int) -> Work[Floats]:
        """A step that is no more than a pass."""
        return self.once(self.add_up(of_block, blocks))

    def state(self) -> State:
        return {"results": self._results, "covered": self._covered, "sum": self._sum}


def complete(work: Work[_T]) -> _T:
    """Do all of the work now."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: _T = end.value
        return result


def work_until(work: Work[None], deadline: float) -> None:
    """Do a little of the work, and more until this `time.perf_counter()`."""
    for _ in work:
        if time.perf_counter() >= deadline:
            return
