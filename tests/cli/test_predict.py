"""`qprune predict`."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import qprune

LOGITS = {"a": [-0.9, 2.0, 1.5, -3.0, 0.4, 2.5], "b": [-2.0, 0.3, 3.0, 0.2, -1.5, 1.2]}
LABELS = ["no", "=yes()", "=yes()", "no", "no", "=yes()"]
OPTIONS = {"positive_class": "=yes()", "values": "logits"}


@pytest.fixture
def result(cli):
    """A selection from logits, which are also in a file, and new rows that look like none."""
    Path("oof.json").write_text(json.dumps({"predictions": LOGITS, "labels": LABELS}))
    Path("new.csv").write_text("id,a,b\n@first,0.9,0.8\nsecond,0.1,0.2\n")
    return qprune.select(LOGITS, LABELS, method="all_models", **OPTIONS)


def test_the_command_that_select_prints_reads_new_rows_as_the_old(cli, result):
    flags = ["--method=all_models", "--options", json.dumps(OPTIONS), "--out=recipe.json"]
    printed = cli("select", "oof.json", *flags).stderr.partition("To apply it: qprune ")[2]
    command = shlex.split(printed.replace("FILES", "new.csv"))

    answer = json.loads(cli(*command, "--json").stdout)
    np.testing.assert_allclose(answer["probabilities"], result.predict_proba("new.csv"))
    assert (answer["ids"], answer["predictions"]) == (["@first", "second"], ["=yes()"] * 2)

    first = next(csv.DictReader(cli(*command).stdout.splitlines()))
    assert (first["id"], first["prediction"]) == ("'@first", "'=yes()")

    assert cli(*command, "--out=answer.json").stdout == ""
    assert json.loads(Path("answer.json").read_text()) == answer


def test_a_saved_recipe_keeps_the_class_that_a_member_gave(cli):
    Path("oof.csv").write_text("rf,label\n" + "0.9,no\n0.2,yes\n0.4,no\n0.7,yes\n" * 5)
    Path("new.csv").write_text("rf\n0.875\n0.25\n")
    options = json.dumps({"class_by_model": {"rf": "no"}})
    cli("select", "oof.csv", "--method=all_models", "--options", options, "--out=recipe.json")
    answer = json.loads(cli("predict", "recipe.json", "new.csv", "--json").stdout)
    assert answer["predictions"] == ["no", "yes"]


def test_guesses_go_to_stderr_and_the_printed_command_keeps_the_text_options(cli, result):
    options = json.dumps(OPTIONS | {"separator": ";"})
    flags = ["--method=all_models", "--options", options, "--out=recipe.json"]
    assert '"separator": ";"' in cli("select", "oof.json", *flags).stderr
    Path("new.csv").write_text("a;b\n0,9;0,8\n0,1;0,2\n")
    assert "decimal marks" in cli("predict", "recipe.json", "new.csv").stderr


def test_a_renamed_member_is_found_and_keeps_its_scale(cli, result):
    result.save("recipe.json")
    Path("refit.csv").write_text(Path("new.csv").read_text().replace(",a,", ",a_FULL,"))
    scales = json.dumps({"values_by_model": {"a": "logits", "b": "logits"}})
    command = ["predict", "recipe.json", "refit.csv", "--json", "--options", scales]
    assert "'a'" in cli(*command, code=1).stderr
    answer = json.loads(cli(*command, "--rename=a=a_FULL").stdout)
    np.testing.assert_allclose(answer["probabilities"], result.predict_proba("new.csv"))


def test_a_job_brings_its_own_options(cli, result, server):
    with qprune.Client(server) as client:
        job = client.submit(client.upload(LOGITS, LABELS, **OPTIONS).id, method="all_models")
        assert client.job(job.id, wait=60).status == "succeeded"
    answer = json.loads(cli("predict", job.id, "new.csv", "--json", "--server", server).stdout)
    np.testing.assert_allclose(answer["probabilities"], result.predict_proba("new.csv"))


@pytest.mark.parametrize("recipe", ["absent.json", "new.csv"])
def test_a_file_that_is_no_recipe_is_named(cli, result, recipe):
    assert recipe in cli("predict", recipe, "new.csv", code=1).stderr


def test_the_printed_command_names_the_scale_of_a_stand_in(cli):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 600)
    logits = 2 * labels - 1 + random.normal(0, [[1.5], [2.5], [2.5]], (3, 600))
    models = dict(zip("abc", logits.tolist(), strict=True))
    models["a"][::5] = [None] * 120
    Path("oof.json").write_text(json.dumps({"predictions": models, "labels": labels.tolist()}))
    options = json.dumps({"missing": "keep", "values": "logits"})
    printed = cli("select", "oof.json", "--options", options, "--max-members=1", "--out=r.json")
    recipe = qprune.Recipe.load("r.json")
    assert recipe.stand_ins
    needed = json.loads(shlex.split(printed.stderr.partition("To apply it: ")[2])[-1])
    assert needed["values_by_model"] == {member.model: "logits" for member in recipe.lineup}
