"""`qprune compare`, as a user runs it."""

import csv
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from qprune.cli.main import app
from qprune.compare.trials import DEFAULT_METHODS
from tests.libraries import make_library


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, task="binary", seed=0):
    library = make_library(task, seed=seed)
    arrays = {"predictions": library.predictions, "labels": library.labels}
    np.savez(name, **arrays, models=library.models, task=task)
    return name


def compare(*arguments):
    return CliRunner().invoke(
        app, ["compare", "--jobs", "1", "--repeats", "2", *arguments], catch_exceptions=False
    )


def table(name):
    return list(csv.DictReader(Path("comparison", name).read_text("utf-8").splitlines()))


def test_it_writes_tables_and_pictures_in_which_names_stay_text():
    odd = "=[red]$x^$ 模型"
    methods = ["--method", "eprl:episodes=20", "--method", "lattice:exploration=yule,epsilon=0.5"]
    done = compare(save(f"{odd}.npz"), save("b.npz", seed=1), *methods, "--pool-step", "3")
    assert done.exit_code == 0, done.output
    assert f"{odd}: test fmax" in done.stdout
    assert "sign test" in done.stdout
    assert [len(table(name)) for name in ("trials.csv", "curves.csv", "areas.csv")] == [16, 8, 4]
    assert {row["library"] for row in table("areas.csv")} == {f"'{odd}", "b"}
    scores = [float(row["test_score"]) for row in table("trials.csv")[:8:2]]
    assert float(table("areas.csv")[0]["auEPC"]) == pytest.approx(np.mean(scores))
    assert len(list(Path("comparison").glob("*.png"))) == 3

    again = compare("b.npz")
    assert again.exit_code == 1
    assert "Choose another folder" in again.stderr
    assert len(table("trials.csv")) == 16


@pytest.mark.parametrize(
    ("task", "metric"), [("binary", "fmax"), ("multiclass", "log_loss"), ("regression", "rmse")]
)
def test_one_library_needs_no_options(task, metric):
    done = compare(save("a.npz", task), "--repeats", "1")
    assert "need two or more libraries" in done.stdout
    assert [row["method"] for row in table("trials.csv")] == list(DEFAULT_METHODS)
    assert {row["metric"] for row in table("trials.csv")} == {metric}


def test_a_folder_of_models_with_labels_apart_is_one_library():
    library = make_library(models=3)
    Path("models").mkdir()
    for model, values in zip(library.models, library.predictions, strict=True):
        np.savetxt(f"models/{model}.csv", values, header=model, comments="")
    np.savetxt("models/truth.csv", library.labels, "%d", header="label", comments="")
    compare("models", "--labels", "models/truth.csv", "--method", "all_models")
    assert {(row["library"], row["size"]) for row in table("trials.csv")} == {("models", "3")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.npz", "missing.npz' cannot be opened"),
        ("a.npz a.npz", "given twice"),
        ("a.npz r.npz", "separately"),
        ("a.npz --metric rmse", "does not fit 'a'"),
        ("a.npz --method latice", "Did you mean 'lattice'"),
        ("a.npz --method lattice:yule", "cannot read 'yule'"),
        ("a.npz --method lattice:epsilon=2", "params.epsilon"),
        ("r.npz --method lattice:exploration=yule", "no meaning in regression"),
        ("a.npz --test-share nan", "between 0 and 1"),
        ("a.npz --selection-rows 500", "there are 200 rows"),
        ("a.npz --options {", "--options"),
        ("a.npz --out r.npz", "cannot write to 'r.npz'"),
    ],
)
def test_a_mistake_ends_in_one_clear_line(arguments, message):
    save("a.npz")
    save("r.npz", "regression")
    done = compare(*arguments.split())
    assert done.exit_code == 1
    assert message in done.stderr.splitlines()[-1]
