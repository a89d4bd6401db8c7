"""A query grows with the classes, runs or is refused, and lets a filter through."""

import sqlite3
from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.recipe import Member
from qprune.errors import InputError
from qprune.export import to_source
from tests.export.running import assert_answers, columns_of, query_for, run_sql
from tests.export.test_exports import database, make_recipe  # noqa: F401


def wide(combiner, members, classes, scale="labels", **more):
    more = {"classes": [f"c{k}" for k in range(classes)], "intercepts": [0] * classes} | more
    models = [f"m{i}" for i in range(members)]
    return make_recipe(
        combiner, "multiclass", models, source={"options": {"values": scale}}, **more
    )


def assert_runs_on_labels(connection, recipe):
    random = np.random.default_rng(0)
    rows = {m.model: random.choice(recipe.classes[-3:], 4).tolist() for m in recipe.lineup}
    if recipe.missing == "keep":
        rows["m0"][0] = None
    found = run_sql(connection, query_for(connection, recipe), rows)
    expected = recipe.predict(rows), recipe.predict_proba(rows)
    assert_answers(([row[0] for row in found], [row[1:] for row in found]), expected)


@pytest.mark.parametrize("scale", ["labels", "logits"])
@pytest.mark.parametrize("combiner", ["vote", "median", "log_linear"])
def test_the_query_is_linear_in_the_classes(combiner, scale):
    recipes = (wide(combiner, 3, classes, scale) for classes in (30, 300))
    small, large = (len(to_source(recipe, "sql")) for recipe in recipes)
    assert large < 11 * small


@pytest.mark.parametrize(
    ("combiner", "members", "classes"), [("vote", 19, 100), ("log_linear", 2, 510)]
)
def test_many_labels_run(database, combiner, members, classes):  # noqa: F811
    if "duckdb" in type(database).__module__:  # it has neither limit, and plans slowly
        classes = 12
    recipe = wide(combiner, members, classes).with_missing("keep")
    weights = [replace(m, weight=1 + 1 / (i + np.pi)) for i, m in enumerate(recipe.members)]
    assert_runs_on_labels(
        database, recipe if combiner == "vote" else replace(recipe, members=tuple(weights))
    )


def test_labels_run_with_gaps_and_a_correction(database):  # noqa: F811
    correction = np.random.default_rng(0).normal(0, 0.01, (3 * 20 + 1, 20)).tolist()
    recipe = wide("log_linear", 3, 20, correction=correction, format=6, missing="keep")
    assert_runs_on_labels(database, recipe)


def test_listed_error_costs_decide_and_stay_linear(database):  # noqa: F811
    def costly(classes):
        entry = {"true": classes - 1, "predicted": classes - 2, "cost": 1e7}
        return wide("log_linear", 2, classes, error_costs=[entry], format=6)

    assert_runs_on_labels(database, costly(4))
    assert len(query_for(database, costly(300))) < 11 * len(query_for(database, costly(30)))


def test_the_most_stand_ins_that_are_exported_run(database):  # noqa: F811
    spare = [Member(model=f"s{i}", weight=0.5, cost=1) for i in range(50)]
    recipe = replace(wide("log_linear", 9, 3).with_missing("keep"), max_row_size=9, max_row_cost=99)
    assert_runs_on_labels(database, replace(recipe, stand_ins=tuple(spare[:30])))
    with pytest.raises(InputError, match="a step for each stand-in"):
        to_source(replace(recipe, stand_ins=tuple(spare)), "sql")


def test_a_query_that_is_too_wide_is_refused():
    recipe = wide("mean", 18, 100, "probabilities")
    with pytest.raises(InputError, match=r"needs 1,801 columns at once.*allows 1,600"):
        to_source(recipe, "sql")
    rows = {member.model: np.full((1, 100), 0.01) for member in recipe.members}
    query = to_source(recipe, "sql", dialect="sqlite")
    (row,) = run_sql(sqlite3.connect(":memory:"), query, columns_of(rows, recipe.classes))
    assert row[1:] == pytest.approx([0.01] * 100)


def test_a_filter_on_the_id_reaches_the_table(database):  # noqa: F811
    query = query_for(database, wide("log_linear", 2, 3), id_column="id")
    run_sql(database, query, {"id": [4, 5, 6], "m0": ["c0"] * 3, "m1": ["c1"] * 3})
    database.execute("CREATE INDEX by_id ON predictions (id)")
    explain = "EXPLAIN QUERY PLAN" if isinstance(database, sqlite3.Connection) else "EXPLAIN"
    rows = database.execute(f"{explain} SELECT * FROM ({query}) AS q WHERE id = 5").fetchall()
    plan = str(rows)
    assert "by_id" in plan or "id=5" in plan.replace(" ", "").split("predictions")[-1]


def test_spark_reads_names_as_text():
    recipe = make_recipe("mean", "binary", ["a`b"], classes=["it's", "\\"])
    query = to_source(recipe, "sql", dialect="spark")
    assert all(part in query for part in ("predictions.`a``b`", r"'it\'s'", r"'\\'", "AS DOUBLE)"))
    with pytest.raises(InputError, match="would read a variable"):
        to_source(recipe, "sql", dialect="spark", id_column="${id}")
