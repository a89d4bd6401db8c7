"""Members' predictions as models return them, checked and shaped for a recipe with numpy alone.

The readers in `qprune.formats` match classes and check probabilities with this code too.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints, Predictions
from qprune.engine.tasks import LEVEL_TOLERANCE, TASKS
from qprune.errors import InputError, listing

ROUNDING = 1e-6
"""How far outside 0..1 a probability may lie."""
WIDEST_SUM_TOLERANCE = 0.1 + ROUNDING
"""How far from 1 the probabilities of a new row may sum. No upload's may be further off."""

_NUMBER = re.compile(r"[+-]?(\d{1,40}([.,]\d{0,40})?|\.\d{1,40})(e[+-]?\d{1,3})?", re.ASCII)
_TRUTH = {"true": "1", "false": "0"}


def normalise_name(name: str) -> str:
    """A name without its case, its outer spaces and the way its accents are composed."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def parse_decimal(name: str) -> Decimal | None:
    """The number that a name spells, exactly, if it spells one."""
    text = name.strip().lower().replace("\u2212", "-")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def class_key(name: str) -> Decimal | str:
    """What the spellings of one class share: `1`, `+1`, `1.0` and `TRUE` have one key."""
    folded = normalise_name(name)
    value = parse_decimal(_TRUTH.get(folded, folded))
    return folded if value is None else value


def sorted_classes(names: Sequence[str]) -> list[str]:
    """As scikit-learn orders them: numbers by value, words by code point."""
    numeric = all(isinstance(class_key(name), Decimal) for name in names)
    return sorted(names, key=class_key) if numeric else sorted(names)


class Classes:
    """Class names in an order, found by any spelling."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._exact = {name: i for i, name in enumerate(names)}
        self._loose = {class_key(name): i for i, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: str) -> int | None:
        """A class's position. An exact match wins, so that `a` and `A` can be two classes."""
        return self._exact.get(name, self._loose.get(class_key(name)))

    def columns(self, place: str, names: Sequence[str]) -> list[int]:
        """The position of each class among columns that have these names."""
        found = [self.find(name) for name in names]
        if len(found) != len(self) or set(found) != set(range(len(self))):
            raise InputError(
                f"{place} has values for {listing(names)}, but the classes are "
                f"{listing(self.names)}. Give every model one column for each class."
            )
        return [found.index(position) for position in range(len(self))]


def check_probabilities(
    values: Floats, place: Callable[[int], str], fix: str, tolerance: float = WIDEST_SUM_TOLERANCE
) -> Floats:
    """Finite values, [rows] or [rows, classes], as probabilities. `place` names a faulty row."""
    if values.size and (values.min() < 0 or values.max() > 1):
        if len(bad := np.argwhere((values < -ROUNDING) | (values > 1 + ROUNDING))):
            raise InputError(
                f"{place(bad[0][0])}: {values[tuple(bad[0])]:g} is not between 0 and 1, so it is "
                f"not a probability. {fix}"
            )
        values = values.clip(0, 1)
    if values.ndim == 2 and (off := np.abs(values.sum(1) - 1) > tolerance).any():
        row = int(off.argmax())
        raise InputError(
            f"{place(row)}: the probabilities sum to {values[row].sum():.4g}, not 1. {fix}"
        )
    return values


def check_mapping(predictions: Any, members: Sequence[str]) -> None:
    """Refuse predictions that do not name their models."""
    if not hasattr(predictions, "keys"):
        raise InputError(
            f"The predictions are a {type(predictions).__name__}. Give a mapping with the keys "
            f"{listing(members)}."
        )


def member_columns(
    predictions: Mapping[str, Any],
    members: Sequence[str],
    classes: Sequence[str] | None,
    order: Sequence[Any],
    levels: Sequence[float] | None = None,
) -> dict[str, Predictions]:
    """What `Recipe.combine` takes. `order` is that of unnamed class columns, or empty."""
    if missing := [member for member in members if member not in predictions]:
        raise InputError(
            f"The ensemble needs predictions from {listing(missing)}. Add them under that name, "
            "or load the recipe with `rename`."
        )
    columns = {
        m: _quantiles(repr(m), predictions[m], levels)
        if levels
        else member_column(repr(m), predictions[m], classes, order)
        for m in members
    }
    rows = len(columns[members[0]])
    for member, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"{member!r} has {len(column):,} rows but {members[0]!r} has {rows:,}. "
                "Give every model one value for each row."
            )
    return columns


def _array(place: str, given: Any) -> Array:
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(
            f"{place} has rows of different lengths. Make them the same length."
        ) from None


def _quantiles(place: str, given: Any, levels: Sequence[float]) -> Floats:
    """[rows, levels]. A data frame's columns are found by their level, if they name any."""
    values = _array(place, given)
    named = [parse_decimal(header) for header in class_headers(given) or ()]
    if any(name is not None and 0 < name < 1 for name in named):
        gaps = np.abs(np.array(named, float) - np.array(levels)[:, None])
        found = gaps < LEVEL_TOLERANCE
        for level, count in zip(levels, found.sum(1), strict=True):
            if count != 1:
                raise InputError(
                    f"{place} has {count} columns for the quantile {level:g}. Give one for each of "
                    f"{list(levels)}."
                )
        values = values[:, found.argmax(1)]
    elif values.ndim == 1 and len(levels) == 1:
        values = values[:, None]
    if values.shape[1:] != (len(levels),):
        raise InputError(
            f"{place} has the shape {list(values.shape)}. Give [rows, {len(levels)}], for the "
            f"quantiles {list(levels)}."
        )
    return _numbers(place, values)


def member_column(
    place: str,
    given: Any,
    classes: Sequence[str] | None,
    order: Sequence[Any],
    rows: Ints | None = None,
) -> Predictions:
    """One member's numbers, labels or probabilities. `rows` says which, if they are not all."""
    values = _array(place, given)
    if values.dtype.kind == "O" and values.ndim == 1:  # A data frame's column may hold lists.
        values = _array(place, values.tolist())
    if rows is not None and values.dtype.kind == "O":
        _refuse_gaps(place, np.equal(values, np.array(None)), rows)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if not (values.ndim == 1 or (classes and values.shape[1:] == (len(classes),))):
        shapes = f"[rows, {len(classes)}], or [rows]" if classes else "[rows]"
        raise InputError(f"{place} has the shape {list(values.shape)}. Give {shapes}.")
    if classes is None:
        return _numbers(place, values)
    known = Classes(classes)
    if values.ndim == 1 and _are_labels(values, known):
        names, codes = np.unique(values.astype(str), return_inverse=True)
        if None in (found := [known.find(name) for name in names]):
            raise InputError(
                f"{place}: {str(names[found.index(None)])!r} is not one of the classes "
                f"{listing(classes)}. Give each row a class, or a probability for each class."
            )
        task = TASKS["binary" if len(classes) == 2 else "multiclass"]
        return task.from_decisions(np.array(found, np.intp)[codes], len(classes))
    table = check_probabilities(
        _numbers(place, values, rows),
        lambda row: _row(place, row, rows),
        "A recipe takes probabilities: convert logits or percentages first.",
    )
    if table.ndim == 1:
        return table
    headers = class_headers(given) or [str(name) for name in order]
    table = table[:, known.columns(place, headers or _default_order(place, classes))]
    return table[:, 1] if len(classes) == 2 else table


def class_headers(values: Any) -> tuple[str, ...] | None:
    """The headers of a data frame, unless they are only the positions in a bare array."""
    headers = getattr(values, "columns", None)
    unnamed = headers is None or len(headers) == 1 or type(headers).__name__ == "RangeIndex"
    return None if unnamed else tuple(str(header) for header in values.columns)


def _are_labels(values: Array, classes: Classes) -> bool:
    if len(classes) > 2:
        return True
    if values.dtype.kind not in "biuf":
        return values.dtype.kind != "O"
    if values.dtype.kind == "f" and ((values >= 0) & (values <= 1)).all():
        return False
    return all(classes.find(str(value)) is not None for value in np.unique(values))


def _default_order(place: str, classes: Sequence[str]) -> Sequence[str]:
    # A recipe lists the positive class last, while most models sort their columns.
    if len(classes) == 2 and list(classes) != sorted_classes(classes):
        raise InputError(
            f"{place} has two columns, and either could be the positive class {classes[1]!r}. "
            "Pass their order as `classes`, or give that class's probability alone."
        )
    return classes


def _numbers(place: str, values: Array, rows: Ints | None = None) -> Floats:
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{place} holds values that are not numbers. Correct them.") from None
    _refuse_gaps(place, ~np.isfinite(numbers), rows)
    return numbers


def _refuse_gaps(place: str, gaps: Array, rows: Ints | None) -> None:
    if len(bad := np.argwhere(gaps)):
        raise InputError(
            f"{_row(place, bad[0][0], rows)}: the value is missing or infinite. "
            "Fill it in, or leave out that row."
        )


def _row(place: str, row: int, rows: Ints | None) -> str:
    return f"{place}, row {(row if rows is None else rows[row]) + 1}"
