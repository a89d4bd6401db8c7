"""Train a library of real models on data that ships with scikit-learn."""

import timeit
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets, ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, train_test_split
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from qprune.engine.arrays import Array, Floats
from qprune.engine.library import Library
from qprune.engine.tasks import TASKS, TaskName


def classifiers() -> dict[str, Any]:
    """Eighteen untrained classifiers that differ in kind, strength and cost."""
    return {
        "logistic": _scaled(linear_model.LogisticRegression(max_iter=500)),
        "logistic_shrunk": _scaled(linear_model.LogisticRegression(C=0.01)),
        "logistic_pca": _scaled(PCA(5), linear_model.LogisticRegression(max_iter=500)),
        "lda": _scaled(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)),
        "qda": _scaled(PCA(10), QuadraticDiscriminantAnalysis(reg_param=0.1)),
        "gaussian_nb": _scaled(GaussianNB(var_smoothing=0.01)),
        "bernoulli_nb": _scaled(BernoulliNB()),
        "knn_3": _scaled(neighbors.KNeighborsClassifier(3)),
        "knn_25": _scaled(neighbors.KNeighborsClassifier(25, weights="distance")),
        "svm_linear": _scaled(_calibrated(svm.SVC(kernel="linear", C=0.1))),
        "svm_rbf": _scaled(_calibrated(svm.SVC(C=3))),
        "tree_shallow": tree.DecisionTreeClassifier(max_depth=3),
        "tree_deep": tree.DecisionTreeClassifier(min_samples_leaf=3),
        "random_forest": ensemble.RandomForestClassifier(30),
        "extra_trees": ensemble.ExtraTreesClassifier(30),
        "adaboost": ensemble.AdaBoostClassifier(
            tree.DecisionTreeClassifier(max_depth=2, max_features="sqrt"), n_estimators=30
        ),
        "boosting": ensemble.GradientBoostingClassifier(
            n_estimators=25, learning_rate=0.25, max_features="sqrt"
        ),
        "mlp": _scaled(
            neural_network.MLPClassifier((32,), learning_rate_init=0.02, alpha=0.1, tol=1e-3)
        ),
    }


def _scaled(*steps: Any) -> Any:
    return make_pipeline(StandardScaler(), *steps)


def _calibrated(model: Any) -> Any:
    return CalibratedClassifierCV(model, cv=3, ensemble=False)


def train_digits(seed: int = 0) -> tuple[Library, dict[str, Floats], Array]:
    """A library from three quarters of the digits, and the rest's predictions and labels."""
    features, labels = datasets.load_digits(return_X_y=True)
    features, test_features, labels, test_labels = train_test_split(
        features, labels, test_size=0.25, stratify=labels, random_state=seed
    )
    models = classifiers()
    library = out_of_fold("multiclass", tuple("0123456789"), models, features, labels, 3, seed)
    with threadpool_limits(1):
        predictions = {name: model.predict_proba(test_features) for name, model in models.items()}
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
    """Seed the models, predict out of fold, and leave them fitted on all rows, as if deployed."""
    splitter = (StratifiedKFold if classes else KFold)(folds, shuffle=True, random_state=seed)
    method, sample = "predict_proba" if classes else "predict", features[::folds]
    predictions, costs = [], {}
    # On so few rows threads only slow the models down, and would blur their costs.
    with threadpool_limits(1):
        for name, model in models.items():
            seeds = [key for key in model.get_params() if key.endswith("random_state")]
            model.set_params(**dict.fromkeys(seeds, seed))
            values = cross_val_predict(model, features, labels, cv=splitter, method=method)
            predictions.append(TASKS[task].from_probabilities(values))
            predict = partial(getattr(model.fit(features, labels), method), sample)
            # Microseconds a row, in the run that the machine's other work disturbed least.
            seconds = min(timeit.repeat(predict, number=1, repeat=3))
            costs[name] = round(seconds / len(sample) * 1e6, 2)
    return Library(
        task=task,
        models=tuple(models),
        classes=classes,
        predictions=np.stack(predictions),
        labels=labels,
        values="probabilities" if classes else None,
        costs=costs,
    )
