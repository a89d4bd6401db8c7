import numpy as np
import pytest

from qprune.engine.combiners.running_sum import RunningSum
from qprune.engine.scoring.problem import Problem
from qprune.engine.summary import summarise
from tests import twins
from tests.libraries import make_library
from tests.runs import apply, resolved

# A child, a sibling, a jump elsewhere and a step back.
SUBSETS = [(0,), (0, 1), (0, 2), (0, 2, 3), (0, 2, 3, 5), (4, 1, 3), (4, 1), (5,)]


def averaging(library, name):
    return RunningSum(Problem(library, summarise(library), resolved(library, method="eprl")), name)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_vote_matches_its_twin(task):
    library = make_library(task)
    library.predictions[:] = (library.predictions * 8).round() / 8  # exact ties of both kinds
    combiner = averaging(library, "vote")
    for members in SUBSETS:
        recipe, combined = combiner.recipe(members), combiner.combine(members)
        expected = np.array(library.classes)[twins.vote(library, members)]
        assert (recipe.decide(combined) == expected).all()
        assert (apply(recipe, library) == combined).all()


def test_a_tied_vote_goes_to_the_summed_probability_and_then_to_the_first_class():
    p = np.array([[0.9, 0.6, 0.75], [0.4, 0.1, 0.25]])
    library = make_library(models=2, rows=3, predictions=p)
    recipe = averaging(library, "vote").recipe((0, 1))
    assert recipe.decide(apply(recipe, library)).tolist() == ["yes", "no", "no"]
    assert apply(recipe, library) == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize("name", ["mean", "weighted_mean"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_mean_matches_its_twin(task, name):
    metric = "rmse" if task == "regression" else "accuracy"
    library = make_library(task)
    own = np.array([twins.score(library, metric, twins.mean(library, [m])) for m in range(6)])
    if task == "regression":
        own = np.maximum(1 - own / library.labels.std(), 1e-6)
    combiner = averaging(library, name)
    for members in SUBSETS:
        expected = twins.mean(library, members, None if name == "mean" else own[list(members)])
        assert combiner.combine(members) == pytest.approx(expected)
        assert apply(combiner.recipe(members), library) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["vote", "mean", "weighted_mean"])
def test_accuracies_along_a_walk_are_those_of_its_subsets(name):
    library = make_library(decimals=1, weights=np.random.default_rng(0).exponential(size=200))
    combiner, walk = averaging(library, name), (4, 1, 3, 0, 5)
    expected = [twins.score(library, "accuracy", combiner.combine(walk[:k])) for k in (2, 3, 4, 5)]
    assert combiner.merits_along(walk, 1) == pytest.approx(expected)
