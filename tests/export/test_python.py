"""The Python export as a file: whole, fit for an old Python, and true to the upload's form."""

import ast
import builtins
import importlib.util
import symtable
from collections import Counter

import numpy as np
import pytest

from qprune.export import to_source
from tests.engine.recipe.test_documented_formulas import CLASSES
from tests.export.running import load
from tests.export.test_exports import NAMES, make_recipe

RECIPE = make_recipe("mean", "regression")
SOURCE = to_source(RECIPE, "python")
NEWER_THAN_3_9 = {"Self", "TypeAlias", "NoneType", "UnionType", "strict", "kw_only", "pairwise"}


def test_it_keeps_to_python_3_9():
    nodes = ast.walk(ast.parse(SOURCE, feature_version=(3, 9)))
    used = {n.name if isinstance(n, ast.alias) else getattr(n, "arg", None) for n in nodes}
    assert not used & NEWER_THAN_3_9


def test_every_name_that_it_uses_is_defined_once():
    statements = ast.parse(SOURCE).body
    names = Counter(node.name for node in statements if hasattr(node, "name"))
    targets = [t for node in statements for t in getattr(node, "targets", ())]
    names.update(target.id for target in targets if isinstance(target, ast.Name))
    assert max(names.values()) == 1
    scopes, used = [symtable.symtable(SOURCE, "ensemble.py", "exec")], set()
    for scope in scopes:
        scopes += scope.get_children()
        used |= {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    assert not used - {*vars(load(SOURCE)), *vars(builtins)}


def test_it_loads_from_a_path_and_its_recipe_is_plain_data(tmp_path):
    (path := tmp_path / "ensemble.py").write_text(SOURCE, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("ensemble", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert [member["model"] for member in module.RECIPE["members"]] == NAMES
    assert module.predict({name: [2.0] for name in NAMES}) == pytest.approx([2])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_it_reads_each_member_on_its_scale_and_in_the_uploaded_order(task):
    scales, order = {"a": "logits", "b": "percentages", "c": "labels"}, CLASSES[task][::-1]
    options = {"values_by_model": scales, "classes": list(order)}
    recipe = make_recipe("log_linear", task, "abc", source={"options": options})
    p = np.random.default_rng(0).dirichlet(np.ones(len(order)), 20)
    labels = np.array(order)[p.argmin(1)]
    given = {"a": np.log(p) + 900, "b": 100 * p, "c": labels}
    expected = recipe.predict_proba({"a": p, "b": p, "c": labels}, order)
    assert load(to_source(recipe, "python")).predict_proba(given) == pytest.approx(expected)
