"""The scikit-learn estimators."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import f1_score, log_loss, root_mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier
from sklearn.utils import estimator_checks

import qprune
from qprune.estimators import EnsembleSelectionClassifier, EnsembleSelectionRegressor
from tests.cascades import MODELS, make_cascade
from tests.releases.fixtures import RELEASES


class CountsRows(LogisticRegression):
    rows = 0

    def predict_proba(self, X):
        self.rows += X.shape[0]
        return super().predict_proba(X)


class LabelsOnly(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = GaussianNB().fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(X)


def classes(count=2, **more):
    settings = {"n_features": 6, "n_informative": 4, "n_clusters_per_class": 1, "random_state": 0}
    return make_classification(150, n_classes=count, **settings | more)


def quantities():
    return make_regression(90, n_features=4, noise=20, random_state=0)


def classifiers():
    return [("linear", LogisticRegression()), ("bayes", GaussianNB()), ("prior", DummyClassifier())]


def averaged(kind, model, **arguments):
    """An ensemble whose predictions are those of its one model."""
    return kind([("only", model)], method="all_models", params={"combiner": "mean"}, **arguments)


def trees(kind):
    return [(f"tree{seed}", kind(max_depth=3, random_state=seed)) for seed in range(2)]


CHECKED = [
    EnsembleSelectionClassifier(trees(DecisionTreeClassifier), cv=3),
    EnsembleSelectionRegressor(trees(DecisionTreeRegressor), cv=3),
]


# The array API's check skips itself unless SciPy was imported in that mode.
CHECKS = [
    pytest.param(estimator, check, id=f"{type(estimator).__name__}-{check.func.__name__}")
    for checked in CHECKED
    for estimator, check in estimator_checks.estimator_checks_generator(checked)
    if "array_api" not in check.func.__name__
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_passes_scikit_learns_checks(estimator, check):
    check(estimator)


# scikit-learn leaves its checks of weights out where they come in `**fit_params`, as in stacking.
# One of them does not hold: to the selection, a weight of 2 is not a row seen twice.
@pytest.mark.parametrize("estimator", CHECKED, ids=["classifier", "regressor"])
@pytest.mark.parametrize("check", ["pandas_series", "list", "shape", "not_overwritten"])
def test_passes_scikit_learns_checks_of_how_weights_are_given(estimator, check):
    getattr(estimator_checks, f"check_sample_weights_{check}")(type(estimator).__name__, estimator)


@pytest.mark.parametrize("count", [2, 3])
def test_chooses_as_select_does_on_out_of_fold_predictions(count):
    X, y = classes(count)
    held = {n: cross_val_predict(m, X, y, method="predict_proba") for n, m in classifiers()}
    expected = qprune.select(held, y, seed=3)
    fitted = EnsembleSelectionClassifier(classifiers(), random_state=3).fit(X, y)
    assert fitted.recipe_.members == expected.best.ensemble.members
    new = {name: model.fit(X, y).predict_proba(X) for name, model in classifiers()}
    np.testing.assert_allclose(fitted.predict_proba(X), expected.predict_proba(new))


def test_refits_and_keeps_only_the_members(monkeypatch):
    X, y = quantities()
    fits = Counter()
    for kind in (Ridge, DummyRegressor):

        def fit(self, X, y, original=kind.fit):
            fits[type(self), len(y)] += 1
            return original(self, X, y)

        monkeypatch.setattr(kind, "fit", fit)
    models = [("mean", DummyRegressor()), ("ridge", Ridge()), ("gone", Ridge())]
    ensemble = EnsembleSelectionRegressor(models, cv=3).set_params(gone="drop", ridge__alpha=2)
    ensemble.fit(X, y)
    assert fits == {(Ridge, 60): 3, (DummyRegressor, 60): 3, (Ridge, 90): 1}
    assert list(ensemble.named_estimators_) == ["ridge"]
    assert ensemble.estimators_ == [ensemble.named_estimators_.ridge]
    assert ensemble.named_estimators_.ridge.alpha == 2
    assert list(ensemble.costs_) == ["mean", "ridge"]


def test_the_seed_settles_unseeded_models_and_splitters_whatever_n_jobs():
    X, y = classes()
    models = [(f"tree{i}", ExtraTreeClassifier(max_depth=4)) for i in range(5)]
    ensemble = EnsembleSelectionClassifier(models, cv=KFold(3, shuffle=True))
    first = clone(ensemble).fit(X, y).predict_proba(X)
    with parallel_config("threading"):
        ensemble.set_params(n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(ensemble.predict_proba(X), first)
    other = ensemble.set_params(random_state=1, n_jobs=None).fit(X, y)
    assert not np.allclose(other.predict_proba(X), first)
    assert ensemble.cv.random_state is None
    assert models[0][1].random_state is None


def test_costs_are_reported_but_reach_the_search_only_with_a_limit():
    X, y = classes()
    free = EnsembleSelectionClassifier(classifiers()).fit(X, y)
    assert free.selection_.options.costs == {}
    assert min(free.costs_.values()) > 0
    assert free.recipe_.cost == pytest.approx(sum(free.costs_[m] for m in free.named_estimators_))
    assert free.selection_.baselines.all_models.cost == pytest.approx(sum(free.costs_.values()))
    limited = EnsembleSelectionClassifier(classifiers(), max_cost=1e9).fit(X, y)
    assert limited.selection_.options.costs == limited.costs_
    with pytest.raises(qprune.InputError, match=r"`max_cost` is 0\.0, but the cheapest"):
        limited.set_params(max_cost=0).fit(X, y)


def test_predict_honours_a_tuned_threshold():
    X, y = classes(weights=[0.85], class_sep=0.4, flip_y=0.1)
    fitted = averaged(EnsembleSelectionClassifier, LogisticRegression(), metric="f1").fit(X, y)
    positive = fitted.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(fitted.predict(X), positive > fitted.recipe_.threshold)
    assert f1_score(y, fitted.predict(X)) > f1_score(y, positive > 0.5)


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [1, 2],
        [2, 1, 10],
        [-1.0, 0.0],
        ["Yes", "no"],
        ["1", "1.0", "01"],
        ["NA", "a", "A"],
        ["", " a", "a"],
    ],
    ids=str,
)
@pytest.mark.parametrize("model", [GaussianNB(), LabelsOnly()], ids=["soft", "hard"])
def test_labels_come_back_as_given(labels, model):
    X, codes = classes(len(labels))
    y = np.array(labels)[codes]
    fitted = averaged(EnsembleSelectionClassifier, model, metric="accuracy").fit(X, y)
    np.testing.assert_array_equal(fitted.predict(X), clone(model).fit(X, y).predict(X), strict=True)
    held = cross_val_predict(model, X, y)
    assert fitted.selection_.best.score == pytest.approx(np.mean(held == y))


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), RidgeClassifier(), LabelsOnly(), SVC(decision_function_shape="ovo")],
    ids=["probabilities", "margins", "labels", "pairs"],
)
def test_any_output_serves_though_a_fold_lacks_a_class(model, count):
    X, y = classes(count)
    y[0] = -1
    cv = KFold(3)
    fitted = averaged(EnsembleSelectionClassifier, model, metric="accuracy", cv=cv).fit(X, y)
    held = cross_val_predict(model, X, y, cv=cv)
    assert fitted.selection_.best.score == pytest.approx(np.mean(held == y))
    np.testing.assert_array_equal(fitted.predict(X), clone(model).fit(X, y).predict(X))


def test_names_that_mean_something_in_a_file_are_only_names():
    X, y = classes()
    names = ["Ensemble", "weight", "label", "id", "items"]
    models = [(name, GaussianNB()) for name in names]
    fitted = EnsembleSelectionClassifier(models, method="all_models").fit(X, y)
    assert list(fitted.named_estimators_) == names
    np.testing.assert_array_equal(fitted.predict(X), GaussianNB().fit(X, y).predict(X))


def test_a_few_whole_targets_stay_quantities():
    X, y = classes(3)
    fitted = EnsembleSelectionRegressor([("tree", DecisionTreeRegressor())]).fit(X, y)
    assert fitted.recipe_.task == "regression"


def test_weights_reach_the_models_and_the_selection():
    X, y = quantities()
    weights = np.random.default_rng(0).exponential(size=len(y))
    fitted = averaged(EnsembleSelectionRegressor, Ridge()).fit(X, y, sample_weight=weights)
    held = cross_val_predict(Ridge(), X, y, params={"sample_weight": weights})
    score = root_mean_squared_error(y, held, sample_weight=weights)
    assert fitted.selection_.best.score == pytest.approx(score)
    np.testing.assert_allclose(fitted.predict(X), Ridge().fit(X, y, weights).predict(X))


def test_metadata_routing_takes_weights_into_a_pipeline():
    X, y = quantities()
    weights = np.random.default_rng(0).exponential(size=len(y))
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            Ridge().set_fit_request(sample_weight=True),
        )
        fitted = averaged(EnsembleSelectionRegressor, model).fit(X, y, sample_weight=weights)
        expected = model.fit(X, y, sample_weight=weights).predict(X)
    np.testing.assert_allclose(fitted.predict(X), expected)


def test_metadata_routing_takes_groups_to_the_models_that_request_them():
    X, y = quantities()
    groups = np.arange(len(y)) % 10
    search = GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=LeaveOneGroupOut())
    with config_context(enable_metadata_routing=True):
        fitted = averaged(EnsembleSelectionRegressor, search).fit(X, y, groups=groups)
        averaged(EnsembleSelectionRegressor, Ridge()).fit(X, y, groups=groups)
    assert fitted.estimators_[0].n_splits_ == 10


@pytest.mark.parametrize("cv", [3, GroupKFold(3)], ids=["number", "splitter"])
def test_a_group_stays_in_one_fold(cv):
    X, y = (np.concatenate([values, values]) for values in quantities())
    groups = [f"patient {row % 90}" for row in range(180)]
    model = KNeighborsRegressor(1)
    fitted = averaged(EnsembleSelectionRegressor, model, cv=cv).fit(X, y, groups=groups)
    held = cross_val_predict(model, X, y, groups=groups, cv=GroupKFold(3))
    assert fitted.selection_.best.score == pytest.approx(root_mean_squared_error(y, held))


def test_weights_and_groups_give_the_estimate_that_select_gives():
    X, y = quantities()
    weights, groups = 1.0 + np.arange(90) % 4, [f"site {row % 15}" for row in range(90)]
    models = [("ridge", Ridge(20)), ("tree", DecisionTreeRegressor(random_state=0))]
    fit = {"groups": groups, "cv": GroupKFold(3), "params": {"sample_weight": weights}}
    held = {name: cross_val_predict(model, X, y, **fit) for name, model in models}
    expected = qprune.select(
        held | {"w": weights, "g": groups}, y, weight_column="w", group_column="g"
    )
    fitted = EnsembleSelectionRegressor(models, cv=3)
    fitted.fit(X, y, sample_weight=weights, groups=groups)
    assert fitted.selection_.estimate == expected.estimate
    assert qprune.select(held | {"w": weights}, y, weight_column="w").estimate != expected.estimate


def test_a_precomputed_kernel_is_split_on_both_axes():
    X, y = classes()
    kernel, model = X @ X.T, SVC(kernel="precomputed")
    fitted = averaged(EnsembleSelectionClassifier, model, metric="accuracy").fit(kernel, y)
    held = cross_val_predict(model, kernel, y)
    assert fitted.selection_.best.score == pytest.approx(np.mean(held == y))


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.zeros(90), "is zero"), (-np.ones(90), "Negative values"), ([1, 2], "there are 90 rows")],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        averaged(EnsembleSelectionRegressor, Ridge()).fit(*quantities(), sample_weight=weights)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), RepeatedKFold(n_repeats=2, random_state=0)])
def test_splits_may_hold_a_row_out_never_or_twice(cv):
    X, y = quantities()
    folds = [pd.Series(Ridge().fit(X[a], y[a]).predict(X[b]), b) for a, b in cv.split(X)]
    held = pd.concat(folds).groupby(level=0).mean()
    fitted = averaged(EnsembleSelectionRegressor, Ridge(), cv=cv).fit(X, y)
    score = root_mean_squared_error(y[held.index], held)
    assert fitted.selection_.best.score == pytest.approx(score)


@pytest.mark.parametrize("frozen", [False, True])
def test_fitted_models_are_used_as_they_are(frozen):
    X, codes = classes(3)
    y = np.array(["c", "a", "b"])[codes]
    model = GaussianNB().fit(X[:75], y[:75])
    rows = 75 + np.flatnonzero(y[75:] != "a")
    given, cv = (FrozenEstimator(model), 3) if frozen else (model, "prefit")
    fitted = averaged(EnsembleSelectionClassifier, given, cv=cv).fit(X[rows], y[rows])
    np.testing.assert_allclose(fitted.predict_proba(X), model.predict_proba(X))
    score = log_loss(y[rows], model.predict_proba(X[rows]), labels=model.classes_)
    assert fitted.selection_.best.score == pytest.approx(score)


def test_frames_sparse_matrices_and_text_reach_the_models_as_they_are():
    words = np.array(["red", "green", "blue"])[np.arange(60) % 3]
    y = words == "red"
    frame = pd.DataFrame({"colour": words, "gap": np.nan}, index=np.arange(60)[::-1])
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]))
    for X, steps in [
        (sparse.coo_array(encoder.fit_transform(frame)), []),
        (list(words), [CountVectorizer()]),
        (frame, [encoder]),
    ]:
        fitted = EnsembleSelectionClassifier([("m", make_pipeline(*steps, MultinomialNB()))])
        fitted = pickle.loads(pickle.dumps(fitted.fit(X, y)))
        np.testing.assert_array_equal(fitted.predict(X), y)
    assert list(fitted.feature_names_in_) == ["colour", "gap"]


def test_a_grid_search_tunes_the_models_and_the_limits():
    X, y = quantities()
    ensemble = EnsembleSelectionRegressor([("ridge", Ridge())], method="forward_selection", cv=2)
    grid = {"ridge__alpha": [1e6, 1], "max_members": np.array([1])}
    assert GridSearchCV(ensemble, grid, cv=2).fit(X, y).best_params_["ridge__alpha"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "atuo"}, "Did you mean 'auto'"),
        ({"metric": "rsme"}, "Did you mean 'rmse'"),
        ({"params": {"speed": 1}}, "no parameter 'speed'"),
        ({"max_members": 0}, "`max_members` is 0"),
        ({"cv": "fitted"}, "'cv' parameter"),
        ({"cv": []}, "`cv` gave no split"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "also trains on"),
        ({"cv": "prefit"}, "'broken' is unfitted"),
        ({"broken": "drop"}, 'must not be "drop"'),
        ({"broken": GaussianNB()}, "should be a regressor"),
        ({}, "This came from 'broken'"),
    ],
)
def test_a_mistake_is_named_before_any_model_is_fitted(arguments, message):
    ensemble = EnsembleSelectionRegressor([("broken", Ridge(alpha=-1))]).set_params(**arguments)
    with pytest.raises(ValueError, match=message):
        ensemble.fit(*quantities())
    with pytest.raises(NotFittedError):
        ensemble.predict(quantities()[0])


def test_a_refit_that_fails_leaves_no_old_ensemble_under_the_new_labels():
    X, y = classes()
    ensemble = averaged(EnsembleSelectionClassifier, LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match="'C' parameter"):
        ensemble.set_params(only__C=-1).fit(X, np.array(["b", "a"])[y])
    with pytest.raises(NotFittedError):
        ensemble.predict(X)


def test_an_operating_point_moves_the_decisions_and_not_the_probabilities():
    X, y = classes(flip_y=0.2)
    plain = EnsembleSelectionClassifier(classifiers()).fit(X, y)
    rare = clone(plain).set_params(operating_point={"alert_rate": 0.2}).fit(X, y)
    assert np.array_equal(rare.predict_proba(X), plain.predict_proba(X))
    assert rare.predict(X).mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(
    "labels", [[False, True], [3, 10, 20], [1.0, 2.0, 3.0], ["a", "b", "c"], ["", "0", "1"]]
)
def test_error_costs_are_keyed_by_labels_of_any_type(labels):
    X, y = classes(len(labels), flip_y=0.2)
    matrix = 1 - np.eye(len(labels), dtype=int)
    matrix[1] *= 9
    costs = {t: dict(zip(labels, row, strict=True)) for t, row in zip(labels, matrix, strict=True)}
    model = EnsembleSelectionClassifier(classifiers(), operating_point={"error_costs": costs})
    probabilities = model.fit(X, np.array(labels)[y]).predict_proba(X)
    cheapest = (probabilities @ matrix).argmin(1)
    assert (cheapest != probabilities.argmax(1)).any()
    assert model.predict(X).tolist() == [labels[position] for position in cheapest]


@pytest.mark.parametrize(
    ("point", "named"),
    [
        ({"min_recall": 0.9}, "needs two classes"),
        ({"min_recall": 90}, "min_recall"),
        ({"error_costs": {7: {0: 2}}}, "'7'"),
        ({"error_costs": {1: {0: 2}, "1": {0: 3}}}, "twice"),
        ({"error_costs": {1: {1: 5}}}, "less than being right"),
    ],
)
def test_a_bad_operating_point_is_refused_before_any_model_is_fitted(point, named):
    unfittable = [("broken", LogisticRegression(C=-1))]
    with pytest.raises(qprune.InputError, match=named):
        EnsembleSelectionClassifier(unfittable, operating_point=point).fit(*classes(3))


def test_fit_raises_the_results_warnings():
    with pytest.warns(UserWarning, match="no better than a constant"):
        averaged(EnsembleSelectionRegressor, DummyRegressor()).fit(*quantities())


def test_the_best_single_models_recipe_has_its_measured_cost():
    model = EnsembleSelectionClassifier(classifiers()).fit(*classes())
    recipe = model.selection_.recipe("best_single")
    assert recipe.cost == model.costs_[recipe.members[0].model]


def test_a_released_classifier_has_no_operating_point():
    loaded = pickle.loads((RELEASES[0] / "classifier.pickle").read_bytes())
    assert clone(loaded).get_params()["operating_point"] is None
    assert "operating_point" not in repr(loaded)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sparse.csr_matrix])
def test_a_cascade_runs_each_member_only_on_the_rows_that_need_it(container):
    X, y = make_classification(300, random_state=0)
    models = [(name, CountsRows(C=0.1 * 3**i)) for i, name in enumerate(MODELS)]
    ensemble = EnsembleSelectionClassifier(models, method="cascade").fit(container(X), y)
    recipe = ensemble.recipe_
    assert recipe.cost <= sum(ensemble.costs_[member.model] for member in recipe.members) + 1e-9

    # The search goes by timings, so a table that is known takes the place of its answer.
    ensemble.recipe_ = recipe = make_cascade("binary")
    ensemble.named_estimators_ = fitted = {name: model.fit(X, y) for name, model in models}
    p = ensemble.predict_proba(container(X))
    counts = [model.rows for model in fitted.values()]
    columns = {name: model.predict_proba(X)[:, 1] for name, model in fitted.items()}
    assert p == pytest.approx(recipe.predict_proba(columns))
    assert counts == recipe.members_run(columns).sum(0).tolist()
    assert 0 < counts[2] < len(X)


class AbstainingRidge(Ridge):
    def predict(self, X):
        return np.where(X[:, 0] > 1, np.nan, super().predict(X))


class AbstainingLogistic(LogisticRegression):
    def predict_proba(self, X):
        return np.where(X[:, :1] > 1, np.nan, super().predict_proba(X))


@pytest.mark.parametrize(
    ("kind", "make", "abstaining", "other"),
    [
        (EnsembleSelectionRegressor, make_regression, AbstainingRidge(), KNeighborsRegressor()),
        (EnsembleSelectionClassifier, make_classification, AbstainingLogistic(), GaussianNB()),
    ],
)
def test_a_model_with_gaps_can_be_chosen(kind, make, abstaining, other):
    X, y = make(400, 10, n_informative=6, random_state=0)
    estimator = kind([("abstaining", abstaining), ("other", other)])
    with pytest.raises(qprune.InputError, match="keep"):
        estimator.fit(X, y)
    with pytest.raises(qprune.InputError, match="'keep' or 'refuse'"):
        estimator.set_params(missing="drop_rows").fit(X, y)
    estimator.set_params(missing="keep").fit(X, y)
    assert set(estimator.named_estimators_) == {"abstaining", "other"}
    gaps = X[:, 0] > 1
    assert estimator.score(X[gaps], y[gaps]) > 0.5


class PatchyRidge(Ridge):
    """Each `alpha` has gaps and errors of its own."""

    def predict(self, X):
        own = X[:, int(self.alpha)]
        return np.where(own > 0.5, np.nan, super().predict(X) + 30 * np.sin(1e3 * own))


def test_the_worst_cost_of_stand_ins_is_in_measured_time():
    X, y = make_regression(600, 10, noise=30, random_state=0)
    models = [(f"m{k}", PatchyRidge(alpha=k + 0.1)) for k in range(6)]
    fitted = EnsembleSelectionRegressor(models, missing="keep", max_members=2).fit(X, y)
    recipe = fitted.recipe_
    assert len(recipe.members) == 2
    assert recipe.stand_ins
    costs = sorted(fitted.costs_[own.model] for own in recipe.lineup)
    assert recipe.worst_cost == pytest.approx(costs[-1] + costs[-2])
