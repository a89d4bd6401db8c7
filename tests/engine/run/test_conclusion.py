import numpy as np
import pytest

from qprune.engine.run import Run
from tests.engine.run.test_verdict import one_far_ahead
from tests.libraries import make_library
from tests.runs import finish, finished, resolved


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_sound_answer_has_only_the_warnings_of_its_dataset(task):
    library = make_library(task, rows=600)
    assert finish(Run(library, resolved(library), warnings=["Odd."])).result().warnings == ["Odd."]


def test_an_answer_below_the_best_single_model_with_no_estimate_gets_a_warning():
    (warning,) = finished(one_far_ahead(), method="all_models").result().warnings
    assert "scores worse than the best single model" in warning
    assert "`pick=best_single` gives that model, m1" in warning


@pytest.mark.parametrize(
    ("priced", "max_cost", "warns"), [(4, 3, True), (4, None, False), (6, 3, False), (0, 3, False)]
)
def test_a_cost_limit_over_models_with_and_without_costs_gets_a_warning(priced, max_cost, warns):
    library = make_library(rows=600, costs={f"m{m}": 0.5 for m in range(priced)})
    warnings = finished(library, max_cost=max_cost).result().warnings
    assert ["leaves out 'm4', 'm5'" in warning for warning in warnings] == [True] * warns


def test_a_tuned_threshold_does_not_hide_that_the_labels_belong_to_other_rows():
    labels = np.random.default_rng(2).permutation(make_library(rows=300).labels)
    result = finished(make_library(rows=300, labels=labels), metric="f1").result()
    assert any("no better than a constant" in warning for warning in result.warnings)
