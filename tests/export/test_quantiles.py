"""Exports of a quantile recipe, against the recipe itself."""

import numpy as np
import pandas as pd
import pytest

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.errors import InputError
from qprune.export import to_source
from tests.export.running import columns_of, load, query_for, run_sql
from tests.export.test_exports import NAMES, database  # noqa: F401

LEVELS = (0.025, 0.5, 0.9)


def make_recipe(combiner="convex", levels=LEVELS):
    members = [{"model": model, "weight": 0.1 * (m + 1)} for m, model in enumerate(NAMES)]
    fields = {"format": 3, "task": "quantile", "classes": None, "size": 4, "cost": 4}
    return Recipe.load(fields | {"combiner": combiner, "members": members, "quantiles": levels})


def crossing(levels=LEVELS):
    return dict(zip(NAMES, np.random.default_rng(0).normal(size=(4, 30, len(levels))), strict=True))


@pytest.mark.parametrize("levels", [LEVELS, (0.9,), (0.1, 0.9)])
def test_exports_agree_with_the_recipe_and_never_cross(database, levels):  # noqa: F811
    for combiner in (name for name, combiner in COMBINERS.items() if combiner.takes_levels):
        recipe, rows = make_recipe(combiner, levels), crossing(levels)
        expected = recipe.combine(rows)
        assert (np.diff(expected) >= 0).all()
        assert load(to_source(recipe, "python")).predict(rows) == pytest.approx(expected)
        answers = run_sql(database, query_for(database, recipe), columns_of(rows, levels))
        assert np.array(answers) == pytest.approx(expected)


def test_a_row_with_a_missing_quantile_gets_null_at_every_level(database):  # noqa: F811
    columns = {"id": list(range(30)), **columns_of(crossing(), LEVELS)}
    columns[f"{NAMES[1]}_0.5"][0] = None
    answers = run_sql(database, to_source(make_recipe(), "sql", id_column="id"), columns)
    assert answers[0] == (0, None, None, None)
    assert None not in answers[1]


def test_python_matches_a_frames_columns_by_level_and_refuses_other_levels():
    recipe, rows = make_recipe(), crossing()
    predict = load(to_source(recipe, "python")).predict
    frames = {m: pd.DataFrame(p, columns=map(str, LEVELS)).iloc[:, ::-1] for m, p in rows.items()}
    assert predict(frames) == pytest.approx(recipe.combine(rows))
    with pytest.raises(ValueError, match="0 columns for the quantile"):
        predict({m: pd.DataFrame(p, columns=[0.1, 0.5, 0.9]) for m, p in rows.items()})
    with pytest.raises(ValueError, match=r"Give \[rows, 3\]"):
        predict({m: p[:, :2] for m, p in rows.items()})


def test_to_sklearn_says_why_it_takes_no_quantiles():
    with pytest.raises(InputError, match="no common way to give their quantiles"):
        make_recipe().to_sklearn({})
