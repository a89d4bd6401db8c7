import re
from itertools import combinations

import numpy as np
import pytest

from tests import twins
from tests.libraries import make_library
from tests.runs import finished, names

COSTS = {f"m{m}": 2.0**m for m in range(6)}


def test_autos_front_runs_from_one_model_to_past_the_chosen_size():
    result = finished(make_library(models=20, rows=2000), estimate=False).result()
    size = result.best.ensemble.size
    assert [point.id for point in result.front] == [f"size-{k}" for k in range(1, size + 3)]
    assert result.recipe(f"size-{size}") == result.best.ensemble
    assert result.front[0].score > result.front[1].score > result.front[-1].score


def test_an_exhaustive_search_has_the_exact_front():
    library = make_library("regression", costs=COSTS)
    front = finished(library, method="eprl", params={"cooling": 0}).result().front
    subsets = [
        (len(s), sum(2.0**m for m in s), twins.score(library, "rmse", twins.mean(library, s)))
        for k in range(1, 7)
        for s in combinations(range(6), k)
    ]
    expected = {
        cost: score
        for size, cost, score in subsets
        if all(score <= other for k, _, other in subsets if k == size)
        or all(score < other for _, cheaper, other in subsets if cheaper < cost)
    }
    assert {point.cost: point.score for point in front} == pytest.approx(expected)
    assert len({point.id for point in front}) == len(front)


def test_the_front_of_a_huge_search_is_thinned():
    library = make_library(models=300, rows=40)
    result = finished(library, method="eprl", params={"episodes": 3}).result()
    sizes = [point.size for point in result.front]
    assert sizes[:10] == list(range(1, 11))
    assert max(sizes) > 140
    assert sum(sizes) < 2500


@pytest.mark.parametrize("combiner", ["convex", "log_linear"])
def test_a_larger_point_drops_the_members_that_it_makes_idle(combiner):
    """The first model is a noisy mean of the others, so together they replace it."""
    library = make_library("regression", 3, 4000)
    noise = np.random.default_rng(1).normal(size=(3, 4000))
    noise[0] = 0.6 * (noise[1] + noise[2]) + 0.1 * noise[0]
    library.predictions[:] = library.labels + noise
    params = {"combiner": combiner, "price": 0.3}
    front = finished(library, params=params, estimate=False).result().front
    assert len(front) > 1
    assert all(member.weight > 0 for point in front for member in point.ensemble.members)


@pytest.mark.parametrize("seed", range(4))
def test_no_subset_in_a_reason_beats_the_front_and_a_harmful_member_says_why_it_stays(seed):
    library = make_library(models=12, rows=150, seed=seed)
    result = finished(library, metric="accuracy", estimate=False).result()
    smaller = next(p for p in result.front if p.size == result.best.ensemble.size - 1)
    for model in (model for model in result.models if model.selected):
        without = float(re.search(r" to (\d\.?\d*\d|\d)", model.reason)[1])
        assert smaller.score >= without - 1e-4
        assert ("It stays because" in model.reason) == (without > result.best.score + 1e-4)


def test_every_point_has_the_models_in_include():
    result = finished(make_library(rows=500), include=["m5"], estimate=False).result()
    assert result.best.ensemble.size > 1
    assert all("m5" in names(point.ensemble) for point in result.front)
