"""An ensemble exported by qprune. It needs only numpy.

`predict` and `predict_proba` take a mapping from each member's name to its predictions: a number or
a class for each row, [rows, classes], or [rows, levels] of quantiles. With two classes, one number
is the second class's.

A model may be given as a function, which is called on the rows of `X` that need it. If `requires`
lists its inputs, it also gets a mapping with their outputs on those rows.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qprune.engine.recipe.outputs import Outputs

Array = NDArray[Any]

RECIPE: dict[str, Any] = {}

# What each member's values are. None stands for probabilities or classes, or numbers in regression.
SCALES: dict[str, Any] = {}

# The classes of columns that do not name theirs. None if that has to be passed as `classes`.
COLUMN_ORDER: Any = None


def predict(
    predictions: Mapping[str, Any],
    classes: Sequence[Any] = (),
    *,
    X: Any = None,
    requires: Mapping[str, Sequence[str]] | None = None,
) -> Array:
    """Class names, numbers, or [rows, levels] in the order of `RECIPE["quantiles"]`.

    `classes` is the members' column order, if not `COLUMN_ORDER`.
    """
    if "quantiles" in RECIPE:  # sorted, so that the levels never cross
        return np.sort(apply(to_outputs(predictions, X, requires), classes), axis=1)
    if "classes" not in RECIPE:
        return apply(to_outputs(predictions, X, requires), classes)
    p = predict_proba(predictions, classes, X=X, requires=requires)
    if "error_costs" in RECIPE:
        chosen = (p @ np.array(RECIPE["error_costs"])).argmin(1)
    elif RECIPE["task"] == "binary":
        chosen = (p[:, 1] > RECIPE.get("threshold", 0.5)).astype(int)
    else:
        chosen = p.argmax(1)
    return np.asarray(np.array(RECIPE["classes"])[chosen])


def predict_proba(
    predictions: Mapping[str, Any],
    classes: Sequence[Any] = (),
    *,
    X: Any = None,
    requires: Mapping[str, Sequence[str]] | None = None,
) -> Array:
    """[rows, classes], in the order of `RECIPE["classes"]`. Takes what `predict` does."""
    if "classes" not in RECIPE:
        raise ValueError(f"A {RECIPE['task']} ensemble has no probabilities. Use `predict`.")
    p = apply(to_outputs(predictions, X, requires), classes)
    return np.column_stack([1 - p, p]) if p.ndim == 1 else p


def apply(outputs: Outputs, order: Sequence[Any]) -> Array:
    """Read every member, and combine them. A bound gives way to a member that crosses it."""
    members = read_members(outputs, order)
    combined = combine(members)
    if "lower_bound" in RECIPE:
        combined = np.maximum(combined, members.min(0, initial=RECIPE["lower_bound"]))
    if "upper_bound" in RECIPE:
        combined = np.minimum(combined, members.max(0, initial=RECIPE["upper_bound"]))
    return combined


def combine(members: Array) -> Array:
    """An export has its combiner's formula here. This one passes a lone member through."""
    return np.asarray(members[0])


def weighted_average(members: Array) -> Array:
    """Equal weights become exactly 1, so that rounding cannot break a tie."""
    largest = max(member["weight"] for member in RECIPE["members"])
    weights = [member["weight"] / largest for member in RECIPE["members"]]
    total = np.asarray(sum(weights[m] * values for m, values in enumerate(members)))
    sums_to_one = RECIPE["task"] == "multiclass"
    return np.asarray(total / (total.sum(1, keepdims=True) if sums_to_one else sum(weights)))


def linear_model(members: Array) -> Array:
    """The intercepts plus the weighted members, through the task's link."""
    z = np.array(RECIPE["intercepts"])
    for m, values in enumerate(members):
        if "coefficients" in RECIPE:
            z = z + values @ np.array(RECIPE["coefficients"][m])
        else:
            z = z + RECIPE["members"][m]["weight"] * values
    return z if RECIPE["task"] == "regression" else from_logits(z)


def from_logits(z: Array) -> Array:
    """The sigmoid of [rows], or the softmax of [rows, classes]."""
    if z.ndim == 1:
        return np.asarray(1 / (1 + np.exp(-z.clip(-700))))
    odds = np.exp(z - z.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))


def to_outputs(predictions: Any, X: Any, requires: Any) -> Outputs:
    """The models' values and functions, by name."""
    if not hasattr(predictions, "keys"):
        raise ValueError(f"Give the predictions as a mapping with the keys {list(SCALES)}.")
    return Outputs(predictions, X, requires)


def read_members(outputs: Outputs, order: Sequence[Any]) -> Array:
    """[members, rows], [members, rows, classes] beyond two classes, or [members, rows, levels]."""
    if missing := [model for model in SCALES if model not in outputs.given]:
        raise ValueError(f"The ensemble needs predictions from {missing}. Add them by that name.")
    columns = {model: read_member(model, outputs.whole(model), order) for model in SCALES}
    rows = {model: len(column) for model, column in columns.items()}
    if len(set(rows.values())) > 1:
        raise ValueError(f"The numbers of rows differ: {rows}. Give all models the same rows.")
    return np.array(list(columns.values()))


def read_member(model: str, given: Any, order: Sequence[Any]) -> Array:
    """One member's predictions as numbers or probabilities."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise ValueError(f"{model!r} has rows of different lengths. Make them equal.") from None
    values = np.array(values.tolist()) if values.dtype.kind == "O" else values
    if "quantiles" in RECIPE:
        return read_quantiles(model, values, getattr(given, "columns", None))
    values = values[:, 0] if values.shape[1:] == (1,) else values
    count = len(RECIPE.get("classes", ()))
    if not (values.ndim == 1 or (count and values.shape[1:] == (count,))):
        shapes = f"[rows, {count}], or [rows]" if count else "[rows]"
        raise ValueError(f"{model!r} has the shape {list(values.shape)}. Give {shapes}.")
    if not count:
        return read_numbers(model, values)
    if values.ndim == 1 and (count > 2 or are_labels(values, SCALES[model])):
        table = read_labels(model, values)
    else:
        table = read_probabilities(model, values)
        if table.ndim == 1:
            return table
        table = table[:, class_columns(model, getattr(given, "columns", None), order)]
    return table[:, 1] if count == 2 else table


def read_numbers(model: str, values: Array) -> Array:
    """Finite floats."""
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{model!r} holds values that are not numbers. Correct them.") from None
    refuse_rows(model, ~np.isfinite(numbers), "the value is missing or infinite")
    return numbers


def read_quantiles(model: str, values: Array, headers: Any) -> Array:
    """[rows, levels], going by a data frame's headers if they are levels."""
    levels = list(RECIPE["quantiles"])
    keys = [class_key(str(header)) for header in (() if headers is None else headers)]
    named = np.array([float(key) if isinstance(key, Decimal) else np.nan for key in keys])
    if ((named > 0) & (named < 1)).any():
        found = abs(named - np.array(levels)[:, None]) < 1e-6
        if (found.sum(1) != 1).any():
            raise ValueError(
                f"{model!r} has values for {list(headers)}, but the levels are {levels}. "
                "Give every model one column for each level."
            )
        values = values[:, found.argmax(1)]
    values = values[:, None] if values.ndim == 1 and len(levels) == 1 else values
    if values.shape[1:] != (len(levels),):
        raise ValueError(
            f"{model!r} has the shape {list(values.shape)}. Give [rows, {len(levels)}], with a "
            f"column for each of the levels {levels}."
        )
    return read_numbers(model, values)


def read_probabilities(model: str, values: Array) -> Array:
    """Probabilities, from numbers on the member's scale."""
    numbers = read_numbers(model, values)
    if SCALES[model] == "logits":
        return from_logits(numbers)
    whole = 100 if SCALES[model] == "percentages" else 1
    p = numbers / whole
    refuse_rows(model, (p < -1e-6) | (p > 1 + 1e-6), f"the value is not between 0 and {whole}")
    if p.ndim == 2:
        refuse_rows(model, abs(p.sum(1) - 1) > 0.100001, f"the values do not sum to {whole}")
    return np.asarray(p.clip(0, 1))


class RowError(ValueError):
    """Its arguments are the model, the row's position and the fault."""

    def __str__(self) -> str:
        model, row, fault = self.args
        return f"{model!r}, row {row + 1}: {fault}. Correct it, or leave out that row."


def refuse_rows(model: str, faulty: Array, fault: str) -> None:
    """Name the first faulty row, if there is one."""
    if faulty.any():
        raise RowError(model, int(np.argwhere(faulty)[0][0]), fault)


def are_labels(values: Array, scale: Any) -> bool:
    """Whether one value a row names one of two classes, and is no score."""
    if values.dtype.kind not in "biuf":
        return values.dtype.kind != "O"
    if scale in ("logits", "percentages"):
        return False
    if ((values >= 0) & (values <= 1)).all():
        if scale == "probabilities" or (scale is None and values.dtype.kind == "f"):
            return False
    elif scale == "labels":
        return True
    if scale == "labels" and not (values % 1).any():
        return True
    return all(find_class(str(value)) >= 0 for value in np.unique(values))


def read_labels(model: str, values: Array) -> Array:
    """[rows, classes], with 1 for each row's class."""
    names, codes = np.unique(values.astype(str), return_inverse=True)
    positions = np.array([find_class(str(name)) for name in names], int)[codes]
    refuse_rows(model, positions < 0, f"the value is not one of the classes {RECIPE['classes']}")
    return np.asarray(np.eye(len(RECIPE["classes"]))[positions])


def class_columns(model: str, headers: Any, order: Sequence[Any]) -> Array:
    """The column of each class, going by a data frame's headers if it has any."""
    if headers is None or type(headers).__name__ == "RangeIndex":
        headers = order if len(order) else COLUMN_ORDER
    if headers is None:
        raise ValueError(
            f"{model!r} has two columns, and either could be the positive class. "
            "Pass their order as `classes`, or give that class's probability alone."
        )
    positions = [find_class(str(header)) for header in headers]
    if sorted(positions) != list(range(len(RECIPE["classes"]))):
        raise ValueError(
            f"{model!r} has values for {list(headers)}, but the classes are {RECIPE['classes']}. "
            "Give every model one column for each class."
        )
    return np.argsort(positions)


def find_class(name: str) -> int:
    """A class's position, or -1. An exact match wins, so that `a` and `A` can be two classes."""
    classes: Sequence[str] = RECIPE["classes"]
    if name in classes:
        return classes.index(name)
    return {class_key(known): i for i, known in enumerate(classes)}.get(class_key(name), -1)


def class_key(name: str) -> Any:
    """What the spellings of one class share: `1`, `1.0` and `TRUE` have one key."""
    folded = unicodedata.normalize("NFC", name.strip()).casefold()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(folded, folded))
    except InvalidOperation:
        return folded
    return number if number.is_finite() else folded
