"""Areas and rank tests, against values worked out on paper."""

import numpy as np
import pytest

from qprune.compare.results import Curve, Results, rank
from qprune.compare.trials import Trial


def test_the_area_weighs_uneven_pools_and_has_a_standard_error():
    curve = Curve([10, 20, 25], [0.0, 0.2, 0.6, 0.8, 0.6, 0.8])
    assert curve.area == pytest.approx(((10 * 0.4 + 5 * 0.7) / 15, 0.1))
    assert Curve([7], [0.3]).area == (0.3, None)


def test_friedman_and_nemenyi():
    ranking = rank(["c", "a", "b"], np.tile([3.0, 1.0, 2.0], (6, 1)))
    assert list(ranking.ranks.items()) == [("a", 1), ("b", 2), ("c", 3)]
    assert ranking.p_value == pytest.approx(np.exp(-12 / 2))  # χ² = n(k − 1), 2 degrees
    assert ranking.critical_difference == pytest.approx(2.343 * (12 / 36) ** 0.5, abs=1e-3)
    assert ranking.ties == [["a", "b"], ["b", "c"]]


def test_two_methods_get_the_exact_sign_test():
    few, many = (rank(["a", "b"], np.tile([1.0, 2.0], (n, 1))) for n in (5, 6))
    assert (few.p_value, few.ties) == (pytest.approx(1 / 16), [["a", "b"]])
    assert (many.p_value, many.ties) == (pytest.approx(1 / 32), [])


def test_equal_methods_tie_despite_rounding():
    ranking = rank(["a", "b", "c"], np.tile([0.3, 0.1 + 0.2, 0.3], (9, 1)))
    assert (set(ranking.ranks.values()), ranking.p_value) == ({2}, 1)


@pytest.mark.parametrize(("metric", "winner"), [("fmax", "high"), ("log_loss", "low")])
def test_ranks_follow_the_metrics_direction_and_need_two_libraries(metric, winner):
    trials = [
        Trial(library, method, 10, 0, metric, 0, test_score=x, size=1, relative_size=x, cost=1)
        for library in "xy"
        for method, x in (("low", 0.1), ("high", 0.9))
    ]
    rankings = Results(trials).rankings
    assert rankings["auEPC"].ranks[winner] == rankings["auESC"].ranks["low"] == 1
    assert Results(trials[:2]).rankings == Results(trials, unranked=["low"]).rankings == {}
