"""An upload warns of what would ruin a selection, and of nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.library import Library
from qprune.formats.assembly.requires import find_withheld
from qprune.formats.assembly.warnings import find_findings
from qprune.formats.options import Options
from qprune.formats.report import Report

TASKS = ["binary", "multiclass", "regression"]


def honest(task, models=6, rows=600):
    """A library, and what a perfect model would say."""
    rng = np.random.default_rng(0)
    names = tuple(f"m{m}" for m in range(models))
    if task == "regression":
        truth = rng.normal(size=rows)
        return Library(task, names, (), truth + rng.normal(size=(models, rows)), truth), truth
    classes = tuple("ab" if task == "binary" else "abcde")
    labels = rng.integers(len(classes), size=rows)
    truth = np.eye(len(classes))[labels]
    odds = np.exp(2 * truth + rng.normal(size=(models, *truth.shape)))
    values = odds / odds.sum(2, keepdims=True)
    if task == "binary":
        values, truth = values[..., 1].copy(), truth[:, 1]
    return Library(task, names, classes, values, labels), truth


def found(library):
    return [(f.code, f.models, f.blocking) for f in find_findings(library)]


def swapped(task, values):
    if task == "multiclass":
        return values[..., [1, 0, 2, 3, 4]]
    return 1 - values if task == "binary" else -values


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("perfect", "leak"),
        ("nearly", "leak"),
        ("flat", "constant"),
        ("swapped", "inverted"),
        ("copy", "duplicate"),
    ],
)
def test_a_fault_names_its_model_alone(task, fault, code):
    library, truth = honest(task)
    assert found(library) == []
    values = library.predictions
    nearly = (3 * truth + values[2]) / 4
    nearly[:3] = swapped(task, truth)[:3] if task != "multiclass" else np.roll(truth[:3], 1, 1)
    values[2] = {
        "perfect": truth,
        "nearly": nearly,
        "flat": values[2, 0].copy(),
        "swapped": swapped(task, values[2]),
        "copy": values[1],
    }[fault]
    models = ["m1", "m2"] if code == "duplicate" else ["m2"]
    assert found(library) == [(code, models, code == "leak")]


@pytest.mark.parametrize("task", TASKS)
def test_classes_swapped_in_every_model_are_one_fault(task):
    library, _ = honest(task)
    inverted = replace(library, predictions=swapped(task, library.predictions))
    assert found(inverted) == [("inverted", list(library.models), True)]


@pytest.mark.parametrize(
    ("wrong", "positives", "blocks"), [(1, 100, False), (20, 100, True), (3, 4, True)]
)
def test_a_perfect_model_blocks_unless_a_rival_is_about_as_good(wrong, positives, blocks):
    labels = (np.arange(200) < positives).astype(np.int64)
    rival = np.where(np.arange(200) < wrong, 0.05, 0.05 + 0.9 * labels)
    library = Library("binary", ("a", "b"), ("n", "y"), np.stack([labels * 1.0, rival]), labels)
    assert found(library) == [("leak", ["a"], blocks)]


@pytest.mark.parametrize("task", TASKS)
def test_rows_without_weight_do_not_count(task):
    library, truth = honest(task)
    library.predictions[2, :300] = truth[:300]
    assert found(replace(library, weights=np.repeat([1.0, 0.0], 300))) == [("leak", ["m2"], True)]
    assert found(replace(library, weights=np.repeat([0.0, 1.0], 300))) == []


def test_more_models_than_rows_draw_a_warning():
    assert found(honest("binary", 120, 100)[0]) == [("few_rows", [], False)]


def test_a_model_stacked_on_a_withheld_one_is_withheld_too():
    models = ["a", "b_BAG_L2", "WeightedEnsemble_L3", "top", "c_Stacked", "logreg_L2"]
    hidden = ["Ensemble", "Ensemble_Stacked", "StackedEnsemble_AllModels_1"]
    requires = {"top": ["WeightedEnsemble_L3"], "WeightedEnsemble_L3": ["a", "b_BAG_L2"]}
    options = Options(requires=requires | {"c_Stacked": ["a"]})
    withheld = find_withheld(models + hidden, options, Report())
    assert withheld == {"b_BAG_L2", "WeightedEnsemble_L3", "top", *hidden}
