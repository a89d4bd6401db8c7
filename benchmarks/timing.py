"""What the speed benchmarks share: a clock, a job in this process, and a table."""

import time

import numpy as np

from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise


def timed(work, repeats=1, clock=time.perf_counter):
    """The median seconds of a call, and its last answer."""
    seconds = []
    for _ in range(repeats):
        began = clock()
        answer = work()
        seconds.append(clock() - began)
    return float(np.median(seconds)), answer


def searched(library, repeats=1, *, summary=None, **spec):
    """The median `search_seconds` of a job, with the snapshots that a worker takes, and its run."""
    summary = summary or summarise(library)
    resolved, seconds = resolve(Spec(estimate=False, **spec), summary), []
    for _ in range(repeats):
        run = Run(library, resolved, summary=summary)
        run.snapshot()
        while run.searching:
            run.advance()
        run.snapshot()
        seconds.append(run.search_seconds)
    return float(np.median(seconds)), run


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
