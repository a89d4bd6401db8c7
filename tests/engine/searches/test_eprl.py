from functools import cache, partial
from itertools import combinations

import numpy as np
import pytest

from qprune.engine.run import Run
from tests import twins
from tests.libraries import make_library
from tests.runs import finish, finished, names, q_entries, resolved


def q_of(run, library):
    return {
        ((e.step, tuple(map(library.models.index, e.members))), e.action.split()[0]): e.value
        for e in q_entries(run, library)
    }


def value_iteration(reward, models, gamma, max_members=np.inf):
    q = {}

    def value(step, subset):
        if step == models:
            return 0
        moves = {"exclude": subset}
        if len(subset) < max_members:
            moves["include"] = (*subset, step)
        for action, after in moves.items():
            q[(step, subset), action] = reward(after) + gamma * value(step + 1, after)
        return max(q[(step, subset), action] for action in moves)

    value(0, ())
    return q


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_without_cooling_it_finds_value_iterations_table_and_the_exhaustive_optimum(task):
    library = make_library(task, seed=1)
    reward = partial(twins.vote_accuracy, library)
    run = finished(library, method="eprl", params={"cooling": 0})
    assert q_of(run, library) == pytest.approx(value_iteration(reward, 6, 0.9), abs=1e-12)
    subsets = [subset for k in range(1, 7) for subset in combinations(range(6), k)]
    optimum, best = max(subsets, key=reward), run.result().best
    assert (best.score, best.ensemble.size) == (reward(optimum), len(optimum))


def test_a_limit_closes_actions_even_when_rewards_are_negative():
    library = make_library("regression")
    library.predictions[:] += 5
    reward = cache(lambda s: twins.score(library, "r2", twins.mean(library, s)) if s else 0)
    run = finished(library, method="eprl", metric="r2", max_members=2, params={"cooling": 0})
    assert q_of(run, library) == pytest.approx(value_iteration(reward, 6, 0.9, max_members=2))


@pytest.mark.parametrize("episodes", [1, 2, 30, 600])
def test_it_follows_the_plain_implementation_step_for_step(episodes):
    library = make_library(models=10, weights=np.random.default_rng(0).exponential(size=200))
    reward = cache(partial(twins.vote_accuracy, library))
    q, policy = twins.eprl(reward, 10, episodes=episodes, seed=3)
    run = finished(library, method="eprl", seed=3, params={"episodes": episodes})
    ours = q_of(run, library)
    assert list(ours) == list(q)
    assert ours == pytest.approx(q, abs=1e-12)
    assert names(run.result().policy.ensemble) == [f"m{m}" for m in policy]
    assert run.progress.steps == 10 * episodes


def test_a_loss_is_rewarded_by_the_share_that_it_removes_and_never_below_zero():
    labels = np.array([-2.0, 2.0])  # a constant has an RMSE of 2
    predictions = np.array([[-1.5, 1.5], [8.0, -8.0]])
    library = make_library("regression", 2, 2, labels=labels, predictions=predictions)
    q = q_of(finished(library, method="eprl", params={"cooling": 0, "gamma": 0.5}), library)
    assert q[(1, ()), "include"] == 0
    assert q[(1, (0,)), "exclude"] == 1 - 0.5 / 2
    assert q[(0, ()), "include"] == 0.75 + 0.5 * 0.75


def test_a_temperature_of_zero_is_greedy():
    run = finished(make_library(), method="eprl", params={"cooling": 1, "episodes": 50})
    assert run.progress.states == 7


def test_a_full_table_ends_the_search():
    library = make_library(models=20)
    run = finish(Run(library, resolved(library, method="eprl"), max_states=100))
    assert run.stop_reason == "budget"
    assert 100 <= run.progress.states < 120


def test_a_checkpoint_lists_the_models_of_a_walk_once_and_not_for_each_subset():
    narrow, wide = (
        len(
            finished(
                make_library(models=n, rows=20), method="eprl", params={"episodes": 2}
            ).checkpoint()
        )
        for n in (300, 1500)
    )
    assert wide < 6 * narrow
