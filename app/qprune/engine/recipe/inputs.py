"""Members' predictions as models return them, checked and shaped for a recipe with numpy alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qprune.engine.arrays import Array, Floats
from qprune.errors import InputError, listing

_ROUNDING = 1e-6
_SUM_TOLERANCE = 0.1 + _ROUNDING
"""The most that an upload's rows may be off."""


def member_columns(
    predictions: Mapping[str, Any],
    members: Sequence[str],
    classes: Sequence[str] | None,
    order: Sequence[Any],
) -> dict[str, Floats]:
    """What `Recipe.combine` takes. `order` is that of unnamed class columns, or empty."""
    if not hasattr(predictions, "keys"):
        raise InputError(
            f"The predictions are a {type(predictions).__name__}. Give a mapping with the keys "
            f"{listing(members)}."
        )
    keys = {str(key).strip(): key for key in predictions}
    if missing := [member for member in members if member not in keys]:
        raise InputError(
            f"The ensemble needs predictions from {listing(missing)}. Add them under that name, "
            "or load the recipe with `rename`."
        )
    columns = {m: _column(repr(m), predictions[keys[m]], classes, order) for m in members}
    rows = len(columns[members[0]])
    for member, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"{member!r} has {len(column):,} rows but {members[0]!r} has {rows:,}. "
                "Give every model one value for each row."
            )
    return columns


def _column(place: str, given: Any, classes: Sequence[str] | None, order: Sequence[Any]) -> Floats:
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{place} has rows of different lengths. Make them alike.") from None
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if not (values.ndim == 1 or (classes and values.shape[1:] == (len(classes),))):
        shapes = f"[rows, {len(classes)}], or [rows]" if classes else "[rows]"
        raise InputError(f"{place} has the shape {list(values.shape)}. Give {shapes}.")
    if classes is None:
        return _numbers(place, values)
    if values.ndim == 1 and _are_labels(values, classes):
        names, codes = np.unique(values.astype(str), return_inverse=True)
        chosen = np.array(_positions(place, names.tolist(), classes), np.intp)[codes]
        table: Floats = np.eye(len(classes))[chosen]
    else:
        table = _probabilities(place, _numbers(place, values))
        if table.ndim == 1:
            return table
        # A frame made from a bare array has positions for headers, which name no class.
        headers = getattr(given, "columns", None)
        named = headers is not None and type(headers).__name__ != "RangeIndex"
        table = table[:, _arrangement(place, list(given.columns if named else order), classes)]
    return table[:, 1] if len(classes) == 2 else table


def _are_labels(values: Array, classes: Sequence[str]) -> bool:
    if len(classes) > 2:
        return True
    if values.dtype.kind == "O":
        values = np.array(values.tolist())
    if values.dtype.kind not in "biuf":
        return values.dtype.kind != "O"
    if values.dtype.kind == "f" and ((values >= 0) & (values <= 1)).all():
        return False
    known = set(map(_key, classes))
    return all(_key(value) in known for value in np.unique(values))


def _key(name: Any) -> float | str:
    """What the spellings of one class share: `1`, `1.0` and `True` have one key."""
    text = str(name).strip().casefold()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text
    return number if abs(number) < 2**53 else text


def _positions(place: str, names: Sequence[Any], classes: Sequence[str]) -> list[int]:
    exact = {name: position for position, name in enumerate(classes)}
    loose = {_key(name): position for position, name in enumerate(classes)}
    positions = [exact.get(str(name), loose.get(_key(name), -1)) for name in names]
    if -1 in positions:
        raise InputError(
            f"{place}: {str(names[positions.index(-1)])!r} is none of the classes "
            f"{listing(classes)}. Give one of them a row, or a probability for each."
        )
    return positions


def _arrangement(place: str, order: Sequence[Any], classes: Sequence[str]) -> list[int]:
    """The column of each class."""
    if not order:
        keys: list[Any] = [_key(name) for name in classes]
        keys = keys if all(isinstance(key, float) for key in keys) else list(classes)
        # A recipe lists the positive class last, while most models sort their columns.
        if len(classes) == 2 and keys != sorted(keys):
            raise InputError(
                f"{place} has two columns, and either could be the positive class {classes[1]!r}. "
                "Pass their order as `classes`, or give that class's probability alone."
            )
        return list(range(len(classes)))
    positions = _positions(place, order, classes)
    if sorted(positions) != list(range(len(classes))):
        raise InputError(
            f"{place} has columns for {listing(map(str, order))}. "
            f"Give one for each of {listing(classes)}."
        )
    return [positions.index(position) for position in range(len(classes))]


def _numbers(place: str, values: Array) -> Floats:
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{place} holds values that are not numbers. Correct them.") from None
    if len(bad := np.argwhere(~np.isfinite(numbers))):
        raise InputError(
            f"{place}, row {bad[0][0] + 1}: the value is missing or infinite. "
            "Fill it in, or leave out that row."
        )
    return numbers


def _probabilities(place: str, values: Floats) -> Floats:
    fix = "A recipe takes probabilities: convert logits or percentages first."
    if len(bad := np.argwhere((values < -_ROUNDING) | (values > 1 + _ROUNDING))):
        raise InputError(
            f"{place}, row {bad[0][0] + 1}: {values[tuple(bad[0])]:g} is not between 0 and 1. {fix}"
        )
    if values.ndim == 2 and (off := np.abs(values.sum(1) - 1) > _SUM_TOLERANCE).any():
        row = int(off.argmax())
        raise InputError(
            f"{place}, row {row + 1}: the values sum to {values[row].sum():.4g}, not 1. {fix}"
        )
    return values.clip(0, 1)
