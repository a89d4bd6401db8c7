"""The README's commands, run as they are printed but for the server's address."""

import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pandas as pd
import pytest

from qprune import Recipe
from tests.docs.pages import blocks, read

README = read("README.md")


def shell(program, url):
    """The output of the README's one block that starts with `program`."""
    (code,) = [code for code in blocks(README, "sh") if code.startswith(program)]
    done = subprocess.run(
        ["sh", "-ec", code.replace("localhost:8000", url.removeprefix("http://"))],
        env=os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_shows(printed, real):
    """`printed` may leave out fields, round numbers and end a string with an ellipsis."""
    if isinstance(printed, dict):
        for key, value in printed.items():
            assert_shows(value, real[key])
    elif isinstance(printed, list):
        for value, real_value in zip(printed, real, strict=True):
            assert_shows(value, real_value)
    elif isinstance(printed, float):
        assert printed == pytest.approx(real, rel=0.005)
    elif isinstance(printed, str) and printed.endswith("…"):
        assert real.startswith(printed[:-1])
    else:
        assert printed == real


def printed_job():
    (answer,) = blocks(README, "json")
    return json.loads(answer)


def assert_is_the_printed_ensemble(path):
    assert_shows(printed_job()["best"]["ensemble"], json.loads(Path(path).read_text()))


def test_only_the_install_scripts_go_untested():
    programs = [code.split()[0] for code in blocks(README, "sh")]
    assert programs == ["scripts/serve", "scripts/test", "curl", "qprune"]


def test_curl_gets_the_printed_answer_and_verdict(clone, url):
    job = json.loads(shell("curl", url))
    assert_shows(printed_job(), job)
    quote = " ".join(re.findall(r"^> (.*)$", README, re.MULTILINE))
    result = httpx.get(f"{url}/v1/jobs/{job['id']}/result").json()
    assert result["conclusion"] == quote
    assert result["estimate"]["verdict"] == "better"


def test_the_command_line_saves_the_same_ensemble(clone, url):
    shell("qprune", url)
    assert_is_the_printed_ensemble("ensemble.json")


def test_python_saves_the_same_ensemble(clone):
    (code,) = blocks(README, "python")
    names = {}
    exec(code, names)
    assert_is_the_printed_ensemble("ensemble.json")
    assert Recipe.load("ensemble.json") == names["result"].recipe()


def test_the_sample_is_what_its_script_writes(clone):
    sample = Path("examples/digits.csv.gz")
    shipped = pd.read_csv(sample)
    sample.unlink()
    subprocess.run([sys.executable, "examples/make_digits.py"], check=True)
    written = pd.read_csv(sample)
    assert list(written) == list(shipped)
    assert written["label"].equals(shipped["label"])
    # On average, since another machine's rounding can move a tree's split.
    assert (written - shipped).abs().mean().max() < 0.01
