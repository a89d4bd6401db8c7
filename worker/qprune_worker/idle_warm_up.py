"""Compiling, while no job waits, the kernels that later jobs may need."""

import gc
import logging
from collections.abc import Callable

from filelock import Timeout

from qprune.engine.run.warmup import warm_up_lock, warm_up_steps

log = logging.getLogger(__name__)


class IdleWarmUp:
    """A warm-up that makes way for jobs between its steps."""

    def __init__(self) -> None:
        self._steps = warm_up_steps()
        self.done = False

    def advance(self, until: Callable[[], bool]) -> None:
        """Take steps, unless another process is warming up: this one then stays free for jobs."""
        try:
            with warm_up_lock().acquire(blocking=False):
                for step in self._steps:
                    step()
                    if until():
                        return
        except Timeout:
            return
        except Exception:
            # A process that took this one's place would fail alike, over and over.
            log.exception("The warm-up failed. Jobs will compile the kernels that they need.")
        self.done = True
        # The compiler's objects stay, and the collection after every job would walk them all.
        gc.collect()
        gc.freeze()
