"""Small libraries stand in for large ones: every fit is made to count as large."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.combiners import logistic, newton_fit
from qprune.engine.run import Run
from qprune.engine.spec import fit_size
from tests import twins
from tests.engine.test_promises import outcome
from tests.libraries import make_library
from tests.runs import apply, finished, resolved

each_task = pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
SPECS = {
    "stacking": {"method": "stacking"},
    "eprl": {"method": "eprl", "params": {"episodes": 2, "combiner": "logistic"}},
    "lattice": {
        "method": "lattice",
        "params": {"steps": 4, "exploration": "cosine", "epsilon": 0.7, "strategy": "greedy"},
    },
}
each_spec = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(fit_size, "MOST_WORK_AT_ONCE", 0)
    monkeypatch.setattr(fit_size.FitSize, "block_rows", 120)


@each_task
@pytest.mark.parametrize("gram_inputs", [0, 1000])
def test_it_agrees_with_scikit_learn(large, monkeypatch, task, gram_inputs):
    monkeypatch.setattr(newton_fit, "MOST_GRAM_INPUTS", gram_inputs)
    weights = np.random.default_rng(0).exponential(size=500)
    library = make_library(task, 8, 500, classes=5, weights=weights / weights.mean())
    p = library.predictions
    p[5], p[6] = p[0], p[1, 0]  # a copy and a constant
    recipe = finished(library, method="stacking").result().best.ensemble
    assert apply(recipe, library) == pytest.approx(twins.logistic(library, range(8)), abs=1e-4)


@pytest.mark.parametrize("gram_inputs", [0, 1000])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_ridge_is_the_small_fits_in_any_unit(request, monkeypatch, unit, gram_inputs):
    library = make_library("regression", 30)
    predictions, labels = library.predictions.astype(float) + 100, library.labels + 100
    library = replace(library, predictions=predictions * unit, labels=labels * unit)
    small = (
        finished(library, method="all_models", params={"combiner": "logistic"})
        .result()
        .best.ensemble
    )
    request.getfixturevalue("large")
    monkeypatch.setattr(newton_fit, "MOST_GRAM_INPUTS", gram_inputs)
    recipe = finished(library, method="stacking").result().best.ensemble
    assert apply(recipe, library) == pytest.approx(apply(small, library), abs=1e-4 * unit)


@each_spec
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_it_ends_the_same_after_resuming_inside_every_fit(large, monkeypatch, spec, task):
    monkeypatch.setattr(logistic, "CACHED_NUMBERS", 0)
    library = make_library(task, models=3)
    resolved_spec = resolved(library, **spec)
    run, last, chunks = Run(library, resolved_spec), None, 0
    while not run.done:
        for _ in range(7):
            run.advance(0)
            last = run.snapshot() or last
        run, chunks = (
            Run(library, resolved_spec, checkpoint=run.checkpoint(), last=last),
            chunks + 1,
        )
    assert chunks > 4
    assert outcome(run, library) == outcome(finished(library, **spec), library)


@each_spec
def test_a_time_limit_inside_the_first_fit_gives_the_best_model(large, spec):
    library = make_library("multiclass")
    run = finished(library, **spec, time_limit=1e-9)
    result = run.result()
    assert run.stop_reason == "time_limit"
    assert result.best.ensemble.members == result.baselines.best_single.ensemble.members
