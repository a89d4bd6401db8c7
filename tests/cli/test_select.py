"""`qprune select`, here and on a server."""

import json
import signal
from pathlib import Path

import pytest

import qprune
from tests.deployments import Command


@pytest.mark.parametrize(("method", "params"), [("auto", {}), ("eprl", {"episodes": 40})])
def test_python_the_command_and_a_server_agree_for_one_seed(cli, oof, server, method, params):
    expected = qprune.select(oof, method=method, params=params, seed=7, max_members=4)
    flags = [f"--method={method}", "--seed=7", "--max-members=4", "--json", "--out=recipe.json"]
    flags += [f"--param={name}={value}" for name, value in params.items()]
    for where in ([], ["--server", server]):
        answer = json.loads(cli("select", oof, *flags, *where).stdout)
        assert answer["spec"]["seed"] == 7
        assert answer["progress"] == expected.progress.model_dump()
        assert answer["best"]["score"] == expected.best.score
        assert qprune.Recipe.load("recipe.json") == expected.recipe()
        Path("recipe.json").unlink()


def test_every_limit_reaches_the_spec(cli, oof):
    qprune.select(oof, method="best_single").save("old.json")
    flags = "--include lda --exclude mlp --candidates lda --candidates qda --max-cost 9"
    more = "--time-limit 600 --metric accuracy --no-estimate --baseline old.json --json"
    spec = json.loads(cli("select", oof, *flags.split(), *more.split()).stdout)["spec"]
    assert qprune.Recipe.load(spec["baseline"]) == qprune.Recipe.load("old.json")
    expected = {
        "include": ["lda"],
        "exclude": ["mlp"],
        "candidates": ["lda", "qda"],
        "max_cost": 9,
        "time_limit": 600,
        "metric": "accuracy",
        "estimate": False,
    }
    assert {name: spec[name] for name in expected} == expected


@pytest.mark.parametrize("remote", [False, True])
def test_ctrl_c_keeps_the_best_so_far(cli, oof, tmp_path, request, remote):
    where = ["--server", request.getfixturevalue("server")] if remote else []
    endless = ["--method=eprl", f"--param=episodes={10**12}"]
    with Command(tmp_path, "select", oof, *endless, "--out=recipe.json", *where) as command:
        command.printed("best so far")
        command.process.send_signal(signal.SIGINT)
        assert command.process.wait(120) == 130
    assert "Traceback" not in command.output()
    recipe = qprune.Recipe.load("recipe.json")
    assert recipe.members[0].model in command.output()
    if remote:
        [job] = json.loads(cli("jobs", "--json", "--limit=1", *where).stdout)
        assert job["status"] == "cancelled"
        assert qprune.Recipe.load(job["best"]["ensemble"]) == recipe


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["absent.csv"], "absent.csv"),
        (["--options", "{task"], "--options"),
        (["--param", "episodes"], "--param"),
        (["--operating-point", "0.9"], "min_precision=0.9"),
        (["--operating-point", "{min_recall"], "not valid JSON"),
        (["--operating-point", "min_recal=0.9"], "min_recal"),
        (["--pick", "best_single"], "--out"),
        (["--method", "latice"], "Did you mean 'lattice'"),
        (["--include", "nobody"], "'nobody'"),
        (["--time-limit", "0"], "time_limit"),
        (["--baseline", "absent.json"], "absent.json"),
        (["--out", "absent/recipe.json"], "--out"),
        (["--out", "."], "--out"),
    ],
)
def test_a_mistake_is_one_line(cli, oof, flags, named):
    assert named in cli("select", oof, "--json", *flags, code=1).stderr


def test_out_never_overwrites_an_input(cli, oof):
    Path("mine.csv").write_bytes(oof.read_bytes())
    assert "overwrite" in cli("select", "mine.csv", "--out=./mine.csv", code=1).stderr
    assert Path("mine.csv").read_bytes() == oof.read_bytes()


@pytest.mark.parametrize("command", [["inspect"], ["select", "--method=all_models"]])
def test_names_are_neither_markup_nor_terminal_codes(cli, command):
    models = {"[/red]:cat:": [0.2, 0.7, 0.4, 0.6], "a\x1b[2J\x9bb": [0.3, 0.8, 0.6, 0.9]}
    Path("odd.json").write_text(json.dumps({"predictions": models, "labels": [0, 1, 0, 1]}))
    shown = cli(*command, "odd.json").output
    assert "[/red]:cat:" in shown
    assert "[2J" in shown
    assert not {"\x1b", "\x9b"} & set(shown)


def test_the_printed_predict_command_keeps_the_encoding(cli, oof):
    flags = ["--method=best_single", "--options", '{"encoding": "cp1251"}', "--out=recipe.json"]
    assert '"encoding": "cp1251"' in cli("select", oof, *flags).stderr


@pytest.mark.parametrize("rule", ["alert_rate=0.1", '{"alert_rate": 0.1}'])
def test_an_operating_point_is_saved_and_decides_the_predictions(cli, oof, server, rule):
    for where in ([], ["--server", server]):
        flags = ["--operating-point", rule, "--no-refit-baseline", "--out=recipe.json", "--json"]
        spec = json.loads(cli("select", oof, *flags, "--no-estimate", *where).stdout)["spec"]
        assert spec["refit_baseline"] is False
        answer = json.loads(cli("predict", "recipe.json", oof, "--json").stdout)
        alerts = answer["predictions"].count(answer["classes"][1])
        assert alerts / len(answer["predictions"]) == pytest.approx(0.1, abs=0.01)


def test_the_best_single_model_can_be_picked(cli, oof, server):
    flags = ["--pick=best_single", "--out=recipe.json", "--json", "--server", server]
    result = json.loads(cli("select", oof, "--method=all_models", *flags).stdout)
    [member] = qprune.Recipe.load("recipe.json").members
    assert member.model == result["baselines"]["best_single"]["model"]
    of_job = cli("predict", result["job_id"], oof, "--pick=best_single", "--server", server)
    assert of_job.stdout == cli("predict", "recipe.json", oof).stdout


def test_each_warning_is_printed_once_on_standard_error(cli):
    rows = [f"{i % 2},{0.1 + 0.8 * (i % 2)},{(i % 7 + 1) / 9}" for i in range(200)]
    Path("leak.csv").write_text("\n".join(["label,leak,noise", *rows]))
    result = qprune.select("leak.csv", method="all_models")
    assert 0 < len(result.report.warnings) < len(result.warnings)
    done = cli("select", "leak.csv", "--method=all_models", code=3)
    assert [done.stderr.count(warning) for warning in result.warnings] == [1] * len(result.warnings)
    assert done.stderr.count("Blocking: ") == len(result.blocking) > 0
    assert "Blocking" not in done.stdout


def test_a_blocked_answer_replaces_out_only_if_forced(cli):
    rows = [f"{i % 2},{0.1 + 0.8 * (i % 2) + i / 1e4},{(i % 7 + 1) / 9}" for i in range(200)]
    Path("leak.csv").write_text("\n".join(["label,leak,noise", *rows]))
    select, out = ["select", "leak.csv", "--no-estimate", "--out=recipe.json"], Path("recipe.json")
    out.write_text("deployed")
    cli(*select, code=3)
    cli(*select, "--pick=best_single", code=3)
    assert out.read_text() == "deployed"
    cli(*select, "--force")
    assert qprune.Recipe.load(out).members[0].model == "leak"


def test_a_project_passes_on_what_is_neither_given_nor_cleared(cli, oof, server):
    select = ["select", oof, "--server", server, "--project=inherits", "--no-estimate", "--json"]

    def spec(*flags):
        spec = json.loads(cli(*select, "--force", *flags).stdout)["spec"]
        return spec["method"], spec["max_members"], spec["metric"]

    given = ["--method=forward_selection", "--max-members=2", "--metric=log_loss"]
    assert spec(*given) == spec() == ("forward_selection", 2, "log_loss")
    assert spec("--clear=max-members") == ("forward_selection", None, "log_loss")
    assert "is held" in cli(*select, "--force", "--no-incumbent").stderr
    assert "max_members" in cli(*select, "--clear=max-member", code=1).stderr
    assert "Leave one out" in cli(*select, "--clear=metric", given[2], code=1).stderr
