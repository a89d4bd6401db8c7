"""Every way to apply a recipe agrees, on rows with gaps, with a twin that takes a row at a time."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from qprune.engine.arrays import OneHot
from qprune.engine.recipe import Member, Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.tasks import TASKS
from qprune.errors import InputError
from qprune.export import to_source
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values
from qprune.formats.tables.table import File
from qprune.formats.writing.answers import Answer, csv_pieces, json_pieces
from tests.export.running import columns_of, load, query_for, run_sql
from tests.export.test_exports import database, make_recipe  # noqa: F401

ROWS = 60
LEVELS = (0.1, 0.5, 0.9)
STAND_INS = (
    Member(model="d", weight=0.4, cost=3),
    Member(model="e", weight=0.7, cost=1, requires=("d",)),
    Member(model="f", weight=0.2, cost=1),
)
CASES = [(c, t) for c in COMBINERS for t in TASKS if not COMBINERS[c].misfit(TASKS[t])]
CASES = [case for case in CASES if case[0] != "cascade"]


def recipes(combiner, task):
    plain = make_recipe(combiner, task.replace("quantile", "regression"), list("abc"))
    plain = replace(plain, task=task, quantiles=LEVELS if task == "quantile" else None)
    yield (plain := plain.with_missing("keep"))
    if COMBINERS[combiner].takes_gaps:
        members = tuple(replace(m, cost=1) for m in plain.members)
        full = replace(plain, members=members, stand_ins=STAND_INS)
        yield replace(full, max_row_cost=4, lower_bound=0.4 if task == "regression" else None)
        yield replace(full, max_row_size=3, trim=None if task == "multiclass" else 1.5)


def values_for(recipe):
    random, values = np.random.default_rng(1), {}
    for model in "abcdef":
        own = random.uniform(0.05, 1, (ROWS, *recipe.row_shape))
        values[model] = own / own.sum(1, keepdims=True) if recipe.task == "multiclass" else own
        values[model][1:-1][random.random(ROWS - 2) < 0.4] = np.nan
        values[model][0] = np.nan
    if recipe.row_shape:
        values["a"][1] = [np.nan, 0.5, 0.5]
    return values


def twin(recipe, values, row):
    """The row's answer from a recipe of only the models that it uses, and those that it lacks."""
    own = {model: column[row : row + 1] for model, column in values.items()}
    used, absent = [], []
    for member in recipe.lineup:
        trial = [*used, member]
        size = len({name for m in trial for name in (m.model, *m.requires)})
        cost = sum(m.cost or 0 for m in trial)
        fits = size <= (recipe.max_row_size or 99) and cost <= (recipe.max_row_cost or 99)
        if member in recipe.members or (fits and len(used) < len(recipe.members)):
            (absent if np.isnan(own[member.model]).any() else used).append(member)
    names = [member.model for member in absent]
    if not used or (absent and recipe.combiner in ("logistic", "model_tree")):
        return np.full(recipe.row_shape, np.nan), names
    table = np.array([own[member.model] for member in used])
    if recipe.trim:
        middle = np.median(table, 0)
        reach = recipe.trim * np.median(abs(table - middle), 0)
        own = {m.model: own[m.model].clip(middle - reach, middle + reach) for m in used}
    factor = sum(m.weight for m in recipe.members) / sum(m.weight for m in used)
    members = tuple(replace(m, weight=m.weight * factor) for m in used)
    return replace(recipe, members=members, stand_ins=(), trim=None).combine(own)[0], names


def expected_of(recipe, values):
    answers, absent = zip(*(twin(recipe, values, row) for row in range(ROWS)), strict=True)
    combined = np.array(answers)
    numbers = recipe.probabilities(combined) if recipe.classes else combined
    return numbers.reshape(ROWS, -1), recipe.decide(combined).tolist(), list(absent)


def assert_same(rows, numbers):
    width = numbers.shape[1]
    table = np.array([np.broadcast_to(np.array(row, float), width) for row in rows])
    np.testing.assert_allclose(table, numbers, atol=1e-9)


def with_nulls(column):
    return [None if np.isnan(row).all() else row.tolist() for row in column]


def as_json(recipe, rows):
    return json.loads(b"".join(json_pieces(Answer(recipe, rows))))


@pytest.mark.parametrize(("combiner", "task"), CASES)
def test_the_recipe_the_module_and_the_readers_agree_with_the_twin(combiner, task):
    for recipe in recipes(combiner, task):
        values = values_for(recipe)
        numbers, decided, absent = expected_of(recipe, values)
        lists = {model: with_nulls(column) for model, column in values.items()}
        for way in (
            Recipe.load(json.loads(to_source(recipe, "json"))),
            load(to_source(recipe, "python")),
        ):
            for given in (values, lists):
                assert_same((way.predict_proba if recipe.classes else way.predict)(given), numbers)
                assert way.absent(given) == absent
        columns = {"id": list(range(ROWS))} | columns_of(values, recipe.classes or LEVELS)
        lines = [columns, *zip(*columns.values(), strict=True)]
        text = "\n".join(",".join(map(str, line)) for line in lines).replace("nan", "")
        keep = Options(missing="keep")
        file = File("new.csv", io.BytesIO(text.encode()))
        for rows in (read_new_values(lists, recipe, keep), read_new_values([file], recipe, keep)):
            answer = as_json(recipe, rows)
            assert_same(answer["probabilities"] or answer["predictions"], numbers)
            assert (answer["absent"], answer["predictions"][0]) == (absent, None)
            assert not recipe.classes or answer["predictions"] == decided
        table = b"".join(csv_pieces(Answer(recipe, rows))).decode()
        header, first, *_ = csv.reader(io.StringIO(table))
        assert (header[-1], first[1], json.loads(first[-1])) == ("absent", "", absent[0])


def test_sql_agrees_with_the_twin(database):  # noqa: F811
    for recipe in (recipe for case in CASES for recipe in recipes(*case)):
        values = values_for(recipe)
        numbers, decided, _ = expected_of(recipe, values)
        columns = {"id": list(range(ROWS))} | columns_of(values, recipe.classes or LEVELS)
        columns = {name: with_nulls(np.array(column)) for name, column in columns.items()}
        query = query_for(database, recipe, id_column="id")
        rows = sorted(run_sql(database, query, columns))
        assert_same([row[2 if recipe.classes else 1 :] for row in rows], numbers)
        assert not recipe.classes or [row[1] for row in rows] == decided


def test_the_median_and_trim_withstand_a_wild_member():
    values = {"a": [1.0], "b": [2.0], "c": [1e9]}
    assert make_recipe("median", "regression", list("abc")).predict(values) == [2]
    members = tuple(Member(model=model, weight=1) for model in "abc")
    recipe = replace(make_recipe("mean", "regression"), members=members, trim=4.0)
    assert (recipe.format, recipe.predict(values)) == (6, [(1 + 2 + 6) / 3])


def test_a_stand_in_runs_only_on_the_rows_that_need_it_and_a_function_may_raise():
    recipe = replace(make_recipe("median", "regression", ["a", "b"]), stand_ins=STAND_INS)
    calls = []

    def down(X):
        raise TimeoutError

    def spare(X):
        calls.append(X.tolist())
        return X + 10.0

    given = {"a": [1, None, 1], "b": lambda X: X + 2.0, "d": down, "f": spare}
    assert recipe.predict(given, X=np.arange(3), missing="keep").tolist() == [1.5, 7, 2.5]
    assert calls == [[1]]
    assert recipe.absent(given, X=np.arange(3)) == [[], ["a", "d", "e"], []]
    with pytest.raises(TimeoutError):
        recipe.predict({"a": down, "b": down}, X=np.arange(3))


@pytest.mark.parametrize("given", [{"a": [1, None], "b": [1, 2]}, {"b": [1, 2]}])
@pytest.mark.parametrize("stored", ["refuse", "drop_rows", "drop_models"])
def test_the_refusal_names_keep(given, stored):
    recipe = make_recipe("mean", "regression", ["a", "b"])
    with pytest.raises(InputError, match='`missing: "keep"`'):
        recipe.predict(given)
    with pytest.raises(InputError, match='`missing: "keep"`'):
        read_new_values(given, recipe, Options(missing=stored))


@pytest.mark.parametrize("combiner", ["vote", "log_linear"])
def test_hard_labels_may_have_gaps(combiner):
    recipe = make_recipe(combiner, "multiclass", ["a", "b"]).with_missing("keep")
    x, y, _ = recipe.classes
    codes = {"a": OneHot(np.array([0, 3, 3]), 3), "b": OneHot(np.array([3, 1, 3]), 3)}
    given = {"a": [x, np.nan, ""], "b": [None, y, None]}
    assert recipe.decide(recipe.combine(codes)).tolist() == [x, y, None]
    assert recipe.predict(given).tolist() == [x, y, None]
    rows = read_new_values(given, recipe, Options(missing="keep", values="labels"))
    assert as_json(recipe, rows)["predictions"] == [x, y, None]


def test_a_cascade_passes_over_an_absent_model():
    onward = [{"doubt": 0.1, "run": None}, {"doubt": 1, "run": "b"}]
    stages = [
        {"after": ["a"], "weights": [1], "intercepts": [0], "rules": onward},
        {
            "after": ["a", "b"],
            "weights": [1, 1],
            "intercepts": [0],
            "rules": [{"doubt": 1, "run": None}],
        },
    ]
    more = {"format": 4, "clip": 1e-5, "stages": stages, "missing": "keep"}
    recipe = make_recipe("cascade", "binary", ["a", "b"], **more)
    given = {"a": [0.95, 0.6, None, None], "b": [None, None, 0.75, None]}
    answer = as_json(recipe, read_new_values(given, recipe, Options(missing="keep")))
    assert answer["absent"] == recipe.absent(given) == [[], ["b"], ["a"], ["a", "b"]]
    for rows in (answer["probabilities"], load(to_source(recipe, "python")).predict_proba(given)):
        assert_same(rows, np.array([[0.05, 0.95], [0.4, 0.6], [0.1, 0.9], [np.nan] * 2]))


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1.5,2.5\n,\n,\n,4.5\n", [2, None, None, 4.5]),
        ("a,b\n,\n1.5,2.5\n,4.5\n", [None, 2, 4.5]),
        ("a,b\n1.5,2.5\n,\n", [2, None]),
        ("a\n\n1.5\n\n2.5\n", [None, 1.5, None, 2.5]),
        ("a,b\n1.5,2.5\n,\n3,5\n,\nTotal,7.5\n", [2, None, 4]),
        ("id,a,b\nx,1.5,2.5\n,,\ny,,\n", [2, None]),
    ],
)
def test_a_row_of_empty_cells_keeps_its_place(kind, text, expected):
    recipe = make_recipe("median", "regression", ["a", "b"])
    data = io.BytesIO(text.encode() * (kind == "csv"))
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for line in text.splitlines():
            book.active.append([cell or None for cell in line.split(",")])
        book.save(data)
        data.seek(0)
        expected = expected[:-1] if text.endswith("\n,\n") else expected
    rows = read_new_values([File(f"new.{kind}", data)], recipe, Options(missing="keep"))
    assert as_json(recipe, rows)["predictions"] == expected
