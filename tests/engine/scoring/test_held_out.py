from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from qprune.engine.recipe import Member, Recipe
from qprune.engine.scoring.measure import held_out_score
from tests.libraries import make_library


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("threshold", [0.3, 0.8, 1.0])
def test_held_out_scores_use_the_recipes_threshold_except_for_fmax(threshold):
    weights = np.random.default_rng(0).uniform(size=200)
    library = make_library(weights=weights)
    members = (Member(model="m0", weight=1),)
    recipe = Recipe(
        task="binary", classes=library.classes, combiner="mean", members=members, size=1, cost=1
    )
    recipe = replace(recipe, threshold=threshold)
    p, labels = library.predictions[0].astype(float), library.labels
    for metric, twin in {
        "f1": metrics.f1_score,
        "mcc": metrics.matthews_corrcoef,
        "balanced_accuracy": metrics.balanced_accuracy_score,
    }.items():
        expected = twin(labels, p > threshold, sample_weight=weights)
        assert held_out_score(recipe, library, metric) == pytest.approx(expected)
    precision, recall, _ = metrics.precision_recall_curve(labels, p, sample_weight=weights)
    fmax = (2 * precision * recall / (precision + recall + 1e-300)).max()
    assert held_out_score(recipe, library, "fmax") == pytest.approx(fmax)
