"""A release's recipes and pickles load, and predict what they did."""

import json
import pickle

import pytest

import qprune
from qprune.engine.spec.methods import METHODS
from tests.releases.fixtures import RELEASES, differences, each
from tests.releases.make_fixtures import JOBS

REMOVED = {"rules", "incumbent_recipe"}


def assert_predicts_as_before(model, saved):
    answers = {call: getattr(model, call)(saved["inputs"]).tolist() for call in saved["answers"]}
    assert not differences(saved["answers"], answers, tolerance=1e-9)


@pytest.mark.parametrize(("release", "saved"), each("recipes.json"))
def test_a_recipe_predicts_as_before_and_is_saved_whole(release, saved, tmp_path):
    path = tmp_path / "recipe.json"
    path.write_text(json.dumps(saved["recipe"]))
    recipe = qprune.Recipe.load(path)
    assert_predicts_as_before(recipe, saved)
    recipe.save(path)
    assert not differences(saved["recipe"], json.loads(path.read_text()), tolerance=0)


@pytest.mark.filterwarnings("error:Pydantic serializer")
@pytest.mark.parametrize(("release", "saved"), each("pickles.json"))
def test_a_pickle_predicts_as_before_and_keeps_its_selection(release, saved):
    loaded = pickle.loads((release / saved["file"]).read_bytes())
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_predicts_as_before(model, saved)
        selection = getattr(model, "selection_", model)
        assert isinstance(selection, qprune.Selection)
        dumped = selection.model_dump(mode="json")
        assert not differences(saved["selection"], dumped, REMOVED, tolerance=0)
        single = selection.recipe("best_single").members[0].model
        assert single == selection.baselines.best_single.model
        assert selection.recipe().members[0].model in str(selection)


def test_the_next_releases_fixtures_will_hold_a_job_of_every_method():
    assert {spec.get("method", "auto") for _, spec, _ in JOBS.values()} == set(METHODS)


def test_a_pickle_gains_the_defaults_of_newer_fields():
    selection = pickle.loads((RELEASES[0] / "selection.pickle").read_bytes())
    del vars(selection)["job_id"], vars(selection.spec)["exclude"], vars(selection.options)["costs"]
    loaded = pickle.loads(pickle.dumps(selection))
    assert (loaded.job_id, loaded.spec.exclude, loaded.options.costs) == (None, [], {})


def test_a_pickled_spec_keeps_the_fields_of_the_service():
    selection = pickle.loads((RELEASES[0] / "selection.pickle").read_bytes())
    stored = selection.spec.for_engine  # The class that a release's pickle names.
    vars(stored).update(name="weekly", project="churn", incumbent="job_1")
    selection.spec = stored
    spec = pickle.loads(pickle.dumps(selection)).spec
    assert (spec.name, spec.project, spec.incumbent) == ("weekly", "churn", "job_1")
    assert spec.model_dump()["callback_url"] is None


def test_a_pickle_that_has_warnings_only_in_its_report_shows_them():
    selection = pickle.loads((RELEASES[0] / "selection.pickle").read_bytes())
    vars(selection.report)["warnings"] = ["Few rows."]
    assert pickle.loads(pickle.dumps(selection)).warnings == ["Few rows."]
