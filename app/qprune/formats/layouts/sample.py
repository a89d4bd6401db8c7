"""A few rows of a table as numbers, by which its columns are judged."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.recipe.inputs import Classes, class_key, sorted_classes
from qprune.formats.layouts.columns import FEWEST_ROWS, named
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column

_LEAST_SAMPLED, _MOST_SAMPLED = 64, 2000
MOST_FITTED = 150
"""Among more columns, a few are chosen for each fit of the labels."""
_SAMPLED_CELLS = 20_000
_SCANNED_ROWS = 20_000
_MOST_CLASSES = 100


@dataclass
class Sample:
    """Each class has its share of the rows, however rare it is. No value is missing."""

    models: list[Column]
    labels: Column
    kept: set[Column]
    """The models that the sender vouches for."""
    rows: Ints
    classes: Classes
    """Empty if the labels cannot be classes."""
    y: Floats
    """The labels' numbers, or else their positions in `classes`."""
    columns: list[Column]
    """The models that have one value a row."""
    values: Floats
    """[columns, rows]. Words become numbers as the labels do."""

    def __post_init__(self) -> None:
        y, values = self.y, self.values
        self.has_classes, self.is_binary = len(self.classes) > 0, len(self.classes) == 2
        self.has_words = self.labels.numbers is None
        self.positions = {column: c for c, column in enumerate(self.columns)}
        self.errors: Floats = np.square(values - y).mean(1) / (y.var() or 1)
        """Each column's squared error, as a multiple of that of the best constant."""
        self.correlations: Floats = standardised(values) @ standardised(y)
        self.unexplained: Floats = (1 - self.correlations**2).clip(0)
        """The share of each column's variance that a line through the labels leaves."""
        self.is_classes: Bools = (values == values.round()).all(1) & self.has_classes
        """Which columns could be predicted classes."""
        self.is_classes[self.is_classes] = np.isin(values[self.is_classes], y).mean(1) > 0.9

    @cached_property
    def is_varied(self) -> Bools:
        """Which columns vary; a classifier's must do so within the classes, on many rows."""
        spread = np.ptp(self.values, axis=1)
        if not self.is_binary:
            is_often_wrong = np.mean(self.values != self.y, 1) > 0.3
            return np.asarray((spread > 0) & (~self.is_classes | is_often_wrong))
        own = [self.values[:, self.y == label] for label in np.unique(self.y)]
        gaps = np.hstack([np.abs(v - np.median(v, 1, keepdims=True)) for v in own])
        return np.asarray(~self.is_classes & (np.mean(gaps > spread[:, None] / 100, 1) > 0.3))

    def true_and_wrong(self, model: Column, rows: Ints) -> tuple[Floats, Floats] | None:
        """For a model with a column a class: its value for the true class, and whether it errs."""
        own = Classes(model.classes) if model.classes else self.classes
        if model.numbers is None or model.width != len(own):
            return None
        truth, values = self.labels.take(rows).find_classes(own), model.numbers[rows]
        if np.isnan(truth).any():
            return None
        return values[np.arange(len(rows)), truth.astype(int)], 1.0 * (values.argmax(1) != truth)

    def count_errors(self, model: Column) -> float:
        """How many of the first rows a classifier gets wrong."""
        rows = np.arange(min(len(model), _SCANNED_ROWS))
        if model.width > 1:
            found = self.true_and_wrong(model, rows)
            return np.inf if found is None else float(found[1].sum())
        truth, numbers = self.labels.take(rows).find_classes(self.classes), model.numbers
        if numbers is None or not (model.has_fractions or (self.is_binary and self.has_words)):
            return float(np.sum(model.take(rows).find_classes(self.classes) != truth))
        wrong = np.sum((numbers[rows] > 0.5) != truth)
        return float(min(wrong, len(rows) - wrong))


def take_sample(
    models: list[Column], labels: Column, kept: Iterable[str], among: Ints | None = None
) -> Sample | None:
    """None if too few rows are complete. `among` are the only rows to choose from."""
    if labels.width > 1 or not len(labels) or any(len(model) != len(labels) for model in models):
        return None
    wanted = min(max(_SAMPLED_CELLS // len(models), _LEAST_SAMPLED), _MOST_SAMPLED)
    if len(models) <= MOST_FITTED:
        wanted = max(wanted, 7 * len(models))  # enough for a fit on all of them
    rows, classes = _spread_rows(labels, wanted)
    if among is not None:
        rows = among[_spread_rows(labels.take(among), wanted)[0]]
    lone = [model for model in models if model.width == 1]
    values = np.array([_as_numbers(column, rows, classes) for column in (labels, *lone)], float)
    y, values, is_full = values[0], values[1:], _is_usable(values[1:]).mean(1) > 0.5
    complete = _is_usable(values[is_full]).all(0) & _is_usable(y)
    if not (columns := list(compress(lone, is_full))) or complete.sum() < FEWEST_ROWS:
        return None
    rows, y, values = rows[complete], y[complete], values[np.ix_(is_full, complete)]
    return Sample(models, labels, set(named(models, kept)), rows, classes, y, columns, values)


def _is_usable(values: Floats) -> Bools:
    return np.asarray(np.abs(values) < 1e30)


def _spread_rows(labels: Column, wanted: int) -> tuple[Ints, Classes]:
    rows = np.arange(len(labels))[:: len(labels) // _SCANNED_ROWS + 1]
    names, codes = ([], rows) if labels.has_fractions else labels.take(rows).spellings
    if not 1 < len(names) <= min(_MOST_CLASSES, len(rows) / 2):
        return rows[:: len(rows) // wanted + 1], Classes([])
    each, members = -(-wanted // len(names)), (rows[codes == c] for c in range(len(names)))
    chosen = [own[:: len(own) // (each + 1) + 1] for own in members]
    distinct = {class_key(name): name for name in names if not is_missing(name)}
    return np.sort(np.concatenate(chosen)), Classes(sorted_classes(list(distinct.values())))


def _as_numbers(column: Column, rows: Ints, classes: Classes) -> Floats:
    if not column.is_text:
        return np.asarray(column.cells[rows].ravel())
    if (numbers := (column := column.take(rows)).numbers) is not None:
        return numbers
    positions, (names, codes) = column.find_classes(classes), column.spellings
    # Other words can be a flag, such as `right` and `wrong`, or the names of numbered classes.
    are_codes = np.isnan(positions).all() and len(names) in (2, len(classes))
    return codes.astype(np.float64) if are_codes else positions


def standardised(values: Floats) -> Floats:
    """Centred to a length of 1 along the last axis, so that products are correlations."""
    centred = values - values.mean(-1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    is_constant = lengths <= 1e-12 * np.abs(values).max(-1, keepdims=True)
    return np.asarray(centred / np.where(is_constant, np.inf, lengths))
