"""Train a library of real models on data that ships with scikit-learn."""

import time
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits

from qprune.demo.models import classifiers
from qprune.engine.arrays import Array, Floats
from qprune.engine.library import Library
from qprune.engine.tasks import TASKS, TaskName


class TestSet(NamedTuple):
    """Rows that are in no library: each model's probabilities for them, and their labels."""

    predictions: dict[str, Floats]
    labels: Array


def train_digits(seed: int = 0) -> tuple[Library, TestSet]:
    """A library from three quarters of the digits, and a test set from the rest.

    As for a deployment, the models that predict the test set are refitted on the library's rows.
    """
    features, labels = datasets.load_digits(return_X_y=True)
    features, test_features, labels, test_labels = train_test_split(
        features, labels, test_size=0.25, stratify=labels, random_state=seed
    )
    models = classifiers()
    library = out_of_fold("multiclass", tuple("0123456789"), models, features, labels, 3, seed)
    with threadpool_limits(1):
        predictions = {
            name: model.fit(features, labels).predict_proba(test_features)
            for name, model in models.items()
        }
    return library, TestSet(predictions, test_labels)


def out_of_fold(
    task: TaskName,
    classes: tuple[str, ...],
    models: dict[str, Any],
    features: Floats,
    labels: Array,
    folds: int = 5,
    seed: int = 0,
) -> Library:
    """Seed the models, and predict out of fold. Costs are measured microseconds a row."""
    splitter = StratifiedKFold if classes else KFold
    splits = list(splitter(folds, shuffle=True, random_state=seed).split(features, labels))
    predictions, costs = [], {}
    # On so few rows threads only slow the models down, and would blur their costs.
    with threadpool_limits(1):
        for name, model in models.items():
            seeds = [key for key in model.get_params() if key.endswith("random_state")]
            model.set_params(**dict.fromkeys(seeds, seed))
            values, costs[name] = _cross_predict(model, features, labels, classes, splits)
            predictions.append(TASKS[task].from_probabilities(values))
    return Library(
        task=task,
        models=tuple(models),
        classes=classes,
        predictions=np.stack(predictions),
        labels=labels,
        values="probabilities" if classes else None,
        costs=costs,
    )


def _cross_predict(
    model: Any,
    features: Floats,
    labels: Array,
    classes: tuple[str, ...],
    splits: list[tuple[Array, Array]],
) -> tuple[Floats, float]:
    """Each row's prediction by a model that never saw it, and the microseconds a row took."""
    values = np.empty((len(labels), len(classes)) if classes else len(labels))
    seconds = []
    for train, test in splits:
        fitted = clone(model).fit(features[train], labels[train])
        predict = fitted.predict_proba if classes else fitted.predict
        start = time.perf_counter()
        values[test] = predict(features[test])
        seconds.append((time.perf_counter() - start) / len(test))
    # The quickest fold is the one that the machine's other work disturbed least.
    return values, round(min(seconds) * 1e6, 2)
