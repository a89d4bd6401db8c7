"""A recipe with its fitted members, as one scikit-learn predictor."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier

from qprune import EnsembleSelectionRegressor
from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError
from tests.cascades import MODELS, make_cascade
from tests.export.test_exports import make_recipe

X = np.random.default_rng(0).normal(size=(90, 3))


@pytest.mark.parametrize("classes", [["10", "2"], ["10", "2", "7"]])
def test_a_classifier_answers_in_its_members_labels_and_order(classes):
    y = np.array([int(name) for name in classes])[X[:, : len(classes)].argmax(1)]
    models = {"a": LogisticRegression().fit(X, y), "b": RidgeClassifier().fit(X, y.astype(str))}
    task, more = ("binary", {"threshold": 0.2}) if len(classes) == 2 else ("multiclass", {})
    recipe = make_recipe("log_linear", task, "ab", classes=classes, **more)
    predictor = pickle.loads(pickle.dumps(recipe.to_sklearn(models | {"unused": lambda: 0})))

    rows, order = {"a": models["a"].predict_proba(X), "b": models["b"].predict(X)}, np.unique(y)
    assert predictor.classes_.tolist() == order.tolist()
    assert predictor.predict(X).tolist() == recipe.predict(rows, order).astype(int).tolist()
    expected = recipe.predict_proba(rows, order)[:, [classes.index(str(c)) for c in order]]
    assert predictor.predict_proba(X) == pytest.approx(expected, abs=1e-12)


def test_the_predictor_has_its_members_features():
    recipe, frame = make_recipe("mean", "regression", "ab"), pd.DataFrame(X, columns=[*"uvw"])
    named = recipe.to_sklearn({m: Ridge().fit(frame, X[:, 0]) for m in "ab"})
    assert (named.n_features_in_, named.feature_names_in_.tolist()) == (3, [*"uvw"])
    bare = recipe.to_sklearn({m: Ridge().fit(X, X[:, 0]) for m in "ab"})
    assert (bare.n_features_in_, hasattr(bare, "feature_names_in_")) == (3, False)


def test_classes_are_matched_once_and_not_for_each_call(monkeypatch):
    y = np.array([10, 2, 7])[X.argmax(1)]
    model = LogisticRegression().fit(X, y)
    recipe = make_recipe("mean", "multiclass", "a", classes=["7", "10", "2"])
    predictor, rows = recipe.to_sklearn({"a": model}), {"a": model.predict_proba(X)}
    first = predictor.predict(X), recipe.predict(rows, model.classes_)
    monkeypatch.delattr(Classes, "find")
    assert predictor.predict(X).tolist() == first[0].tolist() == model.predict(X).tolist()
    assert recipe.predict(rows, model.classes_).tolist() == first[1].tolist()


class Counting(LogisticRegression):
    rows = 0

    def predict_proba(self, X):
        self.rows += X.shape[0]
        return super().predict_proba(X)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sparse.csr_array])
def test_a_cascade_runs_each_model_on_the_rows_that_need_it(container):
    y = np.array(["x", "y", "z"])[X.argmax(1)]
    models = {m: Counting(C=0.3 * 2**i).fit(X, y) for i, m in enumerate(MODELS)}
    recipe = make_cascade("multiclass")
    p = recipe.to_sklearn(models).predict_proba(container(X))
    counts = [model.rows for model in models.values()]
    columns = {name: model.predict_proba(X) for name, model in models.items()}
    assert p == pytest.approx(recipe.predict_proba(columns))
    assert counts == recipe.members_run(columns).sum(0).tolist()
    assert 0 < counts[2] < len(X)


def test_a_stacked_member_is_a_function_of_its_inputs():
    y = np.array(["x", "y", "z"])[X.argmax(1)]
    models = {m: Counting(C=0.3 * 2**i).fit(X, y) for i, m in enumerate([*MODELS[:2], "base"])}
    recipe = make_cascade("multiclass", requires=["base"])
    stacked = {"forest": lambda X, inputs: inputs["base"][:, ::-1]}
    p = recipe.to_sklearn(models | stacked, {"forest": ["base"]}).predict_proba(X)
    assert 0 < models["base"].rows < len(X)
    columns = {name: model.predict_proba(X) for name, model in models.items()}
    assert p == pytest.approx(recipe.predict_proba(columns | {"forest": columns["base"][:, ::-1]}))


def test_a_regressor_agrees_with_the_recipe():
    models = {"a": Ridge(1).fit(X, X[:, 0]), "b": Ridge(99).fit(X, X[:, 0])}
    recipe = make_recipe("log_linear", "regression", "ab")
    expected = recipe.predict({name: model.predict(X) for name, model in models.items()})
    assert recipe.to_sklearn(models).predict(X) == pytest.approx(expected)


def test_a_missing_stacked_or_mismatched_member_is_refused():
    recipe, model = make_recipe("mean", "binary", "a"), LogisticRegression().fit(X, X[:, 0] > 0)
    with pytest.raises(InputError, match="needs the fitted models 'a'"):
        recipe.to_sklearn({"b": model})
    with pytest.raises(InputError, match="but the classes are 'no', 'yes'"):
        recipe.to_sklearn({"a": model})
    for stacked in ({"requires": ("b",)}, {"source": {"stacked": ["a"]}}):
        with pytest.raises(InputError, match="stacked member"):
            replace(recipe, **stacked).to_sklearn({"a": model})


def test_the_recipe_is_parsed_once_and_stays_out_of_pickles():
    X = np.arange(4.0)[:, None]
    recipe = make_recipe("logistic", "regression", "a")
    predictor = recipe.to_sklearn({"a": Ridge().fit(X, X[:, 0])})
    stored, before = pickle.dumps(recipe), predictor.predict(X)
    assert predictor._loaded() is predictor._loaded()
    assert b"qprune.engine" not in pickle.dumps(predictor)
    recipe.predict({"a": [1.0]})
    assert pickle.dumps(recipe) == stored
    predictor.set_params(recipe=predictor.recipe | {"intercepts": [recipe.intercepts[0] + 1]})
    assert predictor.predict(X) == pytest.approx(before + 1)


def test_a_predictor_and_an_estimator_answer_while_a_member_is_down():
    X = np.random.default_rng(0).normal(size=(60, 2))
    models = [("ridge", Ridge()), ("strong", Ridge(30))]
    whole = EnsembleSelectionRegressor(models, method="all_models", params={"combiner": "mean"})
    fitted = whole.fit(X, X[:, 0] + X[:, 1] ** 2).named_estimators_
    predictor = whole.recipe_.to_sklearn(fitted, missing="keep")
    fitted["strong"].coef_ = np.zeros(5)
    with pytest.raises(ValueError, match="mismatch"):
        whole.predict(X)
    for own in (predictor, whole.set_params(missing="keep")):
        assert own.predict(X) == pytest.approx(fitted["ridge"].predict(X))
