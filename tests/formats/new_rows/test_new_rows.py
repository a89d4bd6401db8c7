"""New rows for an ensemble."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from qprune.engine.recipe import Member, Recipe
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values, read_values
from tests.formats.uploads import file, npz


def upload(values, labels, **options):
    """The recipe of the one member `rf`, and the settled options."""
    reading = read_values({"rf": values}, labels, Options(**options))
    recipe = Recipe(
        task=reading.library.task,
        classes=reading.library.classes or None,
        combiner="mean",
        members=(Member(model="rf", weight=1),),
        size=1,
        cost=1,
    )
    return recipe, Options.model_validate_json(reading.options.model_dump_json())


BINARY = upload([0.2, 0.7], ["no", "yes"])


def test_only_members_are_looked_at():
    rows = read_new_values({"rf": [0.25], "nb": [None, {}], "knn": 3}, *BINARY)
    assert (rows.ids, list(rows.predictions)) == (None, ["rf"])
    assert (
        read_new_values(pd.DataFrame({"rf": [0.25], "nb": [{}]}), *BINARY).predictions["rf"] == 0.25
    )


def test_a_single_row_keeps_its_id_as_written():
    rows = read_new_values([file("new.csv", "id,nb,rf,label\n007,oops,0.25,\n")], *BINARY)
    assert (rows.ids, rows.predictions["rf"].tolist()) == (["007"], [0.25])


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ({"nb": [0.5]}, "'rf'"),
        ({"rf": [np.nan]}, "row 1"),
        ({"rf": [3]}, "row 1"),
        ({"rf": []}, "no rows"),
    ],
)
def test_a_missing_or_broken_member_is_named(predictions, message):
    with pytest.raises(InputError, match=message):
        read_new_values(predictions, *BINARY)


@pytest.mark.parametrize(
    ("seen", "new", "expected"), [([-3, 2.5], 0, 0.5), ([20.5, 70], 0.5, 0.005)]
)
def test_the_scale_is_that_of_the_upload(seen, new, expected):
    rows = read_new_values({"rf": [new]}, *upload(seen, [0, 1]))
    assert rows.predictions["rf"] == pytest.approx([expected])


def test_unnamed_columns_are_in_the_order_of_the_upload():
    settled = upload([[0.9, 0.1], [0.2, 0.8]], ["yes", "no"], classes=["yes", "no"])
    assert read_new_values({"rf": [[0.75, 0.25]]}, *settled).predictions["rf"].tolist() == [0.75]


@pytest.mark.parametrize(
    ("seen", "labels", "new", "expected"),
    [
        (np.eye(3), list("abc"), [[0.5, 0.3, 0.15]], [[10 / 19, 6 / 19, 3 / 19]]),
        (np.eye(3), list("abc"), [[0.5, 0.3, 0.05]], None),
        (np.eye(3), list("abc"), ["B"], [[0, 1, 0]]),
        (np.eye(3), [1, 2, 3], [3.0], [[0, 0, 1]]),
        (np.eye(3), list("abc"), ["d"], None),
        (np.eye(3), list("abc"), pd.DataFrame({"C": [1], "a": [0], "b": [0]}), [[0, 0, 1]]),
        (np.eye(3), list("abc"), pd.DataFrame({"A": [1], "a": [0], "b": [0]}), None),
        (list("abé"), list("abé"), ["e\u0301"], [[0, 0, 1]]),
        ([-1, 1], [-1, 1], ["\u22121"], [[1, 0]]),
        ([0.2, 0.7], ["no", "yes"], ["YES"], [[0, 1]]),
        ([0.2, 0.7], [-1, 1], [-1, 1], [[1, 0], [0, 1]]),
        ([0.2, 0.7], ["no", "yes"], [[0.25, 0.7]], [[0.3, 0.7]]),
        ([0.2, 0.7], ["no", "yes"], [1.2], None),
        (["no", "yes"], ["no", "yes"], [0.25], [[0.75, 0.25]]),
        ([0, 1], [0, 1], [0.25, 1], [[0.75, 0.25], [0, 1]]),
    ],
)
def test_a_recipe_reads_new_rows_as_the_readers_do(seen, labels, new, expected):
    recipe, options = upload(seen, labels)

    def through_the_readers(values):
        rows = read_new_values(values, recipe, options)
        return recipe.probabilities(recipe.combine(rows.predictions))

    for predict_proba in (recipe.predict_proba, through_the_readers):
        if expected is None:
            with pytest.raises(InputError, match="'rf'"):
                predict_proba({"rf": new})
        else:
            np.testing.assert_allclose(predict_proba({"rf": new}), expected)


def test_quantiles_in_falling_order_are_refused_as_in_an_upload():
    recipe = replace(BINARY[0], task="quantile", classes=None, quantiles=(0.1, 0.9))
    with pytest.raises(InputError, match="the values fall as the levels rise"):
        read_new_values({"rf": [[2.0, 1.0]] * 10}, recipe, Options())


def test_named_columns_are_put_in_the_recipes_order():
    settled = upload(np.eye(3), list("abc"))
    files = [
        file("new.csv", "rf_c,rf_a,rf_b\n0.5,0.2,0.3\n"),
        file("rf.csv", "c,a,b\n0.5,0.2,0.3\n"),
        npz(predictions=[[[0.5, 0.2, 0.3]]], models=["rf"], classes=list("cab")),
    ]
    for new in files:
        assert read_new_values([new], *settled).predictions["rf"].tolist() == [[0.2, 0.3, 0.5]]
