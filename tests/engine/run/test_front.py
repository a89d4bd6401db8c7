from itertools import combinations

import numpy as np
import pytest

from tests import twins
from tests.libraries import make_library
from tests.runs import finished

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
