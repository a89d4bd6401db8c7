"""A recipe on its own: saved, loaded, renamed and applied."""

import json
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import qprune
from qprune import InputError, Recipe
from tests.libraries import make_library

FIELDS = {
    "task": "binary",
    "classes": ["no", "yes"],
    "combiner": "convex",
    "members": [{"model": "a", "weight": 0.75}, {"model": "b", "weight": 0.25}],
    "size": 2,
    "cost": 2,
}
RECIPE = Recipe.load(FIELDS)
B = [0.2, 0.6]

NUMPY_ALONE = """
import json, sys

class Block:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "qprune"}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Block())
from qprune import Recipe

recipe = Recipe.load(sys.argv[1], rename={"a": "a_FULL"})
recipe.save(sys.argv[1])
print(json.dumps(recipe.predict({"a_FULL": [0.1, 0.9], "b": [0.2, 0.6]}).tolist()))
"""


def test_numpy_is_all_that_a_recipe_needs(tmp_path):
    RECIPE.save(path := tmp_path / "recipe.json")
    printed = subprocess.check_output([sys.executable, "-c", NUMPY_ALONE, path])
    assert json.loads(printed) == ["no", "yes"]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("method", ["auto", "stacking", "model_tree_stacking", "all_models"])
def test_a_saved_recipe_predicts_as_its_result_does(tmp_path, task, method):
    library = make_library(task, models=3, decimals=9)
    models = dict(zip(library.models, library.predictions, strict=True))
    result = qprune.select(models, library.labels, task=task, method=method, estimate=False)
    result.save(tmp_path / "recipe.json")
    recipe = Recipe.load(tmp_path / "recipe.json")
    assert recipe == result.recipe() == Recipe.load(result.model_dump(mode="json"))
    assert (recipe.predict(models) == result.predict(models)).all()
    if task != "regression":
        assert (recipe.predict_proba(models) == result.predict_proba(models)).all()


@pytest.mark.parametrize(
    ("classes", "values"),
    [
        (("no", "yes"), [0.0, 1.0]),
        (("no", "yes"), [[0.0], [1.0]]),
        (("no", "yes"), [[1, 0], [0, 1]]),
        (("no", "yes"), pd.Series(["no", "yes"])),
        (("no", "yes"), pd.DataFrame({"yes": [0, 1], "no": [1, 0]})),
        (("2", "10"), [[1, 0], [0, 1]]),
        (("1", "2"), [1, 2]),
        (("1", "0"), [1, 0]),
        (("-1", "1"), [-1.0, 1.0]),
        (("False", "True"), [False, True]),
    ],
)
def test_a_binary_member_may_come_in_any_natural_shape(classes, values):
    answer = replace(RECIPE, classes=classes).predict_proba({"a": values, "b": B, "other": None})
    assert answer[:, 1] == pytest.approx([0.05, 0.9])


def test_multiclass_takes_hard_labels_and_reordered_columns():
    recipe = replace(RECIPE, task="multiclass", classes=("0", "1", "2"))
    answer = recipe.predict_proba({"a": [2], "b": [[0.0, 0.2, 0.8]]}, classes=[2, 0, 1])
    assert answer[0] == pytest.approx([0.05, 0.2, 0.75])


def test_two_columns_are_not_guessed_when_the_positive_class_sorts_first():
    recipe, columns = replace(RECIPE, classes=("stay", "churn")), [[0.9, 0.1]]
    with pytest.raises(InputError, match="either could be the positive class 'churn'"):
        recipe.predict({"a": columns, "b": columns})
    assert recipe.predict({"a": columns, "b": columns}, ["churn", "stay"]).tolist() == ["churn"]


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ({"b": B}, "needs predictions from 'a'"),
        ([B, B], "Give a mapping"),
        ({"a": [0.5], "b": B}, "'b' has 2 rows but 'a' has 1"),
        ({"a": [0.5, None], "b": B}, "'a', row 2: the value is missing"),
        ({"a": [0.5, -3.2], "b": B}, "'a', row 2: -3.2 is not between 0 and 1"),
        ({"a": [[0.9, 0.9]] * 2, "b": B}, "sum to 1.8"),
        ({"a": [[0.2, 0.3, 0.5]] * 2, "b": B}, r"shape \[2, 3\]"),
        ({"a": ["no", "maybe"], "b": B}, "'maybe' is not one of the classes"),
    ],
)
def test_bad_predictions_are_named(predictions, message):
    with pytest.raises(InputError, match=message):
        RECIPE.predict(predictions)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99, "members": "changed"}, "format 99.*Upgrade"),
        ({"members": [{"model": "a"}]}, r"no `members\[0\].weight`"),
        ({"threshold": "high"}, "`threshold` cannot be 'high'"),
        ({"combiner": "mode"}, "no combiner 'mode'"),
        ({"combiner": "log_linear"}, "lacks members or numbers"),
        ({"classes": None}, "cannot have 0 classes"),
        ({"best": None}, "holds no recipe"),
    ],
)
def test_a_faulty_recipe_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Recipe.load(FIELDS | change)


def test_a_file_that_is_no_recipe_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be opened"):
        Recipe.load(path := tmp_path / "oof.csv")
    path.write_text("a,b\n")
    with pytest.raises(InputError, match=r"oof\.csv' is not JSON"):
        Recipe.load(path)


def test_renaming_covers_a_stack_s_inputs_and_keeps_names_apart():
    recipe = replace(RECIPE, requires=("c",)).renamed({"a": "b", "b": "a", "c": "C", "x": "y"})
    assert ([m.model for m in recipe.members], recipe.requires) == (["b", "a"], ("C",))
    with pytest.raises(InputError, match="Two models would be named 'b'"):
        RECIPE.renamed({"a": "b"})
