from collections import Counter

import numpy as np
import pytest

from qprune.engine.run import Run
from qprune.engine.searches.baselines import forward_selection
from tests import twins
from tests.libraries import make_library
from tests.runs import finished, resolved


def weights(run):
    return {member.model: member.weight for member in run.result().best.ensemble.members}


def offset_by(*errors):
    predictions = np.arange(4.0) + np.array(errors, float)[:, None]
    return make_library(
        "regression", len(errors), 4, predictions=predictions, labels=np.arange(4.0)
    )


@pytest.mark.parametrize(
    ("task", "metric"), [("binary", "log_loss"), ("multiclass", "log_loss"), ("regression", "mae")]
)
def test_it_agrees_with_its_twin(task, metric, monkeypatch):
    monkeypatch.setattr(forward_selection, "_NUMBERS_A_STEP", 700)
    library = make_library(task, weights=np.random.default_rng(0).exponential(size=200))
    bag = twins.forward_selection(
        lambda bag: twins.score(library, metric, twins.mean(library, bag)), 6, rounds=25
    )
    expected = {f"m{m}": count / len(bag) for m, count in Counter(bag).items()}
    assert weights(finished(library, method="forward_selection", metric=metric)) == expected


def test_it_repeats_members_and_keeps_the_first_best_round():
    # The errors sum to 1, −1 and 0; the copy m2 ties with m0 each time.
    run = finished(offset_by(1, -2, 1), method="forward_selection")
    assert weights(run) == {"m0": 2 / 3, "m1": 1 / 3}


def test_a_tie_goes_to_a_member_before_an_earlier_model():
    run = finished(offset_by(1, -2, 1), method="forward_selection", include=["m2"])
    assert weights(run) == {"m2": 2 / 3, "m1": 1 / 3}


def test_cut_short_it_gives_its_best_round_so_far():
    library = offset_by(1, -2)
    run = Run(library, resolved(library, method="forward_selection"))
    run.advance(0)
    run.advance(0)
    run.cancel()
    assert weights(run) == {"m0": 0.5, "m1": 0.5}
