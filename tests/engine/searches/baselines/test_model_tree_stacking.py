import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from qprune.engine.recipe.combiners import tree_values
from qprune.engine.recipe.trees import Leaf, Split
from qprune.engine.results import Result
from qprune.engine.searches.baselines.model_tree_stacking import best_cut, linear_model
from tests.libraries import make_library
from tests.runs import apply, finished, names


def test_a_tree_on_paper():
    tree = (
        Split(input=1, cut=0.5, below=1, above=2),
        Leaf(intercept=7, inputs=(), slopes=()),
        Leaf(intercept=1, inputs=(0, 1), slopes=(2, -1)),
    )
    assert tree_values(tree, np.array([[3, 0.5], [3, 2]])).tolist() == [7, 5]


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    x, y, w = random.integers(9, size=50) / 8, random.normal(size=50), random.exponential(size=50)
    stump = DecisionTreeRegressor(max_depth=1, min_samples_leaf=4).fit(x[:, None], y, w).tree_
    gain = stump.impurity * stump.weighted_n_node_samples @ [1, -1, -1]
    assert best_cut(x, y, w) == pytest.approx((gain, stump.threshold[0]))


def test_a_linear_model_drops_the_inputs_that_do_not_pay():
    random = np.random.default_rng(0)
    x, w = random.normal(size=(3, 100)), random.exponential(size=100)
    y = 1 + 2 * x[1] + 0.1 * random.normal(size=100)
    slope, intercept = np.polyfit(x[1], y, 1, w=np.sqrt(w))
    found, slopes, squares = linear_model(x, y, w)
    assert [found, *slopes] == pytest.approx([intercept, 0, slope, 0], abs=1e-4)
    assert squares == pytest.approx(w @ (y - intercept - slope * x[1]) ** 2, rel=1e-3)


def regression(target):
    x = np.random.default_rng(0).uniform(-1, 1, (4, 2000))
    library = make_library("regression", 4, 2000, predictions=x, labels=target(x))
    return finished(library, method="model_tree_stacking").result().best


def test_a_linear_target_is_pruned_to_one_leaf_on_the_models_that_it_needs():
    noise = np.random.default_rng(1).normal(0, 0.01, 2000)
    recipe = regression(lambda x: 2 * x[1] - x[3] + noise).ensemble
    [[leaf]] = recipe.trees
    assert (names(recipe), leaf.inputs) == (["m1", "m3"], (0, 1))
    assert leaf.slopes == pytest.approx((2, -1), abs=0.01)


def test_it_learns_which_model_to_trust_where():
    best = regression(lambda x: np.where(x[0] > 0, 3 + x[1], x[2]))
    assert best.ensemble.trees[0][0].cut == pytest.approx(0, abs=0.01)
    assert best.score < 0.05


def test_the_recipe_survives_json():
    library = make_library("multiclass", rows=600)
    result = finished(library, method="model_tree_stacking").result()
    again = Result.model_validate_json(result.model_dump_json())
    assert again == result
    assert apply(again.best.ensemble, library).sum(1) == pytest.approx(1)
