"""Compiling, while no job waits, the kernels that later jobs may need."""

from collections.abc import Callable
from contextlib import suppress

from filelock import Timeout

from qprune.engine.run.warmup import warm_up_lock, warm_up_steps


class IdleWarmUp:
    """A warm-up that makes way for jobs between its steps."""

    def __init__(self) -> None:
        self._steps = warm_up_steps()
        self.done = False

    def advance(self, until: Callable[[], bool]) -> None:
        """Take steps, unless another process is warming up: this one then stays free for jobs."""
        with suppress(Timeout), warm_up_lock().acquire(blocking=False):
            for step in self._steps:
                step()
                if until():
                    return
            self.done = True
