"""A recipe with its fitted members, as a scikit-learn predictor from raw features."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from qprune.engine.arrays import Array, Floats
from qprune.engine.recipe import Recipe, Requires
from qprune.engine.recipe.file import to_json
from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError, listing
from qprune.estimators.member import class_probabilities, output_of


@dataclass(repr=False, eq=False)
class _FittedEnsemble(BaseEstimator):  # type: ignore[misc]
    """The recipe is held as JSON values, so that skops has only this one class to trust."""

    recipe: dict[str, Any]
    models: dict[str, Any]
    requires: Requires | None = None

    def _loaded(self) -> Recipe:
        """The recipe, parsed and checked once, and again if `set_params` replaces it."""
        if not hasattr(self, "_parsed") or self._parsed[0] is not self.recipe:
            self._parsed: tuple[Any, Recipe] = self.recipe, Recipe.load(self.recipe)
        return self._parsed[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_parsed"}

    def __getattr__(self, name: str) -> Any:
        """The features are those of the first model that knows its own."""
        if name in ("n_features_in_", "feature_names_in_"):
            for model in self.models.values():
                if hasattr(model, name):
                    return getattr(model, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _unstacked(self) -> dict[str, Any]:
        """The models that read raw features. The others are functions already."""
        return {name: own for name, own in self.models.items() if name not in (self.requires or ())}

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
        functions = self.models | {name: own.predict for name, own in self._unstacked().items()}
        return self._loaded().predict(functions, X=X, requires=self.requires)


@dataclass(repr=False, eq=False)
class FittedClassifier(ClassifierMixin, _FittedEnsemble):  # type: ignore[misc]
    """What `Recipe.to_sklearn` gives for classification.

    Its `classes_` are the labels of the first model that is not stacked, in that model's order.
    """

    def __post_init__(self) -> None:
        """Keep each model's method and columns, as some drop from their pickles what they carry."""
        scales = self._loaded().uploaded_scales(self.models)
        classes = Classes(self._loaded().classes or ())
        self._outputs: dict[str, tuple[str, Array]] = {}
        for name, model in self._unstacked().items():
            output = output_of(name, model, scales[name])
            positions = np.argsort(classes.columns(repr(name), output.names))  # among the recipe's
            if not self._outputs:
                self.classes_, self._positions = output.classes, positions
                self._labels = output.classes[np.argsort(positions)]
            self._outputs[name] = output.method, positions[output.columns]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_outputs" not in state:
            self.__post_init__()

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each row, by the recipe's threshold or error costs."""
        return self._loaded().decide(self._combine(X), self._labels)

    def predict_proba(self, X: Any) -> Floats:
        """[rows, classes] in the order of `classes_`."""
        return self._loaded().probabilities(self._combine(X)).take(self._positions, axis=1)

    def _combine(self, X: Any) -> Floats:
        recipe, count = self._loaded(), len(self.classes_)
        functions = self.models | {
            name: partial(class_probabilities, self.models[name], method, columns, count)
            for name, (method, columns) in self._outputs.items()
        }
        # Columns are in the recipe's order, which needs saying only for two classes.
        classes = recipe.classes if count == 2 else ()
        return recipe.apply(functions, classes, X, self.requires).combined


def from_recipe(
    recipe: Recipe, fitted: Mapping[str, Any], requires: Requires | None = None
) -> FittedClassifier | FittedRegressor:
    """Check the members now, so that a fault shows before the predictor is deployed."""
    recipe.check_usable()
    if recipe.quantiles:
        raise InputError(
            "A quantile ensemble cannot become a scikit-learn predictor, as models have no common "
            "way to give their quantiles. Run them yourself, and pass each one's [rows, levels] "
            "to the recipe's `predict`."
        )
    needed, requires = [member.model for member in recipe.lineup], requires or {}
    for name in needed:  # It grows by the inputs, and then by theirs.
        needed += [model for model in dict.fromkeys(requires.get(name, ())) if model not in needed]
    stacked = {name: list(requires[name]) for name in needed if requires.get(name)}
    known = {m.model for m in recipe.lineup if m.requires}
    known.update((recipe.source or {}).get("stacked", ()))
    if not (known <= stacked.keys() and set(recipe.requires) <= set(needed)):
        raise InputError(
            "The ensemble has a stacked member, which reads other models' predictions and not raw "
            "features. Give it as a function of the rows and its inputs' outputs, and list those "
            "inputs in `requires`. Or `exclude` stacked models."
        )
    by_name = {str(key).strip(): fitted[key] for key in fitted} if hasattr(fitted, "keys") else {}
    if missing := [name for name in needed if name not in by_name]:
        raise InputError(
            f"The ensemble needs the fitted models {listing(missing)}. Give a mapping with them "
            "under that name, or load the recipe with `rename`."
        )
    models = {name: by_name[name] for name in needed}
    for name, model in models.items():
        if name in stacked and not callable(model):
            raise InputError(f"{name!r} is stacked. Give a function of the rows and its inputs.")
        if name not in stacked and not hasattr(model, "predict"):
            raise InputError(f"{name!r} has no `predict`. Give the fitted model itself.")
    kind = FittedRegressor if recipe.classes is None else FittedClassifier
    return kind(json.loads(to_json(recipe)), models, stacked or None)
