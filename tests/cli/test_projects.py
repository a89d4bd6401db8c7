"""`qprune upload`, jobs on a stored dataset, and `qprune projects`."""

import json
import re
from pathlib import Path

import pytest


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
