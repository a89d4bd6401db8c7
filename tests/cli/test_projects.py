"""`qprune upload`, jobs on a stored dataset, and `qprune projects`."""

import json
import re
from pathlib import Path

import pytest

from tests.api.calls import as_csv, binary, wide_csv


def test_a_project_is_run_on_a_stored_dataset(cli, oof, server):
    def ask(*arguments):
        return json.loads(cli(*arguments, "--server", server, "--json").stdout)

    dataset = cli("upload", oof, "--server", server).stdout.strip()
    select = ["select", "--dataset", dataset, "--project=churn", "--no-estimate"]
    first = ask(*select, "--name", "Week 1")["job_id"]
    second = ask(*select, "--name", "Week 2")
    assert second["spec"]["incumbent"] == first
    assert second["decision"]["action"] == "keep"
    afresh = ask(*select, "--no-incumbent")
    assert afresh["spec"]["incumbent"] is None

    assert afresh["decision"]["action"] == "hold"
    assert ask("projects", "churn")["job_id"] == second["job_id"]
    assert "churn" in [project["name"] for project in ask("projects")]
    assert f"{first} switch" in cli("projects", "churn", "--server", server).stdout
    assert [job["id"] for job in ask("jobs", "--project=churn", "--name=week 1")] == [first]
    assert "no project 'absent'" in cli("projects", "absent", "--server", server, code=1).stderr
    refused = cli(*select, "--server", server, "--callback-url", server, code=1)
    assert "QPRUNE_WEBHOOK_HOSTS" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("select --dataset ds_1", "Add --server"),
        ("select oof.csv --project churn", "needs a server"),
        ("select oof.csv --incumbent recipe.json --no-incumbent", "Leave one out"),
        ("upload oof.csv --add-models-to ds_1 --add-rows-to ds_1", "need separate uploads"),
    ],
)
def test_flags_that_do_not_fit_together_are_refused(cli, arguments, message):
    assert message in cli(*arguments.split(), code=1).stderr


def test_the_decision_about_an_incumbent_is_printed(cli, oof):
    select = ["select", oof, "--no-estimate"]
    assert "Decision" not in cli(*select, "--out=recipe.json").stdout
    member = json.loads(Path("recipe.json").read_text())["members"][0]["model"]
    assert "Decision: keep." in cli(*select, "--incumbent=recipe.json").stdout
    forced = cli(*select, "--incumbent=recipe.json", "--exclude", member).stdout
    assert re.search(rf"Decision: switch \(.*removes .*{member}.*\)", " ".join(forced.split()))


def test_a_project_is_fed_and_steered(cli, server, tmp_path):
    def run(*arguments, code=0):
        return cli(*arguments, "--server", server, code=code).stdout

    def week(seed, flipped=False):
        body = binary(rows=300, seed=seed)
        labels = body["labels"][::-1] if flipped else body["labels"]
        (path := tmp_path / "week.csv").write_bytes(wide_csv(body | {"labels": labels}))
        return path

    first = json.loads(run("select", week(0), "--project=fed", "--json"))["job_id"]
    assert "is current" in run("project", "add-rows", "fed", week(1))
    held = json.loads(run("project", "add-rows", "fed", week(2, flipped=True), "--json", code=3))
    shown = run("projects", "fed")
    assert f"{held['id']} is held" in shown
    assert held["dataset_id"] in shown
    (labels := tmp_path / "labels.csv").write_bytes(as_csv({"label": binary(6, 300, 2)["labels"]}))
    assert "is current" in run("project", "correct-labels", "fed", held["dataset_id"], labels)
    assert "is current" in run("project", "take-back", "fed", held["dataset_id"])
    assert len(json.loads(run("projects", "fed", "--json"))["track_record"]) == 1
    assert f"deploys {first}" in run("project", "promote", "fed", first)
    assert f"pinned to {first}" in run("project", "pin", "fed")
    assert f"deploys {first}" in run("project", "unpin", "fed")
    run("project", "delete", "fed")
    run("projects", "fed", code=1)
