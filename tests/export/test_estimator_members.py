"""An estimator's recipe and members, given to `to_sklearn`, predict as the estimator does."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from qprune.estimators import EnsembleSelectionClassifier

pytestmark = pytest.mark.filterwarnings("ignore:qprune")

TWELVE = [str(number) for number in range(12)]


def rows_of(labels):
    positions = np.arange(240) % len(labels)
    noise = np.random.default_rng(0).normal(size=(240, len(labels)))
    return 4 * np.eye(len(labels))[positions] + noise, np.array(labels)[positions]


def fit(X, y, models=None, **arguments):
    models = models or {"linear": make_pipeline(LogisticRegression()), "bayes": GaussianNB()}
    arguments = {"method": "all_models", "cv": 2} | arguments
    return EnsembleSelectionClassifier(list(models.items()), **arguments).fit(X, y)


def checked_predictor(estimator, X):
    predictor = estimator.recipe_.to_sklearn(dict(estimator.named_estimators_))
    predictor = pickle.loads(pickle.dumps(predictor))
    np.testing.assert_array_equal(predictor.classes_, estimator.classes_, strict=True)
    np.testing.assert_array_equal(predictor.predict(X), estimator.predict(X), strict=True)
    assert predictor.predict_proba(X) == pytest.approx(estimator.predict_proba(X), abs=1e-6)
    return predictor


@pytest.mark.parametrize(
    "labels",
    [TWELVE, [1, 2, 3], [-1, 0], [2.0, 10.0], [True, False], ["b", "A", "a"], ["", " x", "x"]],
)
def test_the_labels_are_the_estimators(labels):
    X, y = rows_of(labels)
    assert checked_predictor(fit(X, y), X).score(X, y) > 0.9


def test_a_threshold_holds_when_the_usual_positive_class_sorts_first():
    X, y = rows_of(["Yes", "no"])
    checked_predictor(fit(X, y, operating_point={"alert_rate": 0.2}), X)


def test_a_cascade_keeps_the_classes():
    X, y = rows_of(TWELVE)
    estimator = fit(X, y, method="cascade")
    assert estimator.recipe_.stages is not None
    assert checked_predictor(estimator, X).score(X, y) > 0.9


@pytest.mark.parametrize("labels", [["no", "yes"], TWELVE])
def test_members_without_probabilities_are_read_as_in_the_search(labels):
    X, y = rows_of(labels)
    models = {"ridge": RidgeClassifier(), "pairs": SVC(decision_function_shape="ovo")}
    checked_predictor(fit(X, y, models), X)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_member_given_fitted_may_lack_classes_and_is_left_as_it_was(frozen):
    X, y = rows_of(TWELVE)
    some = RidgeClassifier().fit(X[y != "10"], y[y != "10"])
    before = set(vars(some))
    if frozen:
        estimator = fit(X, y, {"some": FrozenEstimator(some), "all": GaussianNB()})
    else:
        estimator = fit(X, y, {"some": some, "all": GaussianNB().fit(X, y)}, cv="prefit")
    assert checked_predictor(estimator, X).score(X, y) > 0.9
    assert set(vars(some)) == before


def test_members_fitted_again_on_the_labels_are_matched_by_those():
    X, y = rows_of(TWELVE)
    estimator = fit(X, y)
    models = {name: m.fit(X, y) for name, m in estimator.named_estimators_.items()}
    assert estimator.recipe_.to_sklearn(models).score(X, y) > 0.9


@pytest.mark.parametrize("release", ["86e5232", "e52087f"])
def test_a_stored_estimator_converts_too(release):
    path = Path(__file__).parents[1] / "releases" / release / "classifier.pickle"
    estimator = pickle.loads(path.read_bytes())
    X = np.random.default_rng(0).normal(size=(50, estimator.n_features_in_))
    checked_predictor(estimator, X)


class Forgetful(GaussianNB):
    def __getstate__(self):
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}


def test_a_member_that_pickles_only_its_own_attributes_keeps_the_classes():
    X, y = rows_of(TWELVE)
    estimator = pickle.loads(pickle.dumps(fit(X, y, {"forgetful": Forgetful()})))
    assert checked_predictor(estimator, X).score(X, y) > 0.9
