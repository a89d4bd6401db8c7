"""An upload warns of what would ruin a selection, and of nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.library import Library
from qprune.formats.assembly.requires import find_withheld
from qprune.formats.assembly.warnings import find_warnings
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


def swapped(task, values):
    if task == "multiclass":
        return values[..., [1, 0, 2, 3, 4]]
    return 1 - values if task == "binary" else -values


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "fault", ["Right on", "Implausibly", "The same", "Clearly worse", "Identical"]
)
def test_a_fault_names_its_model_alone(task, fault):
    library, truth = honest(task)
    assert find_warnings(library) == []
    values = library.predictions
    nearly = (3 * truth + values[2]) / 4
    nearly[:3] = swapped(task, truth)[:3] if task != "multiclass" else np.roll(truth[:3], 1, 1)
    values[2] = {
        "Right on": truth,
        "Implausibly": nearly,
        "The same": values[2, 0].copy(),
        "Clearly worse": swapped(task, values[2]),
        "Identical": values[1],
    }[fault]
    (warning,) = find_warnings(library)
    assert warning.startswith(fault)
    assert "'m2'" in warning
    assert "'m0'" not in warning


@pytest.mark.parametrize("task", TASKS)
def test_classes_swapped_in_every_model_are_one_fault(task):
    library, _ = honest(task)
    (warning,) = find_warnings(replace(library, predictions=swapped(task, library.predictions)))
    assert warning.startswith("Every model")


@pytest.mark.parametrize("task", TASKS)
def test_rows_without_weight_do_not_count(task):
    library, truth = honest(task)
    library.predictions[2, :300] = truth[:300]
    (warning,) = find_warnings(replace(library, weights=np.repeat([1.0, 0.0], 300)))
    assert warning.startswith("Right on every row: 'm2'")
    assert find_warnings(replace(library, weights=np.repeat([0.0, 1.0], 300))) == []


def test_more_models_than_rows_draw_a_warning():
    assert "100 rows for 120 models" in find_warnings(honest("binary", 120, 100)[0])[-1]


def test_a_model_stacked_on_a_withheld_one_is_withheld_too():
    models = ["a", "b_BAG_L2", "WeightedEnsemble_L3", "top", "c_Stacked", "logreg_L2"]
    hidden = ["Ensemble", "Ensemble_Stacked", "StackedEnsemble_AllModels_1"]
    requires = {"top": ["WeightedEnsemble_L3"], "WeightedEnsemble_L3": ["a", "b_BAG_L2"]}
    options = Options(requires=requires | {"c_Stacked": ["a"]})
    withheld = find_withheld(models + hidden, options, Report())
    assert withheld == {"b_BAG_L2", "WeightedEnsemble_L3", "top", *hidden}
