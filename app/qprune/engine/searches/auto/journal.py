"""A journal of passes over the rows, which lets straight-line code stop and go on.

The code is a generator that yields between blocks of rows. After a checkpoint it is run again from
its start, and each pass that it has made before returns at once.
"""

from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.checkpoint import State
from qprune.engine.threads import map_in_threads

_T = TypeVar("_T")
Work: TypeAlias = Generator[None, None, _T]

_BLOCKS_A_THREAD = 4
"""In one step. Threads wait for each other at its end, and a cancel waits for all of it."""


class Journal:
    """For each pass, how many blocks it has covered and their sum."""

    def __init__(self, blocks: int, state: State | None = None, threads: int = 1) -> None:
        self._blocks, self._threads = blocks, threads
        self._covered: list[int] = [] if state is None else state["covered"]
        self._sums: list[Floats] = (
            [state["sums"][str(i)] for i in range(len(self._covered))] if state else []
        )
        self._next = 0
        self._step = 1 if threads == 1 else threads * _BLOCKS_A_THREAD

    def total(self, of_block: Callable[[int], Floats], count: int | None = None) -> Work[Floats]:
        """The sum over all blocks, in float64 and in order, however many threads share them.

        `count` is for a pass that divides the rows in its own way.
        """
        entry, count = self._next, count or self._blocks
        self._next += 1
        while (first := sum(self._covered[entry : entry + 1])) < count:
            blocks = range(first, min(first + self._step, count))
            parts = map_in_threads(of_block, blocks, self._threads)
            if first == 0:
                self._sums[entry : entry + 1] = [parts.pop(0).astype(np.float64, copy=False)]
            for part in parts:
                self._sums[entry] += part
            self._covered[entry : entry + 1] = [blocks.stop]
            yield
        return self._sums[entry]

    def unrecorded(self, of_block: Callable[[int], Floats], count: int) -> Work[Floats]:
        """Like `total`, for a sum that is quicker to make again than to store.

        After a checkpoint it is made again without a stop, so that a job always gets further.
        """
        entry = self._next
        was_finished = entry < len(self._sums) and not self._sums[entry].size
        work = self.total(of_block, count)
        total = complete(work) if was_finished else (yield from work)
        self._sums[entry], self._covered[entry] = np.empty(0), 0
        return total

    def state(self) -> State:
        return {"covered": self._covered, "sums": {str(i): s for i, s in enumerate(self._sums)}}


def complete(work: Work[_T]) -> _T:
    """Do all of the work now."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: _T = end.value
        return result
