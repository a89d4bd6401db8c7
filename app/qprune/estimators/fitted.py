"""A recipe with its fitted members, as a scikit-learn predictor from raw features."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from qprune.engine.arrays import Array, Floats
from qprune.engine.recipe import Recipe, Requires
from qprune.engine.recipe.file import to_json
from qprune.engine.recipe.inputs import Classes
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing
from qprune.export.source import uploaded_scales
from qprune.export.standalone import from_logits


class _FittedEnsemble(BaseEstimator):  # type: ignore[misc]
    """The recipe is held as JSON values, so that skops has only this one class to trust."""

    requires: Requires | None = None  # For pickles from before it existed.

    def __init__(
        self, recipe: dict[str, Any], models: dict[str, Any], requires: Requires | None = None
    ) -> None:
        self.recipe = recipe
        self.models = models
        self.requires = requires

    def _stacked(self) -> dict[str, Any]:
        """The models that are functions."""
        return {name: self.models[name] for name in self.requires or ()}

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
        stacked = self._stacked()
        functions = {
            name: stacked.get(name) or model.predict for name, model in self.models.items()
        }
        return Recipe.load(self.recipe).predict(functions, X=X, requires=self.requires)


class FittedClassifier(ClassifierMixin, _FittedEnsemble):  # type: ignore[misc]
    """What `Recipe.to_sklearn` gives for classification."""

    @property
    def classes_(self) -> Array:
        """The own labels of the first model that is not stacked, in its order."""
        plain = (model for name, model in self.models.items() if name not in self._stacked())
        return np.asarray(next(plain).classes_)

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each row, by the recipe's threshold or error costs."""
        recipe = Recipe.load(self.recipe)
        labels = self.classes_[_columns(recipe, "The first member", self.classes_)]
        combined = TASKS[recipe.task].from_probabilities(self._probabilities(recipe, X))
        return np.asarray(labels[recipe.decisions(combined)])

    def predict_proba(self, X: Any) -> Floats:
        """[rows, classes] in the order of `classes_`."""
        recipe = Recipe.load(self.recipe)
        order = np.argsort(_columns(recipe, "The first member", self.classes_))
        return self._probabilities(recipe, X)[:, order]

    def _probabilities(self, recipe: Recipe, X: Any) -> Floats:
        scales = uploaded_scales(recipe, self.models)

        def run(name: str, features: Any) -> Floats:
            model = self.models[name]
            columns = _columns(recipe, repr(name), model.classes_)
            return _probabilities(model, _method(name, model, scales[name]), features)[:, columns]

        functions = {name: partial(run, name) for name in self.models} | self._stacked()
        return recipe.predict_proba(functions, recipe.classes or (), X=X, requires=self.requires)


def from_recipe(
    recipe: Recipe, fitted: Mapping[str, Any], requires: Requires | None = None
) -> FittedClassifier | FittedRegressor:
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
    stacked = {name: list(inputs) for name, inputs in (requires or {}).items() if inputs}
    needed = list(scales)
    for name in needed:  # It grows by the inputs, and then by theirs.
        needed += [model for model in dict.fromkeys(stacked.get(name, ())) if model not in needed]
    stacked = {name: inputs for name, inputs in stacked.items() if name in needed}
    known = {
        *(recipe.source or {}).get("stacked", ()),
        *(m.model for m in recipe.members if m.requires),
    }
    if not (known <= stacked.keys() and set(recipe.requires) <= set(needed)):
        raise InputError(
            "The ensemble has a stacked member, which reads other models' predictions and not raw "
            "features. Give it as a function of the rows and its inputs' outputs, and list those "
            "inputs in `requires`. Or `exclude` stacked models."
        )
    by_name = {str(key).strip(): fitted[key] for key in fitted}
    if missing := [name for name in needed if name not in by_name]:
        raise InputError(
            f"The ensemble needs the fitted models {listing(missing)}. Add them under that name, "
            "or load the recipe with `rename`."
        )
    models, fields = {name: by_name[name] for name in needed}, json.loads(to_json(recipe))
    for name, scale in uploaded_scales(recipe, needed).items():
        model = models[name]
        if name in stacked:
            if not callable(model):
                raise InputError(
                    f"{name!r} is stacked. Give a function of the rows and its inputs' outputs."
                )
        elif not hasattr(model, "predict"):
            raise InputError(f"{name!r} has no `predict`. Give the fitted model itself.")
        elif recipe.classes is not None:
            if not hasattr(model, "classes_"):
                raise InputError(f"{name!r} has no `classes_`. Give a fitted classifier.")
            _columns(recipe, repr(name), model.classes_)
            _method(name, model, scale)
    kind = FittedRegressor if recipe.classes is None else FittedClassifier
    return kind(fields, models, stacked or None)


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
        raise InputError(
            f"The uploaded predictions of {name!r} were {scale}, but this model has no "
            "`predict_proba`. Give the model that made them."
        )
    return "predict"


def _probabilities(model: Any, method: str, X: Any) -> Floats:
    """[rows, classes] in the order of the model's `classes_`."""
    values = np.asarray(getattr(model, method)(X))
    if method == "predict":
        return np.asarray(values.reshape(-1, 1) == np.asarray(model.classes_), np.float64)
    p = from_logits(values) if method == "decision_function" else values
    return np.column_stack([1 - p, p]) if p.ndim == 1 else p
