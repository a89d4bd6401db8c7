import ast
import inspect
import subprocess
import sys

import numpy as np
import pytest

import qprune
from qprune.formats.options import Options
from qprune.selection.arguments import OptionsDict, SpecDict, parse
from qprune.spec import Spec
from tests.libraries import make_library


def upload(task):
    library = make_library(task)
    labels = np.array(library.classes)[library.labels] if library.classes else library.labels
    return dict(zip(library.models, library.predictions, strict=True)), labels


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_predicting_the_uploaded_rows_reproduces_the_score(task):
    predictions, labels = upload(task)
    result = qprune.select(predictions, labels, metric="accuracy", max_members=3)
    members = {m.model: predictions[m.model] for m in result.best.ensemble.members}
    assert len(members) <= 3
    assert (result.predict(members) == labels).mean() == pytest.approx(result.best.score)
    assert result.predict_proba(members).sum(1) == pytest.approx(1)


def test_regression_predicts_numbers_and_has_no_probabilities():
    predictions, labels = upload("regression")
    result = qprune.select(predictions, labels)
    error = result.predict(predictions) - labels
    assert np.sqrt(np.mean(error**2)) == pytest.approx(result.best.score)
    with pytest.raises(qprune.InputError, match="no probabilities"):
        result.predict_proba(predictions)


def test_options_and_spec_are_both_keywords():
    predictions, labels = upload("binary")
    result = qprune.select(predictions, labels, costs={"m4": 0.25}, max_cost=0.5)
    assert [m.model for m in result.best.ensemble.members] == ["m4"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_member": 2}, "Did you mean 'max_members'"),
        ({"seed": -1}, "`seed` is -1"),
        ({"incumbent": "job_0663b2f0"}, "`incumbent` needs a server"),
        ({"incumbent": "absent.json"}, "`incumbent`: 'absent.json' cannot be opened"),
        ({"incumbent_recipe": {}}, "argument 'incumbent_recipe'"),
        ({"project": "churn"}, "`project` needs a server"),
        ({"callback_url": "http://localhost/done"}, "`callback_url` needs a server"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(qprune.InputError, match=message):
        qprune.select(*upload("binary"), **arguments)


def test_an_incumbent_is_whatever_holds_a_recipe(tmp_path):
    first, path = qprune.select(*upload("binary")), tmp_path / "recipe.json"
    first.save(path)
    for given in (first, first.recipe(), first.model_dump(mode="json"), path, str(path)):
        assert parse(Spec, {"incumbent": given}).incumbent == first.recipe()
    assert parse(Spec, first.spec.model_dump()).method == "auto"


def test_a_baseline_is_a_result_or_a_path_but_text_names_a_model(tmp_path):
    first, path = qprune.select(*upload("binary")), tmp_path / "recipe.json"
    first.save(path)
    for given in (first, first.recipe(), path):
        assert parse(Spec, {"baseline": given}).baseline == first.recipe()
    assert parse(Spec, {"baseline": str(path)}).baseline == str(path)
    with pytest.raises(qprune.InputError, match=r"`baseline`: .* cannot be opened"):
        parse(Spec, {"baseline": tmp_path / "absent.json"})


def test_a_baseline_whose_member_was_retired_is_refused_with_the_way_out():
    predictions, labels = upload("binary")
    deployed = qprune.select(predictions, labels, include=["m0"])
    del predictions["m0"]
    with pytest.raises(qprune.InputError, match=r"member 'm0'.*leave out `baseline`"):
        qprune.select(predictions, labels, baseline=deployed)


@pytest.mark.parametrize(("typed", "model"), [(SpecDict, Spec), (OptionsDict, Options)])
def test_every_field_is_a_typed_and_documented_keyword(typed, model):
    keywords = model.model_fields.keys() - {"incumbent_recipe"}
    assert set(typed.__annotations__) == keywords
    _, *body = ast.parse(inspect.getsource(typed)).body[0].body
    assert [type(node) for node in body] == [ast.AnnAssign, ast.Expr] * len(keywords)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_servers_limits_do_not_apply(as_file, tmp_path, monkeypatch):
    monkeypatch.setenv("QPRUNE_MAX_ROWS", "10")
    predictions, labels = upload("binary")
    name = "m" * 600  # A server takes 500 characters by default.
    given = {name: predictions["m0"]}
    if as_file:
        np.savetxt(given := tmp_path / "oof.csv", predictions["m0"], header=name, comments="")
    assert [m.model for m in qprune.select(given, labels).recipe().members] == [name]


def test_a_watcher_stops_the_search_and_keeps_the_best():
    seen = []

    def watch(progress, best):
        seen.append(best)
        return progress.episodes > 0

    endless = {"method": "eprl", "params": {"episodes": 10**12}}
    result = qprune.select(*upload("binary"), **endless, watch=watch)
    assert result.stop_reason == "cancelled"
    assert result.best == seen[-1]


def test_watching_changes_no_answer():
    watched = qprune.select(*upload("multiclass"), watch=lambda *_: None)
    assert watched.recipe() == qprune.select(*upload("multiclass")).recipe()


def test_editors_see_the_public_names_that_load():
    imports = [n for n in ast.walk(ast.parse(inspect.getsource(qprune))) if type(n) is ast.alias]
    assert sorted(name.asname for name in imports if name.asname) == qprune.__all__
    assert [getattr(qprune, name).__name__ for name in qprune.__all__] == qprune.__all__


def test_importing_loads_nothing_heavy():
    code = "import qprune, sys; print({'numba', 'sklearn', 'fastapi', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
