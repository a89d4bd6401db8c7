from dataclasses import replace

import numpy as np
import pytest

import qprune
from qprune.engine.combiners import logistic
from qprune.engine.combiners.logistic import Logistic
from qprune.engine.scoring.problem import Problem
from qprune.engine.summary import summarise
from tests import twins
from tests.libraries import make_library
from tests.runs import apply, resolved

TASKS = ["binary", "multiclass", "regression"]


def combiner_of(library):
    return Logistic(Problem(library, summarise(library), resolved(library)), "logistic", None)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_it_agrees_with_scikit_learn(task, weighted):
    weights = 30 * np.random.default_rng(0).exponential(size=500) if weighted else None
    library = make_library(task, 8, 500, classes=5, weights=weights)
    p = library.predictions
    p[5], p[6] = p[0], p[1, 0]  # a copy and a constant
    p[7] = np.eye(5)[library.labels] if task == "multiclass" else library.labels  # separable
    combiner = combiner_of(library)
    for members in [(0,), (0, 1), (0, 5), (6,), (0, 1, 2, 3, 6), (2, 7), (7,)]:
        expected = twins.logistic(library, members)
        assert combiner.combine(members) == pytest.approx(expected, abs=1e-4)
        assert apply(combiner.recipe(members), library) == pytest.approx(expected, abs=1e-4)


def test_a_class_without_rows_gets_no_probability():
    library = make_library("multiclass", classes=4)
    p = combiner_of(replace(library, labels=library.labels % 3)).combine((0, 1))
    assert p[:, 3].max() < 1e-4


@pytest.mark.parametrize("task", TASKS)
def test_a_forgotten_fit_comes_back_bit_for_bit(task, monkeypatch):
    library = make_library(task)
    expected = combiner_of(library).recipe((3, 1, 4, 0))
    monkeypatch.setattr(logistic, "CACHED_NUMBERS", 0)
    forgetful = combiner_of(library)
    for members in [(3, 1, 4), (0, 2, 5), (3,)]:
        forgetful.combine(members)
    assert len(forgetful.state()["subsets"]) == 2
    assert forgetful.recipe((3, 1, 4, 0)) == expected


@pytest.mark.parametrize("method", ["lattice", "stacking"])
@pytest.mark.parametrize("unit", [1e-6, 1e-3, 1, 1e3])
def test_ridge_follows_a_perfect_model_in_any_unit(method, unit):
    targets, noise = np.random.default_rng(0).normal(size=(2, 200)) * unit
    selection = qprune.select({"rough": targets + noise, "exact": targets}, targets, method=method)
    assert selection.best.score < 0.02 * targets.std()
