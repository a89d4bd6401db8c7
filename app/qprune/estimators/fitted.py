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
from qprune.estimators.member import Output, carried_output, class_probabilities


class _FittedEnsemble(BaseEstimator):  # type: ignore[misc]
    """The recipe is held as JSON values, so that skops has only this one class to trust."""

    requires: Requires | None = None  # For pickles from before it existed.
    _parsed: tuple[dict[str, Any], Recipe] | None = None

    def __init__(
        self, recipe: dict[str, Any], models: dict[str, Any], requires: Requires | None = None
    ) -> None:
        self.recipe = recipe
        self.models = models
        self.requires = requires

    def _loaded(self) -> Recipe:
        """The recipe, parsed and checked once, and again if `set_params` replaces it."""
        if self._parsed is None or self._parsed[0] is not self.recipe:
            self._parsed = self.recipe, Recipe.load(self.recipe)
        return self._parsed[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_parsed"}

    def _stacked(self) -> dict[str, Any]:
        """The models that are functions."""
        return {name: self.models[name] for name in self.requires or ()}

    @property
    def n_features_in_(self) -> int:
        """That of the first model that has one."""
        return int(self._of_models("n_features_in_"))

    @property
    def feature_names_in_(self) -> Array:
        """Those of the first model that has any."""
        return np.asarray(self._of_models("feature_names_in_"))

    def _of_models(self, attribute: str) -> Any:
        for model in self.models.values():
            if hasattr(model, attribute):
                return getattr(model, attribute)
        raise AttributeError(f"None of the ensemble's models has `{attribute}`.")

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
        return self._loaded().predict(functions, X=X, requires=self.requires)


class FittedClassifier(ClassifierMixin, _FittedEnsemble):  # type: ignore[misc]
    """What `Recipe.to_sklearn` gives for classification."""

    def __init__(
        self, recipe: dict[str, Any], models: dict[str, Any], requires: Requires | None = None
    ) -> None:
        super().__init__(recipe, models, requires)
        self._describe_outputs()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_outputs" not in state:
            self._describe_outputs()

    def _describe_outputs(self) -> None:
        """Kept here, as some models drop from their pickles what they carry."""
        recipe = self._loaded()
        self._outputs = {
            name: _output(name, self.models[name], scale)
            for name, scale in recipe.uploaded_scales(self.models).items()
            if name not in self._stacked()
        }
        classes = Classes(recipe.classes or ())
        self._orders = {
            name: np.array(classes.columns(repr(name), output["names"]))
            for name, output in self._outputs.items()
        }

    @property
    def _first(self) -> str:
        """The first model that is not stacked."""
        return next(iter(self._outputs))

    @property
    def classes_(self) -> Array:
        """The labels of the first model that is not stacked, in its order."""
        return self._outputs[self._first]["classes"]

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each row, by the recipe's threshold or error costs."""
        recipe = self._loaded()
        labels = self.classes_[self._orders[self._first]]
        return recipe.decide(self._combine(recipe, X), labels)

    def predict_proba(self, X: Any) -> Floats:
        """[rows, classes] in the order of `classes_`."""
        recipe, order = self._loaded(), np.argsort(self._orders[self._first])
        return recipe.probabilities(self._combine(recipe, X)).take(order, axis=1)

    def _combine(self, recipe: Recipe, X: Any) -> Floats:
        def run(name: str, features: Any) -> Floats:
            model, output, order = self.models[name], self._outputs[name], self._orders[name]
            columns = np.argsort(order)[output["columns"]]
            return class_probabilities(model, features, output["method"], columns, len(order))

        functions = {name: partial(run, name) for name in self.models} | self._stacked()
        # Columns are in the recipe's order, which needs saying only for two classes.
        classes = recipe.classes if TASKS[recipe.task].has_threshold else ()
        return recipe.apply(functions, classes, X, self.requires).combined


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
    scales = recipe.uploaded_scales()
    if not hasattr(fitted, "keys"):
        raise InputError(f"Give the fitted models as a mapping with the keys {listing(scales)}.")
    stacked = {name: list(inputs) for name, inputs in (requires or {}).items() if inputs}
    needed = list(scales)
    for name in needed:  # It grows by the inputs, and then by theirs.
        needed += [model for model in dict.fromkeys(stacked.get(name, ())) if model not in needed]
    stacked = {name: inputs for name, inputs in stacked.items() if name in needed}
    known = {
        *(recipe.source or {}).get("stacked", ()),
        *(m.model for m in recipe.lineup if m.requires),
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
    for name, model in models.items():
        if name in stacked:
            if not callable(model):
                raise InputError(
                    f"{name!r} is stacked. Give a function of the rows and its inputs' outputs."
                )
        elif not hasattr(model, "predict"):
            raise InputError(f"{name!r} has no `predict`. Give the fitted model itself.")
        elif recipe.classes is not None and not hasattr(model, "classes_"):
            raise InputError(f"{name!r} has no `classes_`. Give a fitted classifier.")
    kind = FittedRegressor if recipe.classes is None else FittedClassifier
    return kind(fields, models, stacked or None)


def _output(name: str, model: Any, scale: str | None) -> Output:
    """An estimator's member says what its output means. Any other model's labels are its own."""
    if carried := carried_output(model):
        return carried if scale is None else carried | {"method": _method(name, model, scale)}
    labels = np.asarray(model.classes_)
    return Output(
        method=_method(name, model, scale),
        classes=labels,
        names=[str(label) for label in labels],
        columns=np.arange(len(labels)),
    )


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
