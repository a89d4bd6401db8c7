"""How `auto`'s time and memory grow, up to 2,000 models × 100,000 rows.

The library is synthetic and binary. Peak memory is what `tracemalloc` counts, with the predictions
themselves. The time to cancel leaves out the database.
"""

import time
import tracemalloc

import numpy as np
from scipy.special import expit

from benchmarks.timing import duration, heading, row, searched, timed
from qprune.engine.library import Library
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise

USUAL = 200, 10_000


def synthetic(models, rows):
    """Binary models in 20 families. Each shares its family's errors and has some of its own."""
    random = np.random.default_rng(0)
    signal = 1.5 * random.standard_normal(rows, np.float32)
    families = signal + 0.6 * random.standard_normal((20, rows), np.float32)
    predictions = np.empty((models, rows), np.float32)
    for m, p in enumerate(predictions):
        expit(families[m % 20] + random.uniform(0.2, 1) * random.standard_normal(rows, "f"), out=p)
    labels = (random.random(rows) < expit(signal)).astype(np.int64)
    names = tuple(f"m{m}" for m in range(models))
    return Library("binary", names, ("no", "yes"), predictions, labels, "probabilities")


def peak(work):
    """The most bytes that numpy and Python hold at once during the work, beyond the matrix."""
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def growth():
    factors = 0.5, 1, 2, 5, 10
    heading("growing", *(f"× {factor:g}" for factor in factors))
    for axis, name in enumerate(("models", "rows")):
        seconds, megabytes = [], []
        for factor in factors:
            library = synthetic(*(int(n * factor ** (i == axis)) for i, n in enumerate(USUAL)))
            summary = summarise(library)
            seconds.append(searched(library, 3, summary=summary)[0])
            extra = peak(lambda: searched(library, summary=summary))  # noqa: B023
            megabytes.append((library.predictions.nbytes + extra) / 1e6)
        row(name, *(f"{duration(s)}, {m:.0f} MB" for s, m in zip(seconds, megabytes, strict=True)))


def whole_job(library, summary, metric):
    """The longest chunk of a job with its estimate: what a cancel can have to wait for."""
    run, longest = Run(library, resolve(Spec(metric=metric), summary), summary=summary), 0.0
    while not run.done:
        longest = max(longest, timed(run.advance)[0])
    return longest


def ending(library, summary, after):
    """From a cancel to the checkpoint and the result, with the slowest metric."""
    run = Run(library, resolve(Spec(metric="roc_auc"), summary), summary=summary)
    began = time.perf_counter()
    while time.perf_counter() - began < after:
        run.advance()
    run.cancel()
    return timed(lambda: (run.checkpoint(), run.result()))[0]


def largest():
    library = synthetic(2000, 100_000)
    p, summary = library.predictions, summarise(library)
    gram = timed(lambda: p @ p.T)[0]
    one = searched(library, summary=summary)[0]
    chunks = []
    memory = 1 + peak(lambda: chunks.append(whole_job(library, summary, "log_loss"))) / p.nbytes
    cancel = chunks[0] + max(ending(library, summary, after) for after in (0.2, one + 0.5))
    heading("`auto`", "one Gram product", "ratio", "peak memory", "longest cancel")
    row(
        duration(one),
        duration(gram),
        f"{one / gram:.2f}",
        f"{memory:.2f} × the matrix",
        duration(cancel),
    )


def report():
    growth()
    largest()
