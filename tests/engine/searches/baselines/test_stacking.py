from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Lasso

from tests import twins
from tests.libraries import make_library
from tests.runs import apply, finished, names

WEIGHTS = np.random.default_rng(0).exponential(size=200)
WEIGHTS /= WEIGHTS.mean()  # as a fit scales them
each_task = pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])


def stacked(library, penalty, **spec):
    run = finished(library, method="stacking", params={"penalty": penalty}, **spec)
    return run.result().best.ensemble


@each_task
def test_l2_agrees_with_scikit_learn(task):
    library = make_library(task, weights=WEIGHTS)
    expected = twins.logistic(library, range(6))
    assert apply(stacked(library, "l2"), library) == pytest.approx(expected, abs=1e-4)


def test_l1_regression_is_the_lasso_and_keeps_its_non_zero_weights():
    library = make_library("regression", models=20, weights=WEIGHTS)
    x, y = library.predictions.T.astype(float), library.labels
    alpha = np.cov(y, aweights=WEIGHTS, ddof=0) / WEIGHTS.sum()
    lasso = Lasso(float(alpha), tol=1e-12, max_iter=10**5).fit(x, y, WEIGHTS)
    recipe = stacked(library, "l1")
    assert names(recipe) == [f"m{m}" for m in np.flatnonzero(lasso.coef_)]
    assert recipe.size < 20
    assert apply(recipe, library) == pytest.approx(lasso.predict(x), abs=1e-4)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_l1_logistic_meets_the_conditions_of_its_optimum(task):
    library = make_library(task, models=20, weights=WEIGHTS)
    recipe = stacked(library, "l1")
    members = [library.models.index(name) for name in names(recipe)]
    if task == "binary":
        truth, slopes = library.labels, np.array([member.weight for member in recipe.members])
    else:
        truth, slopes = np.eye(3)[library.labels], np.array(recipe.coefficients)
    residuals = ((truth - apply(recipe, library)).T * WEIGHTS).T
    pulls = np.array([p.T @ residuals for p in library.predictions])
    assert recipe.size < 20
    assert residuals.sum(0) == pytest.approx(0, abs=0.01)
    assert np.abs(pulls).max() < 1.01
    assert pulls[members][slopes != 0] == pytest.approx(np.sign(slopes[slopes != 0]), abs=0.01)


@each_task
def test_l1_keeps_one_of_identical_models_and_any_that_is_included(task):
    library = make_library(task)
    library = replace(library, predictions=library.predictions[[0] * 6])
    assert names(stacked(library, "l1")) == ["m0"]
    assert names(stacked(library, "l1", include=["m3"])) == ["m0", "m3"]


def test_the_lasso_is_the_same_in_any_unit():
    library = make_library("regression", models=20)
    tiny = replace(library, predictions=library.predictions / 2**20, labels=library.labels / 2**20)
    assert names(stacked(tiny, "l1")) == names(stacked(library, "l1"))


def test_binary_l2_stops_once_it_has_converged(monkeypatch):
    library = make_library(models=30)
    run = finished(library, method="stacking")
    monkeypatch.setattr("qprune.engine.combiners.newton_fit._SETTLED", 0)
    every_step = finished(library, method="stacking")
    assert run.progress.steps < every_step.progress.steps
    expected = apply(every_step.result().best.ensemble, library)
    assert apply(run.result().best.ensemble, library) == pytest.approx(expected, abs=1e-6)


def test_l1_reaches_the_same_optimum_when_few_coefficients_may_enter_at_once(monkeypatch):
    library = make_library(models=20)
    expected = apply(stacked(library, "l1"), library)
    monkeypatch.setattr("qprune.engine.searches.baselines.stacking.MOST_ENTERING", 2)
    assert apply(stacked(library, "l1"), library) == pytest.approx(expected, abs=1e-4)
