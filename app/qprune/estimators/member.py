"""How a fitted classifier's output becomes a probability for each of the ensemble's classes."""

import copy
from typing import Any, TypedDict

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.recipe.inputs import from_logits


class Output(TypedDict):
    """What a model's output means. Plain values, so that skops has no class to trust."""

    method: str
    classes: Array
    """The user's labels. The model may know only some, or only their positions."""
    names: list[str]
    """What a recipe calls each of `classes`."""
    columns: Ints
    """The position in `classes` of each of the model's `classes_`."""


def class_probabilities(model: Any, X: Any, method: str, columns: Ints, classes: int) -> Floats:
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
    member._qprune_output = (np.array(model.classes_), output)
    return member


def carried_output(model: Any) -> Output | None:
    """What `with_output` gave the model, unless it has since been fitted on other labels."""
    labels, output = getattr(model, "_qprune_output", ((), None))
    return output if np.array_equal(labels, model.classes_) else None
