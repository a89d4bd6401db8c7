"""The demo's libraries are real, out of fold and ready for the engine."""

import numpy as np
import pytest
from sklearn import datasets

from benchmarks.bundled import regressors
from qprune.demo.training import classifiers, out_of_fold

DATA = {
    "binary": (tuple("01"), classifiers, datasets.load_breast_cancer),
    "multiclass": (tuple("0123456789"), classifiers, datasets.load_digits),
    "regression": ((), regressors, datasets.load_diabetes),
}


def train_library(task="binary", **split):
    classes, models, load = DATA[task]
    return out_of_fold(task, classes, models(), *load(return_X_y=True), **split)


@pytest.mark.parametrize(
    ("task", "shape"),
    [("binary", (18, 569)), ("multiclass", (18, 1797, 10)), ("regression", (16, 442))],
)
def test_a_library_holds_distinct_models_that_learned_without_seeing_their_rows(task, shape):
    library = train_library(task, folds=2)
    predictions, labels = library.predictions, library.labels

    assert predictions.shape == shape
    assert predictions.flags.c_contiguous
    assert len({model.tobytes() for model in predictions}) == len(library.models)
    assert all(library.costs[model] > 0 for model in library.models)
    if task == "regression":
        errors = ((predictions - labels) ** 2).mean(1) / labels.var()
    else:
        decided = predictions > 0.5 if task == "binary" else predictions.argmax(2)
        errors = (decided != labels).mean(1) / (1 - np.bincount(labels).max() / len(labels))
    # Each model beats a constant. The distance-weighted neighbours would make no error on rows
    # that they had been trained on.
    assert errors.max() < 1
    assert errors.min() > 0


def test_the_same_seed_gives_the_same_predictions():
    first, second = (train_library(folds=2, seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.predictions, second.predictions)
