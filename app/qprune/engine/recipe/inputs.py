"""Members' predictions as models return them, checked and shaped for a recipe with numpy alone.

The readers in `qprune.formats` match classes and check probabilities with this code too.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints, Predictions
from qprune.engine.tasks import LEVEL_TOLERANCE, TASKS
from qprune.errors import InputError, listing

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe

ROUNDING = 1e-6
"""How far outside 0..1 a probability may lie."""
WIDEST_SUM_TOLERANCE = 0.1 + ROUNDING
"""How far from 1 the probabilities of a new row may sum. No upload's may be further off."""
KEEP_ADVICE = 'Set `missing: "keep"` to answer with the models that are present'

Place = Callable[[int], str]
"""Names a row in a message."""

_KEPT_ORDERS = 32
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
        return self._exact[name] if name in self._exact else self._loose.get(class_key(name))

    def columns(self, place: str, names: Sequence[str]) -> list[int]:
        """The position of each class among columns that have these names."""
        found = [self.find(name) for name in names]
        if len(found) != len(self) or set(found) != set(range(len(self))):
            raise InputError(
                f"{place} has values for {listing(names)}, but the classes are "
                f"{listing(self.names)}. Give every model one column for each class."
            )
        columns = {position: column for column, position in enumerate(found)}
        return [columns[position] for position in range(len(self))]


def from_scale(
    values: Floats,
    scale: str | None,
    place: Place,
    fix: str,
    tolerance: float = WIDEST_SUM_TOLERANCE,
) -> Floats:
    """Finite values, [rows] or [rows, classes], as probabilities."""
    if scale == "logits":
        return from_logits(values)
    if scale == "percentages":
        values = values / 100
    if values.size and (values.min() < 0 or values.max() > 1):
        if len(bad := np.argwhere((values < -ROUNDING) | (values > 1 + ROUNDING))):
            raise InputError(
                f"{place(bad[0][0])}: {values[tuple(bad[0])]:g} is not between 0 and 1, so it is "
                f"not a probability. {fix}"
            )
        values = values.clip(0, 1)
    if values.ndim == 1:
        return values
    # `sum` is slow along so short an axis.
    sums = values[:, 0] + values[:, 1] if values.shape[1] == 2 else np.einsum("ij->i", values)
    if (off := (sums > 1 + tolerance) | (sums < 1 - tolerance)).any():
        row = int(off.argmax())
        raise InputError(
            f"{place(row)}: the probabilities sum to {values[row].sum():.4g}, not 1. {fix}"
        )
    return values


class MemberReader:
    """Reads one recipe's members, each as numbers, quantiles, labels or probabilities.

    `scales` says which members give logits, percentages or labels. `order` is that of unnamed
    class columns, unless a call has its own.
    """

    def __init__(self, recipe: "Recipe", scales: Mapping[str, Any], order: Sequence[str]) -> None:
        self.task, self.levels = TASKS[recipe.task], recipe.quantiles
        self.classes, self.negative = Classes(recipe.classes or ()), recipe.negative_members
        self.scales, self.order = scales, tuple(order)
        self._positions: dict[tuple[str, ...], Ints] = {}
        # A recipe lists the positive class last, while most models sort their columns.
        names = list(self.classes.names)
        if not order and (len(names) > 2 or names == sorted_classes(names)):
            self.order = self.classes.names

    def read(self, model: str, given: Any, order: tuple[str, ...], rows: Ints) -> Predictions:
        """Shaped like one model's in a library. `rows` says which rows these are."""
        name, count, scale = repr(model), len(self.classes), self.scales.get(model)

        def place(row: int) -> str:
            return f"{name}, row {rows[row] + 1}"

        values = _array(name, given, place)
        if self.levels:
            headers = class_headers(given) or ()
            return _numbers(name, _quantiles(name, values, headers, self.levels), place)
        if values.dtype.kind == "O":
            _refuse_gaps(np.equal(values, np.array(None)), place)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if not (values.ndim == 1 or (count and values.shape[1:] == (count,))):
            shapes = f"[rows, {count}], or [rows]" if count else "[rows]"
            raise InputError(f"{name} has the shape {list(values.shape)}. Give {shapes}.")
        if not count:
            return _numbers(name, values, place)
        if values.ndim == 1 and are_labels(values, scale, self.classes):
            return self._labels(values, place)
        fix = "A recipe takes probabilities: convert logits or percentages first."
        if scale == "percentages":
            fix = "That is after dividing by 100: give percentages."
        table = from_scale(_numbers(name, values, place), scale, place, fix)
        if table.ndim == 1:
            return 1 - table if model in self.negative else table
        if not (headers := class_headers(given) or order or self.order):
            raise InputError(
                f"{name} has two columns, and either could be the positive class "
                f"{self.classes.names[1]!r}. Pass their order as `classes`, or give that class's "
                "probability alone."
            )
        if headers != self.classes.names:
            table = table.take(self._columns(name, headers), axis=1)
        return self.task.from_probabilities(table)

    def _columns(self, name: str, headers: tuple[str, ...]) -> Ints:
        """Matching many classes takes longer than a formula, so the first few orders are kept."""
        if (positions := self._positions.get(headers)) is None:
            positions = np.array(self.classes.columns(name, headers))
            if len(self._positions) < _KEPT_ORDERS:
                self._positions[headers] = positions
        return positions

    def _labels(self, values: Array, place: Place) -> Predictions:
        names, codes = np.unique(values.astype(str), return_inverse=True)
        if None in (found := [self.classes.find(name) for name in names]):
            row = int((codes == found.index(None)).argmax())
            raise InputError(
                f"{place(row)}: {str(values[row])!r} is not one of the classes "
                f"{listing(self.classes.names)}. Give a class, or a probability for each class."
            )
        return self.task.from_decisions(np.array(found, np.intp)[codes], len(self.classes))


def from_logits(logits: Floats) -> Floats:
    """The sigmoid of [rows], or the softmax of [rows, classes]."""
    return TASKS["binary" if logits.ndim == 1 else "multiclass"].from_link(logits)


def are_labels(values: Array, scale: str | None, classes: Classes) -> bool:
    """Whether one value a row names a class, and is no score. `scale` is that of the upload.

    A model that gave classes at upload may give probabilities now, and the reverse.
    """
    if len(classes) > 2:
        return True
    if values.dtype.kind not in "biuf":
        return values.dtype.kind != "O"
    if scale in ("logits", "percentages"):
        return False
    if ((values >= -ROUNDING) & (values <= 1 + ROUNDING)).all():
        if scale == "probabilities" or (scale is None and values.dtype.kind == "f"):
            return False
        if scale == "labels" and not (values % 1).any():
            return True
    elif scale == "labels":
        return True
    return all(classes.find(str(value)) is not None for value in np.unique(values))


def find_gaps(given: Any) -> Bools:
    """[rows]: where a model's values hold None, an empty text, or a number that is not finite."""
    try:
        values = np.asarray(given)
    except ValueError:
        return np.array([_is_gap(row) for row in given], bool)
    if values.dtype.kind in "biuf":
        if (finite := np.isfinite(values)).all():  # far quicker than row by row
            return np.zeros(values.shape[:1], bool)
        return np.asarray(~finite.all(tuple(range(1, values.ndim))))
    return np.array([_is_gap(row) for row in np.asarray(given, object)], bool)


def _is_gap(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    if np.iterable(cell):
        return any([_is_gap(value) for value in cell] or [True])
    if isinstance(cell, (float, np.floating)):
        return not np.isfinite(cell)
    return cell is None or type(cell).__name__ == "NAType"


def _array(name: str, given: Any, place: Place) -> Array:
    try:
        values = np.asarray(given)
        # A data frame's column may hold lists.
        return np.array(values.tolist()) if values.dtype == object and values.ndim == 1 else values
    except ValueError:
        _refuse_gaps(find_gaps(given), place)
        raise InputError(f"{name} has rows of different lengths. Make them equal.") from None


def _quantiles(name: str, values: Array, headers: Sequence[str], levels: Sequence[float]) -> Array:
    """[rows, levels]. A data frame's columns are found by their level, if they name any."""
    named = [parse_decimal(header) for header in headers]
    if any(level is not None and 0 < level < 1 for level in named):
        gaps = np.abs(np.array(named, float) - np.array(levels)[:, None])
        found = gaps < LEVEL_TOLERANCE
        for level, count in zip(levels, found.sum(1)):
            if count != 1:
                raise InputError(
                    f"{name} has {count} columns for the quantile {level:g}. Give one for each of "
                    f"{list(levels)}."
                )
        values = values[:, found.argmax(1)]
    elif values.ndim == 1 and len(levels) == 1:
        values = values[:, None]
    if values.shape[1:] != (len(levels),):
        raise InputError(
            f"{name} has the shape {list(values.shape)}. Give [rows, {len(levels)}], for the "
            f"quantiles {list(levels)}."
        )
    return values


def class_headers(values: Any) -> tuple[str, ...] | None:
    """The headers of a data frame, unless they are only the positions in a bare array."""
    headers = getattr(values, "columns", None)
    unnamed = headers is None or len(headers) == 1 or type(headers).__name__ == "RangeIndex"
    return None if unnamed else tuple(str(header) for header in values.columns)


def _numbers(name: str, values: Array, place: Place) -> Floats:
    try:
        numbers = values.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{name} holds values that are not numbers. Correct them.") from None
    if not (finite := np.isfinite(numbers)).all():
        _refuse_gaps(~finite, place)
    return numbers


def _refuse_gaps(gaps: Array, place: Place) -> None:
    if gaps.any():
        raise InputError(
            f"{place(np.argwhere(gaps)[0][0])}: the value is missing or infinite. {KEEP_ADVICE}, "
            "fill it in, or leave out that row."
        )
