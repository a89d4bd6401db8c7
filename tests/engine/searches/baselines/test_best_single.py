import numpy as np
import pytest

from qprune.errors import InputError
from tests.libraries import make_library
from tests.runs import finished, names, resolved

# m0 is always right but unsure; m1 and its copy m2 are sure, and just wrong once.
LIBRARY = make_library(
    models=3,
    rows=4,
    labels=np.array([0, 0, 1, 1]),
    predictions=np.array([[0.4, 0.4, 0.6, 0.6], *[[0.1, 0.1, 0.9, 0.45]] * 2]),
    costs={"m1": 5},
)


@pytest.mark.parametrize(
    ("spec", "model"),
    [
        ({"metric": "accuracy"}, "m0"),
        ({"metric": "log_loss"}, "m1"),
        ({"max_cost": 1}, "m2"),
        ({"include": ["m0"]}, "m0"),
    ],
)
def test_it_picks_the_first_best_model_that_the_limits_allow(spec, model):
    assert names(finished(LIBRARY, method="best_single", **spec).result().best.ensemble) == [model]


def test_it_cannot_include_two_models():
    with pytest.raises(InputError, match="`include` names 2 models"):
        resolved(LIBRARY, method="best_single", include=["m0", "m1"])
