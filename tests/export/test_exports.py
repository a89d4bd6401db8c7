"""Every export is run, in Python and in each database, and compared with the recipe."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

import qprune
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.errors import InputError
from qprune.export import to_source
from qprune.export.source import Source
from tests.engine.recipe.test_documented_formulas import CLASSES, TASKS, new_rows
from tests.export.running import assert_answers, columns_of, load, query_for, run_sql

WITH_SQL = [combiner for combiner in COMBINERS if combiner != "cascade"]
CASES = [(c, t) for c in WITH_SQL for t in TASKS if not (COMBINERS[c].votes and t == "regression")]
NAMES = ["a\"b'c", 'line\n"""break', "*/ -- \\ {} %s ?", "é" * 25]


@pytest.fixture(params=["sqlite", "postgres", "duckdb"])
def database(request):
    if request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
    elif request.param == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
    else:
        url = request.getfixturevalue("postgres").new_database()
        connection = psycopg.connect(url)
    with closing(connection):
        yield connection


def make_recipe(combiner, task, models=NAMES, **more):
    random, outputs = np.random.default_rng(0), 3 if task == "multiclass" else 1
    weights = np.ones(len(models)) if combiner == "vote" else random.uniform(0.1, 1, len(models))
    fields = {
        "task": task,
        "classes": CLASSES[task],
        "combiner": combiner,
        "members": [{"model": m, "weight": float(w)} for m, w in zip(models, weights, strict=True)],
        "size": len(models),
        "cost": 1,
        "intercepts": random.normal(size=outputs).tolist(),
    }
    if combiner == "log_linear":
        fields |= {"centre": -0.3, "reach": 0.8} if task == "regression" else {"clip": 1e-5}
    if combiner == "logistic" and task == "multiclass":
        fields["coefficients"] = random.normal(size=(len(models), 3, 3)).tolist()
    if combiner == "model_tree":
        fields["trees"] = [
            [
                {"input": 0, "cut": 0.5, "below": 2, "above": 1},
                {"intercept": -0.5, "inputs": [], "slopes": []},
                {"intercept": 0.1 * k, "inputs": [1, 0], "slopes": [0.3, -0.2]},
            ]
            for k in range(outputs)
        ]
    return Recipe.load(fields | more)


def variants(combiner, task):
    """An even and an odd number of members, and each way to decide."""
    decisions = {
        "binary": {"threshold": 0.3, "classes": ["it's", "\\ -- \n"]},
        "multiclass": {"error_costs": [[0, 1, 2], [5, 0, 1], [1, 3, 0]], "classes": NAMES[:3]},
    }
    yield make_recipe(combiner, task)
    yield make_recipe(combiner, task, NAMES[:3], **decisions.get(task, {}))


def assert_agree(database, recipe, rows):
    expected = recipe.predict(rows), recipe.classes and recipe.predict_proba(rows)
    module = load(to_source(recipe, "python"))
    assert_answers((module.predict(rows), recipe.classes and module.predict_proba(rows)), expected)
    answer = run_sql(database, query_for(database, recipe), columns_of(rows, recipe.classes))
    assert_answers(([row[0] for row in answer], [row[1:] for row in answer]), expected)


@pytest.mark.parametrize(
    ("name", "options"), [("rf_no", {}), ("rf", {"class_by_model": {"rf": "no"}})]
)
def test_a_member_that_gave_the_negative_class_is_read_so_everywhere(database, name, options):
    frame = pd.DataFrame({name: [0.9, 0.2, 0.7, 0.4] * 5})
    result = qprune.select(frame, ["no", "yes"] * 10, method="all_models", **options)
    recipe, rows = result.recipe(), {name: [0.875, 0.25]}
    assert list(result.predict(rows)) == ["no", "yes"]
    np.testing.assert_allclose(recipe.predict_proba(rows), result.predict_proba(rows))
    np.testing.assert_allclose(
        recipe.predict_proba({name: [[0.875, 0.125], [0.25, 0.75]]}), result.predict_proba(rows)
    )
    assert list(recipe.renamed({name: "new"}).predict({"new": rows[name]})) == ["no", "yes"]
    assert_agree(database, Source(result.options).attach(recipe), rows)


@pytest.mark.parametrize(("scale", "expected"), [("labels", "01"), ("probabilities", "10")])
@pytest.mark.parametrize("values", [[0, 1], [0.0, 1.0]])
def test_zeros_and_ones_for_the_negative_class_keep_their_scale(database, scale, expected, values):
    source = {"options": {"values": scale, "class_by_model": {"a": "0"}}}
    recipe = make_recipe("mean", "binary", "a", classes=["0", "1"], source=source)
    assert list(recipe.predict({"a": values})) == list(expected)
    assert_agree(database, recipe, {"a": values})


@pytest.mark.parametrize("task", TASKS)
def test_the_recipe_in_a_python_export_can_be_loaded(task):
    recipe = make_recipe("mean", task)
    assert Recipe.load(load(to_source(recipe, "python")).RECIPE) == recipe


def test_every_combiner_and_task_agrees_with_the_recipe(database):
    for combiner, task in CASES:
        for recipe in variants(combiner, task):
            assert_agree(database, recipe, new_rows(task, NAMES))


def test_a_missing_or_invalid_input_gives_null(database):
    for combiner, task in CASES:
        for recipe in variants(combiner, task):
            columns = columns_of(new_rows(task, NAMES), recipe.classes)
            name = next(name for name in columns if name.startswith(NAMES[2]))
            columns[name][:3] = None, np.inf, 1.5 if recipe.classes else np.nan
            answer = run_sql(database, query_for(database, recipe), columns)
            assert {value for row in answer[:3] for value in row} == {None}
            assert None not in answer[3]


def test_extreme_numbers_raise_no_error(database):
    tiny = {"a": np.array([5e-324, 1.0, 0.0]), "b": np.array([1e-310, 0.0, 1.0])}
    assert_agree(database, make_recipe("weighted_mean", "binary", ["a", "b"]), tiny)
    for intercept in (-5000, 5000):
        assert_agree(
            database, make_recipe("logistic", "binary", "ab", intercepts=[intercept]), tiny
        )
    recipe = make_recipe("log_linear", "multiclass", intercepts=[5000, -5000, 0])
    assert_agree(database, recipe, new_rows("multiclass", NAMES))


def test_integer_columns_and_ties_agree(database):
    rows = {"a": np.array([0, 1, 1]), "b": np.array([1, 0, 1])}
    assert_agree(database, make_recipe("vote", "binary", "ab", classes=["0", "1"]), rows)
    assert_agree(database, make_recipe("mean", "regression", "ab"), rows)
    one_hot = {model: np.eye(3, dtype=int)[values] for model, values in rows.items()}
    assert_agree(database, make_recipe("vote", "multiclass", "ab"), one_hot)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_query_reads_each_member_on_its_scale(database, task):
    scales = {"a": "logits", "b": "percentages", "c": "labels"}
    recipe = make_recipe("log_linear", task, "abc", source={"options": {"values_by_model": scales}})
    p = np.random.default_rng(0).dirichlet(np.ones(len(CLASSES[task])), 20)
    logits, labels = np.log(p) + 900, np.array(CLASSES[task])[p.argmin(1)]
    if task == "binary":
        p, logits = p[:, 1], logits[:, 1] - logits[:, 0]
    columns = columns_of({"a": logits, "b": 100 * p, "c": labels}, recipe.classes)
    columns["c"][0] = "no class"
    unknown, *answer = run_sql(database, query_for(database, recipe), columns)
    assert set(unknown) == {None}
    rows = {"a": p[1:], "b": p[1:], "c": labels[1:]}
    expected = recipe.predict(rows), recipe.predict_proba(rows)
    assert_answers(([row[0] for row in answer], [row[1:] for row in answer]), expected)


def test_names_like_the_querys_own_columns_are_only_names(database):
    models, classes = ["input_0", "row_id", "valid_6"], ["probability_1", "input_2"]
    recipe = make_recipe("log_linear", "binary", models, classes=classes)
    assert_agree(database, recipe, new_rows("binary", models))


def test_the_query_can_return_an_id(database):
    query = to_source(make_recipe("mean", "regression", "a"), "sql", id_column="user id")
    assert run_sql(database, query, {"user id": [7], "a": [2.0]}) == [(7, 2.0)]


@pytest.mark.parametrize("models", [["x" * 63 + "1", "x" * 63 + "2"], ["rf", "RF"]])
def test_columns_that_a_database_would_confuse_are_refused(models):
    with pytest.raises(InputError, match="would have the same name in SQL"):
        to_source(make_recipe("mean", "binary", models), "sql")


def test_the_python_file_takes_labels_as_the_recipe_does():
    recipe = make_recipe("log_linear", "binary", "abc", classes=["0", "1"])
    rows = {"a": [True, False], "b": ["1.0", "0"], "c": [[0.2, 0.8], [0.6, 0.4]]}
    module = load(to_source(recipe, "python"))
    assert module.predict_proba(rows, [1, 0]) == pytest.approx(recipe.predict_proba(rows, [1, 0]))


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ({"a": [0.5]}, "needs predictions from 'b'"),
        ({"a": [0.5], "b": [0.5, 0.5]}, "'b' has 2 rows but 'a' has 1"),
        ({"a": [0.5], "b": [None]}, "'b', row 1: the value is missing"),
        ({"a": [0.5], "b": [2.5]}, "not between 0 and 1"),
        ({"a": [0.5], "b": ["maybe"]}, "not one of the classes"),
    ],
)
def test_the_python_file_names_a_fault(rows, fault):
    with pytest.raises(ValueError, match=fault):
        load(to_source(make_recipe("mean", "binary", "ab"), "python")).predict(rows)


def test_a_source_is_kept_and_follows_new_names():
    source = {"options": {"values_by_model": {"a": "logits"}}, "models": {"a": {"run": 1}}}
    recipe = replace(make_recipe("mean", "binary", "ab"), source=source)
    loaded = Recipe.load(json.loads(to_source(recipe, "json")), rename={"a": "z"})
    assert loaded.source == json.loads(json.dumps(source).replace('"a"', '"z"'))


@pytest.mark.parametrize("combiner", ["log_linear", "logistic", "model_tree"])
@pytest.mark.parametrize(
    "bounds", [{"lower_bound": 0}, {"upper_bound": 0}, {"lower_bound": 0, "upper_bound": 1}]
)
def test_exports_keep_to_the_bounds(database, combiner, bounds):
    values = np.random.default_rng(0).uniform(-1.5, 1.5, 200) + np.array([[0], [0.1], [-0.1]])
    rows, changed = dict(zip("abc", values, strict=True)), False
    for intercept in (-2, 2):
        free = make_recipe(combiner, "regression", "abc", intercepts=[intercept])
        if free.trees:
            free = replace(free, trees=((replace(free.trees[0][2], intercept=intercept),),))
        recipe = replace(free, format=5, **bounds)
        lowest = np.minimum(values.min(0), bounds.get("lower_bound", -np.inf))
        highest = np.maximum(values.max(0), bounds.get("upper_bound", np.inf))
        expected = free.predict(rows).clip(lowest, highest)
        changed |= (expected != free.predict(rows)).any()
        assert recipe.predict(rows) == pytest.approx(expected)
        assert load(to_source(recipe, "python")).predict(rows) == pytest.approx(expected)
        assert Recipe.load(json.loads(to_source(recipe, "json"))) == recipe
        answers = run_sql(database, query_for(database, recipe), columns_of(rows, None))
        assert [value for (value,) in answers] == pytest.approx(expected)
    assert changed
