import tracemalloc

import pytest

from qprune.engine.run import Run
from qprune.engine.spec.memory import job_bytes
from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import summarise
from tests.libraries import make_library
from tests.runs import finished, resolved


@pytest.mark.parametrize("method", METHODS)
def test_the_estimate_covers_the_arrays_of_a_job_on_many_classes(method):
    finished(make_library("multiclass"), method=method).result()  # loads the kernels
    library = make_library("multiclass", models=40, rows=120, classes=60)
    spec = resolved(library, method=method)
    tracemalloc.start()
    try:
        run = Run(library, spec)
        for _ in range(10):
            run.advance(0)
        run.cancel()
        run.checkpoint()
        run.result()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < job_bytes(summarise(library), spec)
    if method == "stacking":
        assert peak < 8 * (40 * 60) ** 2  # one matrix of inputs × inputs


def test_many_models_on_few_rows_fit_a_small_server():
    library = make_library(models=2000, rows=60)
    spec = resolved(library)
    tracemalloc.start()
    try:
        finished(library).checkpoint()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < job_bytes(summarise(library), spec) < 120e6
