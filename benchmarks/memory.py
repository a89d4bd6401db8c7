"""Each method's memory estimate against its peak, and how soon it can stop. It needs Linux.

Fails if an estimate is short.

The peak is the library's size plus the rise in resident memory, and times are processor time. The
whole job includes scoring the single models and building the result, which come on top of the time
limit. An estimate allows for all of a job's episodes or steps, so it is far above the peak of a
short `eprl` or `lattice` job. A chunk holds at least one step, and a step of L1 `stacking` covers
all rows, so it grows with the library.
"""

import argparse
import ctypes
import gc
import re
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.timing import heading, row, timed
from qprune.engine.run import Run
from qprune.engine.run.warmup import warm_up
from qprune.engine.spec import Spec
from qprune.engine.spec.memory import job_bytes
from qprune.engine.spec.methods import METHODS, resolve
from qprune.engine.summary import summarise
from qprune.errors import InputError
from tests.libraries import make_library

DECILES = [level / 10 for level in range(1, 10)]
SHAPES = {
    "wide": {"task": "binary", "models": 3000, "rows": 500},
    "few-rows": {"task": "binary", "models": 2000, "rows": 60},
    "tall": {"task": "binary", "models": 20, "rows": 300_000},
    "classes": {"task": "multiclass", "models": 60, "rows": 300, "classes": 100},
    "tall-classes": {"task": "multiclass", "models": 10, "rows": 5000, "classes": 100},
    "regression": {"task": "regression", "models": 2000, "rows": 3000},
    "quantile": {"task": "quantile", "models": 200, "rows": 5000, "quantiles": DECILES},
}
SPECS = {name: {"method": name} for name in METHODS} | {
    "stacking-l1": {"method": "stacking", "params": {"penalty": "l1"}},
    "eprl-logistic": {"method": "eprl", "params": {"combiner": "logistic"}},
}


def resident(field, process="self"):
    """Bytes in memory: `VmRSS` now, or `VmHWM` at the peak."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])


def drive(library, summary, spec):
    """A job as a worker runs it. Returns its longest chunk in processor seconds."""
    longest, run = timed(lambda: Run(library, spec, summary=summary), clock=time.process_time)
    while not run.done:
        chunk = timed(lambda: (run.advance(), run.snapshot()), clock=time.process_time)[0]
        longest = max(longest, chunk)
    run.checkpoint()
    run.result().model_dump_json()
    return longest


def measure(library, summary, fields, seconds):
    """The estimate, the peak with the library, the longest chunk and the whole job's time."""
    spec = resolve(Spec(**fields, time_limit=seconds), summary)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS") - library.predictions.nbytes
    taken, longest = timed(lambda: drive(library, summary, spec), clock=time.process_time)
    return job_bytes(summary, spec), resident("VmHWM") - before, longest, taken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--methods", nargs="+", choices=SPECS, default=SPECS)
    parser.add_argument("--time-limit", type=float, default=1, help="of each job, in seconds")
    arguments = parser.parse_args()
    warm_up()
    short = []
    heading("shape", "method", "estimate, MB", "peak, MB", "longest chunk, s", "whole job, s")
    for shape in arguments.shapes:
        library = make_library(**SHAPES[shape])
        summary = summarise(library)
        for name in arguments.methods:
            try:
                resolve(Spec(**SPECS[name]), summary)
            except InputError:  # it has no meaning for the task
                continue
            estimate, peak, *seconds = measure(library, summary, SPECS[name], arguments.time_limit)
            megabytes = (f"{size / 1e6:,.0f}" for size in (estimate, peak))
            row(shape, name, *megabytes, *(f"{s:.2f}" for s in seconds))
            if peak > estimate:
                short.append(f"{name} on {shape}")
    if short:
        sys.exit(f"The estimate is short for {', '.join(short)}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
