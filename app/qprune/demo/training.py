"""Train a library of real models on data that ships with scikit-learn."""

import time
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits

from qprune.demo.models import classifiers
from qprune.engine.arrays import Array, Floats
from qprune.engine.library import Library
from qprune.engine.tasks import TASKS, TaskName


def train_digits(seed: int = 0) -> tuple[Library, dict[str, Floats], Array]:
    """A library from three quarters of the digits, and the predictions and labels of the rest.

    As for a deployment, the models that predict the rest are refitted on the library's rows.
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
    return library, predictions, test_labels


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
    splitter = (StratifiedKFold if classes else KFold)(folds, shuffle=True, random_state=seed)
    predictions, costs = [], {}
    # On so few rows threads only slow the models down, and would blur their costs.
    with threadpool_limits(1):
        for name, model in models.items():
            seeds = [key for key in model.get_params() if key.endswith("random_state")]
            model.set_params(**dict.fromkeys(seeds, seed))
            values, costs[name] = _cross_predict(model, features, labels, splitter)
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


def _cross_predict(model: Any, features: Floats, labels: Array, folds: Any) -> tuple[Floats, float]:
    """Each row's prediction by a model that never saw it, and the microseconds a row took."""
    rows, values, seconds = [], [], []
    for train, test in folds.split(features, labels):
        fitted = clone(model).fit(features[train], labels[train])
        predict = getattr(fitted, "predict_proba", fitted.predict)
        start = time.perf_counter()
        values.append(predict(features[test]))
        seconds.append((time.perf_counter() - start) / len(test))
        rows += test.tolist()
    # The quickest fold is the one that the machine's other work disturbed least.
    return np.concatenate(values)[np.argsort(rows)], round(min(seconds) * 1e6, 2)
