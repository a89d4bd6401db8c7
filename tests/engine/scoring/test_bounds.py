"""A regression recipe keeps to the natural bounds that its labels and members keep to."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import qprune

RANDOM = np.random.default_rng(0)
LEVEL = RANDOM.uniform(0, 1, 400)
SHARES = (2 * LEVEL - 0.5).clip(0, 1)
MODELS = {name: (LEVEL + RANDOM.normal(0, 0.03, 400)).clip(0, 1) for name in "abc"}


def select(scale=1, shift=0, **spec):
    models = {name: scale * values + shift for name, values in MODELS.items()}
    return models, qprune.select(models, scale * SHARES + shift, task="regression", **spec)


def unbounded(recipe):
    return replace(recipe, format=1, lower_bound=None, upper_bound=None)


@pytest.mark.parametrize("method", ["auto", "stacking", "model_tree_stacking"])
@pytest.mark.parametrize(
    ("scale", "bounds"), [(1, (0, 1)), (100, (0, 100)), (70, (0, None)), (-70, (None, 0))]
)
def test_predictions_and_the_score_keep_to_natural_bounds(method, scale, bounds):
    models, result = select(scale, method=method, estimate=False)
    recipe, predicted = result.recipe(), result.predict(models)
    assert (recipe.format, recipe.lower_bound, recipe.upper_bound) == (5, *bounds)
    assert (predicted == predicted.clip(*bounds)).all()
    assert (predicted != unbounded(recipe).predict(models)).any()
    assert result.best.score == pytest.approx(np.sqrt(np.mean((predicted - scale * SHARES) ** 2)))


def test_the_estimate_is_of_the_bounded_recipe():
    bounded, free = select()[1], select(shift=-0.5)[1]
    assert (free.recipe().format, free.recipe().is_bounded) == (1, False)
    assert bounded.estimate.score == pytest.approx(bounded.best.score, rel=0.1)
    assert bounded.estimate.score < 0.95 * free.estimate.score


def test_there_is_no_bound_that_a_member_crosses_or_that_the_formula_cannot():
    crossing = qprune.select({"a": LEVEL - 0.01}, SHARES, estimate=False).recipe()
    raised = qprune.select({"a": LEVEL}, LEVEL + 5, estimate=False).recipe()
    assert crossing.intercepts[0] < 0 < raised.intercepts[0]
    assert (crossing.lower_bound, crossing.upper_bound) == (None, 1)
    assert raised == unbounded(raised)


def test_a_bound_gives_way_to_the_members_in_a_scikit_learn_predictor():
    same = LinearRegression().fit([[0], [1]], [0, 1])
    predictor = select(estimate=False)[1].recipe().to_sklearn(dict.fromkeys(MODELS, same))
    assert predictor.predict([[-3], [0.01], [0.99], [4]]) == pytest.approx([-3, 0, 1, 4])


def test_an_incumbent_may_have_bounds_or_none():
    recipe = select(estimate=False)[1].recipe()
    assert select(incumbent=recipe, estimate=False)[1].recipe() == recipe
    models, result = select(incumbent=unbounded(recipe), estimate=False)
    assert result.best.score == pytest.approx(
        np.sqrt(np.mean((result.predict(models) - SHARES) ** 2))
    )


def test_an_incumbent_that_crosses_a_bound_gains_it():
    models, first = select()
    deployed = unbounded(first.recipe())
    assert deployed.predict(models).min() < 0
    _, second = select(incumbent=deployed)
    assert (second.decision.action, second.recipe()) == ("reweight", first.recipe())
    assert select(incumbent=second.recipe())[1].decision.action == "keep"
