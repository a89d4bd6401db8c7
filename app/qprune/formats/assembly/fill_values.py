"""Rows that were never predicted, and still hold the value that their array was filled with."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Floats
from qprune.engine.comparison import median_of_present
from qprune.errors import InputError
from qprune.formats.layouts.joining import MISSING_ADVICE
from qprune.formats.options import Options
from qprune.formats.tables.table import Column, LibraryPart

_FEWEST_ROWS = 5
_SAMPLED_ROWS = 500
_CHANCE = 1e-6


class Block(NamedTuple):
    """A mask of the rows on which every model has `value`."""

    rows: Array
    value: float
    is_sure: bool


def find_filled_rows(part: LibraryPart) -> Block | None:
    """Rows on which the models share a value that can hardly be their prediction."""
    models, labels = [m.numbers for m in part.models if m.numbers is not None], part.roles["label"]
    if not models:
        return None
    is_alone = len(models) == 1 and models[0].ndim == 1
    shared = _shared_values(models)
    values, counts = np.unique([] if is_alone else shared[np.isfinite(shared)], return_counts=True)
    for value in values[np.argsort(-counts)[:3]].tolist():
        rows = shared == value
        if value <= 0 and all(own.ndim > 1 for own in models):
            # Class columns that sum to nothing need no further evidence.
            empty = rows & (models[0][:, 0] == value)
            if empty.any() and not empty.all():
                return Block(empty, value, is_sure=True)
        if (
            len(models) > 1
            and rows.sum() >= max(_FEWEST_ROWS, part.rows / 200)
            and np.isnan(shared[~rows]).sum() > (~rows).sum() / 2
            and any(_stands_out(rows, value, own) for own in models)
            and _ignores_labels(rows, value, labels, models)
        ):
            # A positive value can be a prediction, such as the base rate for rows with no features.
            return Block(rows, value, is_sure=value <= 0)
    # Among models that often give 0, as trees do, only a long run at the start stands out.
    length = int((zero := shared == 0).argmin())
    if length < max(_FEWEST_ROWS, part.rows / 50) or zero[length:].mean() ** length > _CHANCE:
        return None
    rows = np.arange(part.rows) < length
    return Block(rows, 0, is_sure=False) if _ignores_labels(rows, 0, labels, models) else None


def with_zeros_as_gaps(part: LibraryPart, options: Options) -> LibraryPart:
    """Make gaps of the zeros that one model has where the others predict as they do elsewhere."""
    if options.task == "quantile":
        return part
    step = part.rows // _SAMPLED_ROWS + 1
    held = {m: m.numbers for m in part.models if m.numbers is not None}
    sampled = {m: np.abs(own[::step]) for m, own in held.items()}
    sampled = {m: own if own.ndim == 1 else own.max(1) for m, own in sampled.items()}
    models = list(part.models)
    for model, own in sampled.items():
        zero = own == 0
        if not max(_FEWEST_ROWS, len(own) / 50) <= zero.sum() <= len(own) - _FEWEST_ROWS:
            continue
        others = list(islice((v for m, v in sampled.items() if m is not model), 9))
        if not others or model.name in options.keep_columns or not _stands_out(zero, 0, own):
            continue
        usual = median_of_present(np.array(others))
        elsewhere = ~zero & np.isfinite(usual + own)
        if not (elsewhere.any() and np.isfinite(usual[zero]).any()):
            continue
        there, gap = np.nanmedian(usual[zero]), np.median(np.abs(usual - own)[elsewhere])
        is_run = np.ptp(np.flatnonzero(zero)) < zero.sum()
        least = max(0 if is_run else 3 * gap, 0.6 * np.median(usual[elsewhere]))
        if there > least:
            rows = ~held[model].reshape(part.rows, -1).any(1)
            if options.missing == "refuse":
                raise InputError(
                    f"{model.place(int(rows.argmax()))}: this is the first of {rows.sum():,} rows "
                    "on which this model is exactly 0, unlike the others. They look like a fold "
                    f"that was never predicted. Fill them in, {MISSING_ADVICE}. If they are "
                    "predictions, list the model in `keep_columns`."
                )
            cells = held[model].copy()
            cells[rows] = np.nan
            models[models.index(model)] = replace(model, cells=cells)
    return replace(part, models=models)


def _one_value(model: Floats) -> Floats:
    """A value a row: the second of two classes, or what more classes all have, or else NaN."""
    if model.ndim == 1:
        return model
    if model.shape[1] <= 2:
        return model[:, -1]
    values = np.full(len(model), np.nan, model.dtype)
    rows = np.flatnonzero(model[:, 0] == model[:, -1])
    rows = rows[(model[rows] == model[rows, :1]).all(1)]
    values[rows] = model[rows, 0]
    return values


def _shared_values(models: list[Floats]) -> Floats:
    """Each row's value if every model has it, and otherwise NaN. Two models clear most rows."""
    first = _one_value(models[0])
    rows = np.flatnonzero(first == _one_value(models[-1]))
    for model in models[1:-1]:
        if len(rows):
            rows = rows[_one_value(model[rows]) == first[rows]]
    shared = np.full(len(first), np.nan)
    shared[rows] = first[rows]
    return shared


def _stands_out(rows: Array, value: float, model: Floats) -> bool:
    """Whether elsewhere the model hardly gives the value, nor any other nearly as often."""
    size, elsewhere = rows.sum(), _one_value(model)[~rows]
    if (elsewhere == value).sum() > size / 10:
        return False
    counts = np.unique(elsewhere, return_counts=True, equal_nan=False)[1]
    return bool(len(counts) > _FEWEST_ROWS and counts.max() <= size / 3)


def _ignores_labels(rows: Array, value: float, labels: Column, models: list[Floats]) -> bool:
    """Models that rightly agree have found rows of one label, or err little on them."""
    names, codes = labels.spellings
    differs = codes != np.bincount(codes[rows]).argmax()
    if differs[rows].mean() <= differs[~rows].mean() / 2:
        return False
    if labels.numbers is None or len(names) <= 2 or any(model.ndim > 1 for model in models):
        return True
    targets = labels.numbers.ravel().astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        least = min(np.square(model - targets)[~rows].mean() for model in models)
        return bool(np.square(targets[rows] - value).mean() > least / 2)
