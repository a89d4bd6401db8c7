import pytest

from qprune.errors import InputError
from tests import twins
from tests.libraries import make_library
from tests.runs import apply, finished, resolved

LIBRARY = make_library("multiclass")


def ensemble(**spec):
    return finished(LIBRARY, **spec).result().best.ensemble


def test_it_averages_every_candidate():
    combined = apply(ensemble(method="all_models", exclude=["m1"]), LIBRARY)
    assert combined == pytest.approx(twins.mean(LIBRARY, [0, 2, 3, 4, 5]))


def test_its_logistic_combiner_is_stacking():
    logistic = ensemble(method="all_models", params={"combiner": "logistic"})
    assert logistic == ensemble(method="stacking")


@pytest.mark.parametrize("method", ["all_models", "stacking", "model_tree_stacking"])
@pytest.mark.parametrize("limit", ["max_members", "max_cost"])
def test_a_limit_must_have_room_for_every_candidate(method, limit):
    resolved(LIBRARY, method=method, exclude=["m1"], **{limit: 5})
    with pytest.raises(InputError, match=f"`{limit}` is 5.*every candidate"):
        resolved(LIBRARY, method=method, **{limit: 5})
