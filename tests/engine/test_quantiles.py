"""What is particular to quantiles. `test_promises.py` holds the task to the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from qprune import InputError, Recipe
from tests.libraries import make_forecasts
from tests.runs import finished, names, resolved

FIELDS = {
    "format": 3,
    "task": "quantile",
    "classes": None,
    "quantiles": [0.1, 0.9],
    "combiner": "convex",
    "members": [{"model": "a", "weight": 0.75}, {"model": "b", "weight": 0.25}],
    "size": 2,
    "cost": 2,
}


def chosen(library, **spec):
    return finished(library, estimate=False, **spec).result().best.ensemble


def test_levels_never_cross_and_named_columns_are_found_by_level():
    b = pd.DataFrame({"0.9": [8, 4], "mean": [0, 0], "0.1": [4, 0]})
    predicted = Recipe.load(FIELDS).predict({"a": [[0, 4], [8, 0]], "b": b})
    assert predicted.tolist() == [[1, 5], [1, 6]]
    with pytest.raises(InputError, match=r"0 columns for the quantile 0\.9"):
        Recipe.load(FIELDS).predict({"a": b.drop(columns="0.9"), "b": b})


@pytest.mark.parametrize(
    "change", [{"quantiles": None}, {"quantiles": [0.9, 0.1]}, {"combiner": "logistic"}]
)
def test_a_faulty_recipe_is_refused(change):
    with pytest.raises(InputError, match="quantiles"):
        Recipe.load(FIELDS | change)


def test_wis_needs_levels_that_pair_up():
    with pytest.raises(InputError, match=r"there is 0\.2 but not 0\.8"):
        resolved(make_forecasts(quantiles=(0.2, 0.5, 0.9)), metric="wis")


def test_auto_leaves_out_a_wild_model_and_does_not_dilute_one_far_ahead():
    library = make_forecasts()
    p = library.predictions.copy()
    p[0, :3] = 1e30
    assert names(chosen(replace(library, predictions=p))) == names(chosen(library, exclude=["m0"]))
    p[1] = library.labels[:, None] + 0.2 * (p[1] - library.labels[:, None])
    best = chosen(replace(library, predictions=p)).members[0]
    assert (best.model, best.weight > 0.95) == ("m1", True)


def test_an_incumbent_stays_unless_it_is_poor_or_for_other_levels():
    library = make_forecasts(rows=400)
    old = chosen(library.take(np.arange(390)))
    assert (old.format, old.combiner) == (6, "convex")
    assert chosen(library, incumbent=old) == old
    poor = chosen(library, max_members=1)
    assert chosen(library, incumbent=poor).size > 1
    assert chosen(library, incumbent=poor, params={"switch_price": 10}) == poor
    other = replace(old, quantiles=(0.2, 0.5, 0.8))
    assert chosen(library, incumbent=other).quantiles == library.quantiles
