from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.forward_selection import ForwardSelection
from qprune.engine.spec.metrics import METRICS
from qprune.engine.spec.params import ForwardSelectionParams
from qprune.engine.summary import summarise
from tests import twins
from tests.libraries import make_library
from tests.runs import resolved

CASES = [(task, name) for name, metric in METRICS.items() for task in metric.tasks]
WEIGHTS = {
    "none": None,
    "uneven": np.random.default_rng(0).exponential(size=80),
    "some zero": np.random.default_rng(0).integers(0, 3, 80).astype(float),
}


def awkward_predictions(library):
    """Tied, constant, and certain but often wrong."""
    tied = twins.mean(library, [0])
    yield tied
    yield np.broadcast_to(tied[0], tied.shape).copy()
    yield np.eye(3)[tied.argmax(1)] if tied.ndim == 2 else tied.round()


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("task", "metric"), CASES)
def test_a_metric_agrees_with_scikit_learn(task, metric, weights):
    library = make_library(task, rows=80, decimals=1, weights=WEIGHTS[weights])
    measure = Measure(library, metric)
    for p in awkward_predictions(library):
        assert measure.score(p) == pytest.approx(twins.score(library, metric, p), abs=1e-12)


@pytest.mark.parametrize("metric", ["f1", "fmax", "mcc", "balanced_accuracy"])
def test_the_threshold_reaches_the_score(metric):
    library = make_library(rows=80, decimals=1, weights=WEIGHTS["uneven"])
    measure = Measure(library, metric)
    for p in [*awkward_predictions(library), np.zeros(80), np.ones(80)]:
        reached = twins.score(library, metric, p, measure.threshold(p))
        assert reached == pytest.approx(measure.score(p))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_unit_of_the_weights_does_not_matter(scale):
    library = make_library(rows=80, weights=WEIGHTS["uneven"])
    scaled = replace(library, weights=library.weights * scale)
    p = twins.mean(library, [0])
    assert Measure(scaled, "mcc").score(p) == pytest.approx(Measure(library, "mcc").score(p))


@pytest.mark.parametrize(
    ("task", "labels", "metric", "expected"),
    [
        ("binary", [0, 0, 0, 1], "accuracy", 0.75),
        ("binary", [0, 0, 0, 1], "fmax", 0),
        ("binary", [0, 0, 0, 1], "roc_auc", 0.5),
        ("binary", [0, 0, 1, 1], "log_loss", np.log(2)),
        ("multiclass", [0, 1, 2, 2], "accuracy", 0.5),
        ("regression", [0.0, 0.0, 0.0, 8.0], "mae", 2),
        ("regression", [0.0, 0.0, 2.0, 2.0], "rmse", 1),
    ],
)
def test_the_empty_ensemble_predicts_the_best_constant(task, labels, metric, expected):
    library = make_library(task, rows=4, labels=np.array(labels))
    assert Measure(library, metric).empty_score == pytest.approx(expected)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_scores_at_upload_agree_with_scikit_learn(task):
    library = make_library(task, rows=80, decimals=1, weights=WEIGHTS["uneven"])
    for m, model in enumerate(summarise(library).models):
        assert set(model.scores) == ({"rmse"} if task == "regression" else {"log_loss", "accuracy"})
        for metric, score in model.scores.items():
            assert score == pytest.approx(twins.score(library, metric, twins.mean(library, [m])))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("task", "metric"), [("binary", "log_loss"), ("binary", "brier"), ("regression", "rmse")]
)
def test_scoring_many_means_at_once_agrees_with_scikit_learn(task, metric, weights):
    library = make_library(task, rows=80, weights=WEIGHTS[weights])
    problem = Problem(library, summarise(library), resolved(library, metric=metric))
    search = ForwardSelection(problem, ForwardSelectionParams(), None)
    ours = [-score for score in search.scores_with_each([0, 1], list(range(6)))]
    expected = [twins.score(library, metric, twins.mean(library, [0, 1, m])) for m in range(6)]
    assert ours == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
def test_ranks_are_the_same_in_float32_and_either_zero_is_a_tie(metric):
    library = make_library(rows=80, decimals=1)
    p = twins.mean(library, [0]).astype(np.float32)
    p[:10], p[10:20] = 0.0, -0.0
    expected = twins.score(library, metric, p.astype(float))
    assert Measure(library, metric).score(p) == pytest.approx(expected, abs=1e-12)


def test_auc_ranks_the_negative_values_that_a_negative_weight_gives():
    library = make_library()
    first, second = library.predictions[:2].astype(float)
    values = (first - 0.8 * second) / 0.2
    assert values.min() < 0
    expected = (values[library.labels == 1, None] > values[library.labels == 0]).mean()
    assert Measure(library, "roc_auc").score(values) == pytest.approx(expected, abs=1e-3)
