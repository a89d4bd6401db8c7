"""An estimator over `(name, model)` pairs, whose parameters nest as in scikit-learn's stacking."""

from abc import ABC
from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.utils import Bunch, get_tags

from qprune.errors import InputError


class NamedModels(MetaEstimatorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """`set_params(svm="drop", trees__max_depth=8)` replaces one model and changes another."""

    estimators: list[tuple[str, Any]]

    @property
    def named_estimators(self) -> Any:
        """The models by name. Empty if `estimators` is malformed, which only `fit` may refuse."""
        try:
            return Bunch(**dict(self.estimators))
        except (TypeError, ValueError):
            return Bunch()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep)
        if deep:
            for name, model in self.named_estimators.items():
                nested = model.get_params() if hasattr(model, "get_params") else {}
                params |= {name: model} | {f"{name}__{k}": v for k, v in nested.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self.named_estimators.keys():
            self.estimators = [(name, params.pop(name, model)) for name, model in self.estimators]
        super().set_params(**params)
        return self

    def _checked_models(self) -> dict[str, Any]:
        """Those that are not dropped."""
        named, reserved = self.named_estimators, self.get_params(deep=False)
        models = {name: model for name, model in named.items() if model != "drop"}
        if not models or len(named) != len(self.estimators):
            raise InputError(
                "`estimators` must be a list of (name, model) pairs, each with a name of its own. "
                'At least one must not be "drop".'
            )
        for name in named:
            if "__" in name or name in reserved:
                raise InputError(f"{name!r} holds '__' or names a parameter. Rename the model.")
        is_kind = is_classifier if is_classifier(self) else is_regressor
        for name, model in models.items():
            if not is_kind(model):
                kind = get_tags(self).estimator_type
                raise InputError(f"{name!r} in `estimators` should be a {kind}. Leave it out.")
        return models

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        models = [m for m in self.named_estimators.values() if hasattr(m, "__sklearn_tags__")]
        tags.input_tags.allow_nan = all(get_tags(model).input_tags.allow_nan for model in models)
        tags.input_tags.sparse = all(get_tags(model).input_tags.sparse for model in models)
        return tags
