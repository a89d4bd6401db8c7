from functools import cache

import numpy as np
import pytest

from qprune.engine.searches.lattice import diversity
from qprune.errors import InputError
from tests import twins
from tests.libraries import make_library
from tests.runs import finished, names, q_entries, resolved


def search(library, **params):
    return finished(library, method="lattice", params={"combiner": "mean", **params})


def q_of(run, library):
    return {(frozenset(e.members), e.model): e.value for e in q_entries(run, library)}


# A constant has an RMSE of 10, so f(m0) = 0.8, f(m1) = 0.4 and f(both) = 0.6.
PAIR = make_library(
    "regression", 2, 2, labels=np.array([-10.0, 10]), predictions=np.array([[-8.0, 8], [-4, 4]])
)
ROOT, M0 = frozenset(), frozenset(["m0"])


@pytest.mark.parametrize(
    ("strategy", "second_reward", "next_value"),
    [("pessimistic", -0.2, -0.02), ("backtrack", -0.2, -0.02), ("greedy", 0.6, 0.06)],
)
def test_rewards_and_updates_worked_out_on_paper(strategy, second_reward, next_value):
    params = {"strategy": strategy, "epsilon": 0, "combiner": "mean", "steps": 3}
    run = finished(PAIR, method="lattice", seed=1, params=params)  # this seed starts with m0
    assert q_of(run, PAIR) == pytest.approx(
        {
            (ROOT, "m0"): 0.08 + 0.1 * (0.8 + 0.9 * next_value - 0.08),
            (M0, "m1"): 0.1 * second_reward,
        }
    )
    assert names(run.result().policy.ensemble) == ["m0"]


@pytest.mark.parametrize("strategy", ["pessimistic", "backtrack", "greedy"])
def test_it_follows_the_plain_implementation_step_for_step(strategy):
    library = make_library("regression", models=7)

    @cache
    def f(subset):
        error = twins.score(library, "rmse", twins.mean(library, subset)) if subset else None
        return 1 - error / library.labels.std() if subset else 0

    plain = twins.lattice(f, 7, steps=1500, strategy=strategy, epsilon=0.3)
    expected = {
        (frozenset(f"m{m}" for m in subset), f"m{action}"): value
        for subset, values in plain.items()
        for action, value in values.items()
    }
    run = search(library, strategy=strategy, epsilon=0.3, steps=1500, patience=None)
    assert q_of(run, library) == pytest.approx(expected, abs=1e-12)
    assert run.stop_reason == "budget"


def test_ten_identical_picks_end_the_search():
    run = search(make_library(models=1))
    assert (run.stop_reason, run.progress.episodes) == ("converged", 10)


@pytest.mark.parametrize("measure", ["cosine", "correlation", "euclidean", "yule", "kappa"])
def test_exploring_moves_to_the_child_that_differs_most(measure):
    library = make_library("multiclass", models=8)
    params = {"combiner": "mean", "exploration": measure, "epsilon": 1, "steps": 1}
    run = finished(library, method="lattice", include=["m0"], params=params)
    current = twins.mean(library, [0])
    farthest = max(
        range(1, 8), key=lambda m: diversity(measure, library, current, twins.mean(library, [0, m]))
    )
    assert list(q_of(run, library)) == [(M0, f"m{farthest}")]


def test_a_measure_of_errors_is_refused_for_regression():
    with pytest.raises(InputError, match="no meaning in regression"):
        resolved(PAIR, method="lattice", params={"exploration": "yule"})
