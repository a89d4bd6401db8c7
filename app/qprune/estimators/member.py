"""How a fitted classifier's output becomes a probability for each of the ensemble's classes."""

import copy
from typing import Any, NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.recipe.inputs import from_logits
from qprune.errors import InputError


class Output(NamedTuple):
    """What a model's output means."""

    method: str
    classes: Array
    """The user's labels. The model may know only some, or only their positions."""
    names: list[str]
    """What a recipe calls each of `classes`."""
    columns: Ints
    """The position in `classes` of each of the model's `classes_`."""


def class_probabilities(model: Any, method: str, columns: Ints, classes: int, X: Any) -> Floats:
    """[rows, classes]. A class that the model's training rows lacked has a probability of 0."""
    values = np.asarray(getattr(model, method)(X))
    if method == "predict":
        values = values.reshape(-1, 1) == np.asarray(model.classes_)
    elif method == "decision_function":
        logits = values.reshape(len(values), -1).astype(np.float64)
        values = from_logits(logits[:, 0] if logits.shape[1] < len(columns) else logits)
    if values.ndim == 1:
        values = np.column_stack([1 - values, values])
    if values.shape[1] == classes and np.array_equal(columns, np.arange(classes)):
        return values.astype(np.float64, copy=False)
    probabilities = np.zeros((len(values), classes))
    probabilities[:, columns] = values
    return probabilities


def with_output(model: Any, output: Output) -> Any:
    """A shallow copy that carries `output` into whatever mapping the user puts it."""
    member = copy.copy(model)
    # A plain tuple, so that skops has no class to trust.
    member._qprune_output = (np.array(model.classes_), *output)
    return member


def output_of(name: str, model: Any, scale: str | None) -> Output:
    """An estimator's member says what its output means, until it is fitted on other labels.

    Any other model's labels are its own, and its method is the one that gives the upload's `scale`.
    """
    if not hasattr(model, "classes_"):
        raise InputError(f"{name!r} has no `classes_`. Give a fitted classifier.")
    labels, method = np.asarray(model.classes_), _method(name, model, scale)
    fitted_on, *carried = getattr(model, "_qprune_output", [()])
    if not np.array_equal(fitted_on, labels):
        return Output(method, labels, [str(label) for label in labels], np.arange(len(labels)))
    return Output(*carried) if scale is None else Output(method, *carried[1:])


def _method(name: str, model: Any, scale: str | None) -> str:
    if scale == "logits" and hasattr(model, "decision_function"):
        return "decision_function"
    if scale != "labels" and hasattr(model, "predict_proba"):
        return "predict_proba"
    if scale in ("logits", "percentages"):
        raise InputError(
            f"The uploaded predictions of {name!r} were {scale}, but this model has no "
            "`predict_proba`. Give the model that made them."
        )
    return "predict"
