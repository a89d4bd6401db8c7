"""A recipe with its fitted members, as a scikit-learn predictor from raw features."""

import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from qprune.engine.arrays import Array, Floats
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.file import to_json
from qprune.engine.recipe.inputs import Classes, member_columns
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing
from qprune.export.source import uploaded_scales
from qprune.export.standalone import from_logits


class _FittedEnsemble(BaseEstimator):  # type: ignore[misc]
    """The recipe is held as JSON values, so that skops has only this one class to trust."""

    def __init__(self, recipe: dict[str, Any], models: dict[str, Any]) -> None:
        self.recipe = recipe
        self.models = models

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Do nothing, as the members and the recipe are fitted already."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self


class FittedRegressor(RegressorMixin, _FittedEnsemble):  # type: ignore[misc]
    """What `Recipe.to_sklearn` gives for regression."""

    def predict(self, X: Any) -> Array:
        """A number for each row."""
        predictions = {name: model.predict(X) for name, model in self.models.items()}
        return Recipe.load(self.recipe).predict(predictions)


class FittedClassifier(ClassifierMixin, _FittedEnsemble):  # type: ignore[misc]
    """What `Recipe.to_sklearn` gives for classification."""

    @property
    def classes_(self) -> Array:
        """The first member's own labels, in its order."""
        return np.asarray(next(iter(self.models.values())).classes_)

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each row, by the recipe's threshold or error costs."""
        recipe = Recipe.load(self.recipe)
        labels = self.classes_[_columns(recipe, "The first member", self.classes_)]
        return np.asarray(labels[recipe.decisions(self._combine(recipe, X))])

    def predict_proba(self, X: Any) -> Floats:
        """[rows, classes] in the order of `classes_`."""
        recipe = Recipe.load(self.recipe)
        order = np.argsort(_columns(recipe, "The first member", self.classes_))
        return recipe.probabilities(self._combine(recipe, X))[:, order]

    def _combine(self, recipe: Recipe, X: Any) -> Floats:
        predictions = {}
        for name, scale in uploaded_scales(recipe).items():
            model = self.models[name]
            columns = _columns(recipe, repr(name), model.classes_)
            predictions[name] = _probabilities(model, _method(name, model, scale), X)[:, columns]
        classes = recipe.classes or ()
        return recipe.combine(member_columns(predictions, list(predictions), classes, classes))


def from_recipe(recipe: Recipe, fitted: Mapping[str, Any]) -> FittedClassifier | FittedRegressor:
    """Check the members now, so that a fault shows before the predictor is deployed."""
    recipe.check_usable()
    if TASKS[recipe.task].has_levels:
        raise InputError(
            "A quantile ensemble cannot become a scikit-learn predictor, as models have no common "
            "way to give their quantiles. Run them yourself, and pass each one's [rows, levels] "
            "to the recipe's `predict`."
        )
    scales = uploaded_scales(recipe)
    if not hasattr(fitted, "keys"):
        raise InputError(f"Give the fitted models as a mapping with the keys {listing(scales)}.")
    stacked = (recipe.source or {}).get("stacked")
    if recipe.requires or stacked:
        raise InputError(
            "The ensemble has a stacked member, which reads other models' predictions and not raw "
            "features. Run the models yourself and call `predict`, or `exclude` stacked models."
        )
    by_name = {str(key).strip(): fitted[key] for key in fitted}
    if missing := [name for name in scales if name not in by_name]:
        raise InputError(
            f"The ensemble needs the fitted models {listing(missing)}. Add them under that name, "
            "or load the recipe with `rename`."
        )
    models, fields = {name: by_name[name] for name in scales}, json.loads(to_json(recipe))
    for name, model in models.items():
        if not hasattr(model, "predict"):
            raise InputError(f"{name!r} has no `predict`. Give the fitted model itself.")
        if recipe.classes is not None:
            if not hasattr(model, "classes_"):
                raise InputError(f"{name!r} has no `classes_`. Give a fitted classifier.")
            _columns(recipe, repr(name), model.classes_)
            _method(name, model, scales[name])
    return (FittedRegressor if recipe.classes is None else FittedClassifier)(fields, models)


def _columns(recipe: Recipe, place: str, labels: Any) -> list[int]:
    """The position of each of the recipe's classes among a model's labels."""
    return Classes(recipe.classes or ()).columns(place, [str(label) for label in labels])


def _method(name: str, model: Any, scale: str | None) -> str:
    """The method that gives what the recipe was fitted to."""
    if scale == "labels":
        return "predict"
    if scale == "logits" and hasattr(model, "decision_function"):
        return "decision_function"
    if hasattr(model, "predict_proba"):
        return "predict_proba"
    if scale in ("logits", "percentages"):
        raise InputError(f"{name!r} gave {scale} at upload, but has no `predict_proba`. Add one.")
    return "predict"


def _probabilities(model: Any, method: str, X: Any) -> Floats:
    """[rows, classes] in the order of the model's `classes_`."""
    values = np.asarray(getattr(model, method)(X))
    if method == "predict":
        return np.asarray(values.reshape(-1, 1) == np.asarray(model.classes_), np.float64)
    p = from_logits(values) if method == "decision_function" else values
    return np.column_stack([1 - p, p]) if p.ndim == 1 else p
