"""The examples run as scripts, as far as they need no AutoML tool."""

import json
import runpy
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import qprune

ENDLESS = {"method": "eprl", "params": {"episodes": 10**9}, "max_members": 3}


@pytest.fixture
def run(clone, monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(f"examples/{script}", run_name="__main__")

    return run


@pytest.fixture
def deploy(run, url):
    return lambda *options: run("deploy_by_deadline.py", "examples/oof.csv", "--url", url, *options)


def test_a_job_that_ends_in_time_is_deployed(deploy):
    deploy("--deadline=200")
    assert qprune.Recipe.load("ensemble.json") == qprune.select("examples/oof.csv").recipe()


def test_the_best_so_far_is_deployed_at_the_deadline(deploy, url):
    deploy("--deadline=0", "--spec", json.dumps(ENDLESS))
    with qprune.Client(url) as client:
        job = next(client.jobs())
    assert job.status == "cancelled"
    assert qprune.Recipe.load("ensemble.json") == job.best.ensemble


def test_a_refused_job_leaves_the_deployed_recipe_alone(deploy):
    Path("ensemble.json").write_text("in production")
    with pytest.raises(SystemExit, match=r"Nothing was deployed: .*no_such_model"):
        deploy("--spec", '{"include": ["no_such_model"]}')
    assert Path("ensemble.json").read_text() == "in production"


@pytest.fixture
def redeploy(run, url):
    """Runs the script on three models, of which `good` is clearly the best."""
    random = np.random.default_rng(0)
    label = random.normal(0, 10, 400)
    spreads = {"good": 1, "poor": 1.6, "bad": 6}
    models = {name: label + random.normal(0, spread, 400) for name, spread in spreads.items()}
    pd.DataFrame({"label": label, **models}).to_csv("models.csv", index=False)

    def redeploy(**spec):
        run(
            "deploy_by_deadline.py",
            "models.csv",
            f"--url={url}",
            "--deadline=200",
            f"--spec={json.dumps(spec)}",
        )
        return [member.model for member in qprune.Recipe.load("ensemble.json").members]

    return redeploy


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"exclude": ["good"]}, "worse than the `baseline`"),
        ({"method": "all_models", "estimate": False}, "scores worse than the best single model"),
    ],
)
def test_a_worse_answer_does_not_replace_the_deployed_recipe(redeploy, spec, reason):
    assert redeploy(method="best_single") == ["good"]
    deployed = Path("ensemble.json").read_bytes()
    with pytest.raises(SystemExit, match=reason):
        redeploy(**spec)
    assert Path("ensemble.json").read_bytes() == deployed


def test_a_model_that_saw_the_labels_does_not_replace_the_deployed_recipe(redeploy):
    deployed = redeploy()
    table = pd.read_csv("models.csv")
    table["leaky"] = table["label"] + np.random.default_rng(1).normal(0, 0.01, len(table))
    table.to_csv("models.csv", index=False)
    with pytest.raises(SystemExit, match="'leaky'"):
        redeploy()
    assert [member.model for member in qprune.Recipe.load("ensemble.json").members] == deployed


def test_a_better_answer_replaces_the_deployed_recipe(redeploy):
    assert redeploy(candidates=["poor"]) == ["poor"]
    assert "good" in redeploy()


def test_a_recipe_for_other_models_gives_way_to_a_fallback_but_not_to_a_worse_answer(
    redeploy, capsys
):
    qprune.select("examples/oof.csv", method="best_single").save("ensemble.json")
    with pytest.raises(SystemExit, match="worse than the best single model"):
        redeploy(method="all_models", include=["bad"])
    assert "cannot be the baseline" in capsys.readouterr().out
    assert redeploy(method="all_models") == ["good"]


@pytest.fixture
def pruning(clone):
    return SimpleNamespace(**runpy.run_path("examples/prune_autogluon.py"))


def recipe_as_json(**spec):
    return qprune.select("examples/oof.csv", **spec).model_dump(mode="json")["best"]["ensemble"]


def test_the_spec_for_autogluon_keeps_its_own_values_beside_those_given(pruning):
    given = {"params": {"price": 0.01}, "exclude": ["KNN"]}
    assert pruning.job_spec(given, ["KNN", "RF", "WeightedEnsemble_L2"]) == {
        "params": {"combiner": "convex", "price": 0.01},
        "exclude": ["WeightedEnsemble_L2", "KNN"],
    }


@pytest.mark.parametrize("spec", [{}, {"method": "best_single"}, {"method": "forward_selection"}])
def test_the_weights_for_autogluon_give_the_recipes_probabilities(pruning, spec):
    recipe = recipe_as_json(**pruning.job_spec(spec, []))
    weights = pruning.average_weights(recipe)
    values = {name: np.random.default_rng(i).random(5) for i, name in enumerate(weights)}
    average = sum(weight * values[name] for name, weight in weights.items())
    assert average == pytest.approx(qprune.Recipe.load(recipe).predict_proba(values)[:, 1])


def test_a_recipe_that_autogluon_cannot_apply_is_refused(pruning):
    with pytest.raises(SystemExit, match="only a weighted average"):
        pruning.average_weights(recipe_as_json(method="stacking"))
    plain = recipe_as_json(method="best_single")
    for decisions in ({"threshold": 0.0}, {"error_costs": [[0, 1], [5, 0]]}):
        with pytest.raises(SystemExit, match="threshold or error costs"):
            pruning.average_weights(plain | decisions)


def test_a_predictor_stays_on_disk_only_if_it_passes_its_check(pruning, clone):
    def save(folder, passes):
        with pruning.draft_of(clone / folder) as draft:
            draft.mkdir()
            assert passes

    save("right", passes=True)
    with pytest.raises(AssertionError):
        save("wrong", passes=False)
    assert sorted(path.name for path in clone.iterdir()) == ["examples", "right"]


def test_the_sample_file_is_what_its_script_writes(run):
    shipped = pd.read_csv("examples/oof.csv")
    Path("examples/oof.csv").unlink()
    run("make_oof.py")
    written = pd.read_csv("examples/oof.csv")
    assert list(written) == list(shipped)
    assert written["label"].equals(shipped["label"])
    # On average, since another machine's rounding can move a tree's split.
    assert (written.iloc[:, 2:] - shipped.iloc[:, 2:]).abs().mean().max() < 0.01


def test_the_cascade_of_apis_makes_only_the_calls_that_it_needs(clone, capsys):
    made = SimpleNamespace(**runpy.run_path("examples/call_fewer_apis.py"))
    needed = made.recipe.ran({api: own[made.new] for api, own in made.answers.items()})
    assert made.calls == Counter(api for row in needed for api in row)
    assert made.cost < 2.2
    assert made.accuracy > np.mean((made.answers["small"] > 0.5) == (made.labels == "toxic"))
    printed = capsys.readouterr().out
    assert "simulated" in printed
    whole = sum(made.PRICES[member.model] for member in made.recipe.members)
    assert f"That saves {100 * (1 - made.recipe.cost / whole):.3g}% of the {whole:g}" in printed
