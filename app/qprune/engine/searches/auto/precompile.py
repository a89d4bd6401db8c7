"""Compiling the learning in a second process, while a first job compiles its other kernels."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from qprune.engine.scoring.jit import never_compiled
from qprune.engine.scoring.row_metrics import log_loss_sum
from qprune.engine.searches.auto.distances import Gains
from qprune.engine.searches.auto.learning import Environment, add_root, run_episodes
from qprune.engine.searches.auto.nonnegative import nonnegative
from qprune.engine.searches.auto.states import load_table
from qprune.engine.spec.limits import Budget


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Around a run of `auto`. Whatever becomes of that process, the run compiles what it lacks."""
    if not never_compiled(run_episodes):
        yield
        return
    program = f"import gc; gc.disable(); import {__name__} as m; m.compile_learning()"
    command = [sys.executable, "-P", "-c", program]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            # The learning calls this kernel, and that process is still importing.
            nonnegative(np.ones((1, 1)), np.ones(1), np.arange(1), np.ones(1, np.bool_))
            # Most runs need this one after the learning, for which they would first stand idle.
            log_loss_sum(np.ones(1), np.ones(1), 1.0)
            yield
        finally:
            process.kill()


def compile_learning() -> None:
    """Learn on one model, with the types that every real search has."""
    gains = Gains(np.ones((1, 1)), np.ones(1), np.zeros(1), 0.0)
    budget = Budget(np.zeros(2, np.int64), np.arange(0), np.ones(1), 1, np.inf, np.arange(1))
    add_root(Environment(gains, budget, np.arange(1), 0, 0.0, 0.0, 0), load_table(None, 1))
