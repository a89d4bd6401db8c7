"""The classifier: any labels and any kind of model's output, as probabilities in one order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.spec.operating_point import cost_matrix
from qprune.errors import InputError, unknown
from qprune.estimators.base import EnsembleSelection
from qprune.estimators.member import Output, class_probabilities, with_output
from qprune.formats.options import Options
from qprune.formats.tables.names import cell_text
from qprune.selection.arguments import parse
from qprune.spec import Spec
from qprune.text import is_storable


@dataclass(repr=False, eq=False, kw_only=True)
class EnsembleSelectionClassifier(ClassifierMixin, EnsembleSelection):  # type: ignore[misc]
    """The few of many classifiers that are worth running, and how to combine them.

    Parameters
    ----------
    estimators : list of (str, classifier or "drop")
        The models to choose from.
    method, params, metric, max_members
        As in `qprune.select`.
    max_cost : float, optional
        The most microseconds a row that the members may take together to predict. With
        `method="cascade"`, which runs a member only on the rows that need it, their mean.
    operating_point : dict, optional
        How `predict` decides: `{"min_precision": p}`, `{"min_recall": r}` or `{"alert_rate": a}`
        for `classes_[1]`, or `{"error_costs": {true: {predicted: cost}}}` keyed by `y`'s labels.
    cv : int, splitter, iterable of splits or "prefit", default 5 stratified folds
    n_jobs : int, optional
        How many fits run at once.
    random_state : int, RandomState or None, default 0
        Seeds the search, and each model or splitter whose own `random_state` is None.
    missing : "keep", optional
        Take a model's NaN as a gap, and predict with the other members if one raises.

    Attributes
    ----------
    estimators_, named_estimators_
        The fitted members, as a list and by name.
    recipe_ : Recipe
        How their predictions are combined.
    selection_ : Selection
        The scores, the estimate, and why each other model was left out.
    costs_ : dict
        Every model's measured microseconds a row.
    classes_, n_features_in_, feature_names_in_
    """

    operating_point: Mapping[str, Any] | None = None

    def predict(self, X: Any) -> Array:
        """Each row's class: by the recipe's threshold or error costs, if it has them."""
        combined = self._combine(X)
        return self.recipe_.decide(combined, self.classes_)

    def predict_proba(self, X: Any) -> Floats:
        """[rows, classes], in the order of `classes_`."""
        combined = self._combine(X)
        return self.recipe_.probabilities(combined)

    def _read_targets(self, y: Array, models: dict[str, Any]) -> tuple[Array, Array, Options]:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("`y` has only one class, or none. Add rows of another class.")
        if known := [model.classes_ for model in models.values() if self._is_given_fitted(model)]:
            self.classes_ = unique_labels(self.classes_, *known)
        positions, names = np.searchsorted(self.classes_, y), self._class_names()
        hard = {name: "labels" for name, own in models.items() if self._method(own) == "predict"}
        options = Options(classes=names, values="probabilities", values_by_model=hard)
        options.positive_class = names[1] if len(names) == 2 else None
        return positions, np.array(names)[positions], options

    def _is_given_fitted(self, model: Any) -> bool:
        """If so it knows the user's labels. The others are fitted on positions in `classes_`."""
        return self._prefit or isinstance(model, FrozenEstimator)

    def _class_names(self) -> list[str]:
        """What the recipe calls `classes_`: their text or, if that will not do, their positions."""
        names = [cell_text(label) for label in self.classes_]
        if len(set(names) - {""}) < len(names) or not all(map(is_storable, names)):
            return [str(position) for position in range(len(names))]
        return names

    def _checked_operating_point(self) -> Any:
        point: Any = parse(Spec, {"operating_point": self.operating_point}).operating_point
        if self.operating_point and "error_costs" in point:
            rows = self._by_class_name(self.operating_point["error_costs"])
            costs = {true: self._by_class_name(row) for true, row in rows.items()}
            cost_matrix(costs, self._class_names())  # Refuses bad costs before any model is fitted.
            return {"error_costs": costs}
        if point and len(self.classes_) > 2:
            raise InputError(
                f"`operating_point`: `{next(iter(point))}` needs two classes, and there are "
                f"{len(self.classes_)}. Use `error_costs`."
            )
        return point

    def _by_class_name(self, by_label: Mapping[Any, Any]) -> dict[str, Any]:
        """A key is one of `classes_`, or its text as in JSON."""
        place, names = "`operating_point.error_costs`", self._class_names()
        texts = [str(label) for label in self.classes_]
        known = dict(zip([*texts, *self.classes_], names * 2, strict=True))
        if strays := [key for key in by_label if key not in known]:
            raise unknown(place, "class", str(strays[0]), texts)
        if len({known[key] for key in by_label}) < len(by_label):
            raise InputError(f"{place} names a class twice in {list(by_label)}. Name it once.")
        return {known[key]: value for key, value in by_label.items()}

    def _method(self, model: Any) -> str:
        """The method that says most about each class."""
        if hasattr(model, "predict_proba"):
            return "predict_proba"
        if not hasattr(model, "decision_function"):
            return "predict"
        # A one-against-one SVM has a column for each pair of classes.
        shapes = [v for k, v in model.get_params().items() if k.endswith("decision_function_shape")]
        return "predict" if "ovo" in shapes and len(self.classes_) > 2 else "decision_function"

    def _columns(self, model: Any) -> Ints:
        """The position in `classes_` of each class that a fitted model knows."""
        known = np.asarray(model.classes_)
        return np.searchsorted(self.classes_, known) if self._is_given_fitted(model) else known

    def _predict_one(self, model: Any, X: Any) -> Floats:
        method, columns = self._method(model), self._columns(model)
        return class_probabilities(model, method, columns, len(self.classes_), X)

    def _keep_members(self, members: dict[str, Any]) -> None:
        """Each says what its output means, as `to_sklearn` gets the members and not `self`."""
        classes, names, described = self.classes_, self._class_names(), {}
        for name, model in members.items():
            output = Output(self._method(model), classes, names, self._columns(model))
            described[name] = with_output(model, output)
        super()._keep_members(described)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored member may lack the description of its output."""
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._keep_members(self.named_estimators_)
