"""The experiment, and its scores on held-out rows."""

from dataclasses import replace

import numpy as np

from qprune.compare.trials import Protocol, pool_sizes, run_trials
from qprune.spec import Spec
from tests.engine.run.test_verdict import DILUTING, one_far_ahead
from tests.libraries import make_library

LATTICE = Spec(method="lattice", metric="fmax")


def test_pools_end_with_every_model():
    assert pool_sizes(25, None) == [10, 20, 25]
    assert pool_sizes(4, None) == [4]
    assert pool_sizes(180, None) == list(range(10, 181, 10))
    assert pool_sizes(1000, None) == list(range(50, 1001, 50))


def test_methods_share_their_pools_and_any_number_of_jobs_agrees():
    libraries, methods = {"x": make_library(models=12)}, {"a": LATTICE, "b": LATTICE}
    protocol = Protocol(repeats=3, pool_step=4)
    trials = run_trials(libraries, methods, protocol)
    assert [trial._replace(method="b") for trial in trials[::2]] == trials[1::2]
    assert len({trial.test_score for trial in trials if trial.pool == 4}) == 3
    assert run_trials(libraries, methods, protocol, jobs=2) == trials


def test_test_rows_have_no_say_in_the_selection():
    library = make_library()
    flipped = replace(library, labels=np.r_[library.labels[:100], 1 - library.labels[100:]])
    protocol = Protocol(repeats=1, selection_rows=100)
    real, wrong = run_trials({"a": library, "b": flipped}, {"m": LATTICE}, protocol)
    assert (real.selection_score, real.size) == (wrong.selection_score, wrong.size)
    assert real.test_score > wrong.test_score


def test_the_policy_can_be_picked_over_the_best():
    given = {"x": make_library(models=12)}, {"m": Spec(method="eprl", params={"episodes": 30})}
    best, policy = (
        sum(trial.selection_score for trial in run_trials(*given, Protocol(repeats=3, pick=pick)))
        for pick in ("best", "policy")
    )
    assert best > policy


def test_a_method_that_loses_to_one_model_is_not_replaced_by_it():
    [trial] = run_trials({"x": one_far_ahead()}, {"m": Spec(**DILUTING)}, Protocol(repeats=1))
    assert trial.size == 4
