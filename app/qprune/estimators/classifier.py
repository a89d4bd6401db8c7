"""The classifier: any labels and any kind of model's output, as probabilities in one order."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from qprune.engine.arrays import Array, Floats
from qprune.engine.tasks import TASKS
from qprune.errors import InputError
from qprune.estimators.base import EnsembleSelection
from qprune.formats.options import Options
from qprune.formats.tables.names import cell_text
from qprune.text import is_storable


class EnsembleSelectionClassifier(ClassifierMixin, EnsembleSelection):  # type: ignore[misc]
    """The few of many classifiers that are worth running, and how to combine them.

    Parameters
    ----------
    estimators : list of (str, classifier or "drop")
        The models to choose from.
    method, params, metric, max_members
        As in `qprune.select`.
    max_cost : float, optional
        The most microseconds a row that the members may take together to predict.
    cv : int, splitter, iterable of splits or "prefit", default 5 stratified folds
    n_jobs : int, optional
        How many fits run at once.
    random_state : int, RandomState or None, default 0
        Seeds the search, and each model or splitter whose own `random_state` is None.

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

    def predict(self, X: Any) -> Array:
        """Each row's class: by the recipe's threshold if the metric tuned one."""
        combined = self._combine(X)
        chosen = TASKS[self.recipe_.task].decide(combined, self.recipe_.threshold)
        labels: Array = self.classes_[chosen]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """[rows, classes], in the order of `classes_`."""
        combined = self._combine(X)
        return self.recipe_.probabilities(combined)

    def _learn_targets(self, y: Array, models: dict[str, Any]) -> Array:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("`y` has no more than one class. Add rows of another.")
        if known := [model.classes_ for model in models.values() if self._is_given_fitted(model)]:
            self.classes_ = unique_labels(self.classes_, *known)
        return np.searchsorted(self.classes_, y)

    def _is_given_fitted(self, model: Any) -> bool:
        """If so it knows the user's labels. The others are fitted on positions in `classes_`."""
        return self._prefit or isinstance(model, FrozenEstimator)

    def _labels_and_options(self, y: Array, models: dict[str, Any]) -> tuple[Array, Options]:
        names = [cell_text(label) for label in self.classes_]
        if len(set(names) - {""}) < len(names) or not all(map(is_storable, names)):
            names = [str(position) for position in range(len(names))]
        return np.array(names)[y], Options(
            classes=names,
            positive_class=names[1] if len(names) == 2 else None,
            values="probabilities",
            values_by_model={
                name: "labels" for name, model in models.items() if self._output(model) == "predict"
            },
        )

    def _output(self, model: Any) -> str:
        """The method that says most about each class."""
        if hasattr(model, "predict_proba"):
            return "predict_proba"
        if not hasattr(model, "decision_function"):
            return "predict"
        # A one-against-one SVM has a column for each pair of classes.
        shapes = [v for k, v in model.get_params().items() if k.endswith("decision_function_shape")]
        return "predict" if "ovo" in shapes and len(self.classes_) > 2 else "decision_function"

    def _predict_one(self, model: Any, X: Any) -> Floats:
        output = self._output(model)
        values = np.asarray(getattr(model, output)(X))
        known = np.asarray(model.classes_)
        if output == "predict":
            values = values.reshape(-1, 1) == known
        elif output == "decision_function":
            logits = values.reshape(len(values), -1).astype(np.float64)
            if logits.shape[1] < len(known):
                logits = np.column_stack([np.zeros(len(logits)), logits])
            values = softmax(logits, axis=1)
        # A class that the model's training rows lacked keeps a probability of 0.
        probabilities = np.zeros((len(values), len(self.classes_)))
        given_fitted = self._is_given_fitted(model)
        probabilities[:, np.searchsorted(self.classes_, known) if given_fitted else known] = values
        return probabilities
