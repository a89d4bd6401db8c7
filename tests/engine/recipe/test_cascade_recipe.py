"""A cascade's recipe and its Python export: the table's checks, and the work that is saved."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from scipy import sparse

from qprune.engine.arrays import OneHot
from qprune.engine.recipe import Member, Recipe
from qprune.engine.recipe.file import to_json
from qprune.errors import InputError
from qprune.export import to_source
from tests.cascades import CLASSES, MODELS, cascade_fields, cascade_rows, make_cascade, spoiled
from tests.export.running import load

PLAIN = Recipe(
    task="binary",
    classes=("no", "yes"),
    combiner="mean",
    members=(Member(model="tree", weight=1), Member(model="forest", weight=2)),
    size=2,
    cost=2,
)
CONTAINERS = {
    "array": (lambda n: n[:, None], lambda X: X[:, 0]),
    "frame": (lambda n: pd.DataFrame({"n": n}, index=n[::-1]), lambda X: X["n"].to_numpy()),
    "sparse": (lambda n: sparse.coo_matrix(n[:, None]), lambda X: X.toarray()[:, 0]),
    "texts": (lambda n: list(map(str, n)), lambda X: np.array(X, int)),
    "mapping": (lambda n: {"n": n}, lambda X: X["n"]),
}


@pytest.fixture(params=["recipe", "export"])
def deployed(request):
    return lambda recipe: recipe if request.param == "recipe" else load(to_source(recipe, "python"))


def functions_of(columns, positions=np.asarray):
    """Models that look their rows up, and the rows that each was asked for."""
    asked = {model: [] for model in columns}

    def function(model):
        def call(X):
            rows = positions(X)
            assert len(rows)
            asked[model] += rows.tolist()
            return columns[model][rows]

        return call

    return {model: function(model) for model in columns}, asked


def needing(model, ran):
    return [row for row, models in enumerate(ran) if model in models]


@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize("container", CONTAINERS)
def test_each_function_is_called_only_on_the_rows_that_need_it(deployed, task, container):
    recipe, columns = make_cascade(task, doubt_peak=0.3), cascade_rows(task)
    make, positions = CONTAINERS[container]
    functions, asked = functions_of(columns, positions)
    p = deployed(recipe).predict_proba(functions, X=make(np.arange(100)))
    assert p == pytest.approx(recipe.probabilities(recipe.combine(columns)), abs=1e-12)
    ran = recipe.ran(columns)
    assert len(set(map(tuple, ran))) == 4
    assert {m: sorted(rows) for m, rows in asked.items()} == {m: needing(m, ran) for m in MODELS}


def test_any_recipe_takes_functions_and_calls_only_its_members(deployed):
    functions, asked = functions_of(columns := cascade_rows("binary"))
    answer = deployed(PLAIN).predict(functions | {"tree": columns["tree"]}, X=np.arange(100))
    assert answer.tolist() == PLAIN.predict(columns).tolist()
    assert asked == {"tree": [], "linear": [], "forest": list(range(100))}
    with pytest.raises(ValueError, match=r"'tree' is a function\. Pass the rows"):
        deployed(PLAIN).predict(functions)


def test_a_stacked_model_s_inputs_run_once_and_only_where_needed(deployed):
    fields = cascade_fields("multiclass", requires=["base"])
    fields["members"][2]["requires"] = ["base", "linear"]
    recipe, columns = Recipe.load(fields), cascade_rows("multiclass", [*MODELS, "base"])
    functions, asked = functions_of(columns)
    linear = functions["linear"]
    functions["linear"] = lambda X: pd.DataFrame(linear(X)[:, ::-1], columns=["z", "y", "x"])
    functions["forest"] = lambda X, inputs: (inputs["base"] + np.array(inputs["linear"])) / 2
    columns["forest"] = (columns["base"] + columns["linear"][:, ::-1]) / 2
    requires = {"forest": ["base", "linear"]}
    p = deployed(recipe).predict_proba(functions, X=np.arange(100), requires=requires)
    assert p == pytest.approx(recipe.predict_proba(columns), abs=1e-12)
    ran = recipe.ran(columns)
    for model in ("base", "linear"):
        assert sorted(asked[model]) == needing(model, ran) != list(range(100))


@pytest.mark.parametrize("task", CLASSES)
def test_values_that_a_row_does_not_need_are_never_read(deployed, task):
    recipe, columns = make_cascade(task), cascade_rows(task)
    ran, predictor = recipe.ran(columns), deployed(recipe)
    given = spoiled(columns, ran, [None, "junk", -7, [1, 2, 3, 4], np.nan])
    for values in (given, pd.DataFrame(given)):
        assert predictor.predict_proba(values) == pytest.approx(recipe.predict_proba(columns))
    easy = [row for row, models in enumerate(ran) if len(models) == 1]
    assert len(predictor.predict({"tree": columns["tree"][easy]})) == len(easy)

    row = needing("forest", ran)[-1]
    columns["forest"][row] = np.nan
    with pytest.raises(ValueError, match=f"'forest', row {row + 1}: the value is missing"):
        predictor.predict(columns)
    with pytest.raises(ValueError, match=r"Row \d+ needs predictions from 'linear'"):
        predictor.predict({"tree": columns["tree"], "forest": columns["tree"]})
    with pytest.raises(ValueError, match="'linear' has 99 rows but 'tree' has 100"):
        predictor.predict(columns | {"linear": columns["linear"][1:]})


def test_hard_labels_as_codes_give_what_their_zeros_and_ones_do():
    recipe = make_cascade("multiclass", clip=0.3)
    codes = {m: OneHot(p.argmax(1), 3) for m, p in cascade_rows("multiclass").items()}
    full = {model: np.asarray(own) for model, own in codes.items()}
    assert np.array_equal(recipe.combine(codes), recipe.combine(full))
    assert np.array_equal(recipe.members_run(codes), recipe.members_run(full))
    assert recipe.members_run(codes)[:, 1:].any()


def test_renaming_reaches_the_table():
    recipe, columns = make_cascade("binary"), cascade_rows("binary")
    names = {"tree": "forest", "forest": "tree", "linear": "ridge"}
    assert recipe.renamed(names) == make_cascade("binary", ["forest", "ridge", "tree"])
    renamed = {names[model]: values for model, values in columns.items()}
    assert np.array_equal(recipe.renamed(names).combine(renamed), recipe.combine(columns))


def test_a_cascade_is_saved_whole_and_other_recipes_gain_no_field():
    recipe, adapter = make_cascade("binary", doubt_peak=0.2), TypeAdapter(Recipe)
    assert Recipe.load(json.loads(to_json(recipe))) == recipe == pickle.loads(pickle.dumps(recipe))
    assert adapter.validate_json(adapter.dump_json(recipe)) == recipe
    for written in (to_json(PLAIN), adapter.dump_json(PLAIN).decode()):
        assert not any(name in written for name in ("stages", "share", "worst_cost", "doubt"))
        assert list(json.loads(written)["members"][0]) == ["model", "weight"]


def rules(*pairs):
    return {"rules": [{"doubt": doubt, "run": run} for doubt, run in pairs]}


@pytest.mark.parametrize(
    ("stage", "edit", "fault"),
    [
        (None, {"format": 1}, "`format` must be 4, not 1"),
        (None, {"stages": []}, "first stage must have exactly one model"),
        (None, {"clip": None}, "`clip` None"),
        (None, {"doubt_peak": 1}, "`doubt_peak` 1.0"),
        (None, {"combiner": "mean"}, "'mean' would ignore"),
        (None, {"task": "regression", "classes": None}, "needs classes"),
        (0, rules((0.4, "linear"), (0.2, None), (1, "forest")), "must rise"),
        (0, rules((0.2, "linear"), (0.4, "forest")), "end at 1"),
        (0, rules(), "end at 1"),
        (0, rules((1, "svm")), "'svm' is not one of the members"),
        (0, rules((1, "tree")), "runs a model twice"),
        (0, rules((1, "linear")), r"no rule that leads to `stages\[2\]`"),
        (0, rules(("high", None)), r"`stages\[0\].rules\[0\].doubt` cannot be 'high'"),
        (1, {"weights": [1]}, "`weights` must be 2 finite numbers"),
        (3, {"intercepts": [0, 0]}, "`intercepts` must be 1 finite number"),
        (2, {"after": ["linear", "tree"]}, "runs 'forest', and no stage says what follows"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place_and_the_cause(stage, edit, fault):
    fields = cascade_fields("binary")
    (fields if stage is None else fields["stages"][stage]).update(edit)
    with pytest.raises(InputError, match=fault):
        Recipe.load(fields)


def test_a_fault_that_few_rows_would_meet_makes_a_recipe_incomplete():
    recipe = make_cascade("binary")
    assert recipe.is_complete()
    assert not replace(recipe, stages=recipe.stages[:1] + recipe.stages[2:]).is_complete()


def test_sql_is_refused():
    with pytest.raises(InputError, match="A cascade has no SQL export"):
        to_source(make_cascade("binary"), "sql")
