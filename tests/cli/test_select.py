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
    flags = ["--method=all_models", "--options", '{"encoding": "cp1251"}', "--out=recipe.json"]
    assert '"encoding": "cp1251"' in cli("select", oof, *flags).stderr
