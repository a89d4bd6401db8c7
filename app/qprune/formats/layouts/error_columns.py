"""Columns that are made from a model and the labels: residuals, errors, losses and flags."""

import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints
from qprune.errors import InputError
from qprune.formats.layouts.sample import Sample, correlation, standardised
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column

ERROR_HEADER = re.compile(r"(^|[_.])(resid(uals?)?|err(ors?)?|(in)?correct)$")
_ERROR_WORD = re.compile(r"(^|[_.])(res(id(uals?)?)?|err(ors?)?|diff|delta|correct|hit)($|[_.])")
_MODEL_WORD = re.compile(r"pred|prob|hat|oof|forecast|score")

_UNEXPLAINED = 0.01
"""An error leaves under this share of what the labels alone or the model alone leave of it."""
_NEARLY = 0.1
_RANK_CORRELATION = 0.8
"""Two columns can also correlate closely because both are wild on one row."""
_SPARE_BITS = 7
"""A column must hold this much more information than would fit one of the errors by chance."""
_BLOCK = 256


def find_errors(sample: Sample) -> Iterator[tuple[Column, str]]:
    """Each column that is, up to its scale and sign, some model's error."""
    near = _explained(sample)
    pairs = {pair for pair, share in near.items() if share < _UNEXPLAINED}
    found: dict[Column, Column] = {}
    if pairs:
        both_ways = {(column, model) for column, model in pairs if (model, column) in near}
        # In label − prediction = residual, the values alone do not say which is which.
        for pair in sorted(both_ways, key=lambda pair: [column.name for column in pair]):
            if not found.keys() & pair and not sample.kept.issuperset(pair):
                error, model = _error_first(*pair, sample)
                found[error] = model
        one_way = [(c, p) for c, p in pairs - both_ways if p not in found]
        errors = {column for column, _ in one_way}
        found |= {column: model for column, model in one_way if model not in errors}
    found |= _errors_of_class_columns(sample)
    for column in sample.columns:
        if column in found and column not in sample.kept:
            name = found[column].name or "the predictions"
            yield column, f"an error or loss computed from the labels and {name!r}"


def _explained(sample: Sample) -> dict[tuple[Column, Column], float]:
    """Each column and model whose error nearly equals it, with the share that it leaves."""
    z = standardised(sample.values)
    found: dict[tuple[Column, Column], float] = {}
    predictions = _without_percentages(sample)
    forms = [standardised(form) for y in _targets(sample) for form in _forms(y, predictions)]
    by_labels = 1 - (z @ standardised(sample.y)) ** 2
    # Single precision is enough to rule out nearly every pair, and several times as fast.
    rough, least = z.astype(np.float32), np.sqrt(1 - _NEARLY * by_labels) - 1e-5
    for form, start in product(forms, range(0, len(z), _BLOCK)):
        fits = np.abs(rough[start : start + _BLOCK] @ form.T.astype(np.float32))
        for c in (start + np.flatnonzero(fits.max(1) > least[start : start + _BLOCK])).tolist():
            left = np.minimum(by_labels[c], 1 - (z @ z[c]) ** 2)
            unexplained = 1 - (form @ z[c]) ** 2 + 1e-12
            for p in np.flatnonzero(unexplained < _NEARLY * left).tolist():
                if _is_no_chance(sample, c, form[p], len(z) ** 2 * len(forms)):
                    pair = sample.columns[c], sample.columns[p]
                    found[pair] = min(found.get(pair, 1), unexplained[p] / left[p])
    return found


def _without_percentages(sample: Sample) -> Floats:
    values = sample.values
    are_percent = (values.min(1) >= 0) & (values.max(1) > 50) & (values.max(1) <= 100)
    return values / np.where(are_percent & (len(sample.classes) == 2), 100, 1)[:, None]


def _is_no_chance(sample: Sample, column: int, error: Floats, trials: int) -> bool:
    values = sample.values[column]
    classes = sample.y if sample.has_classes else np.zeros(len(values))
    alike, of_class = _counts(classes + 1j * values), _counts(classes)
    if np.log2(of_class / alike).sum() < np.log2(trials) + _SPARE_BITS:
        return False
    return abs(correlation(_ranks(values), _ranks(error.round(12)))) > _RANK_CORRELATION


def _counts(values: Array) -> Ints:
    """How often each row's value occurs."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[codes]


def _ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2


def _targets(sample: Sample) -> list[Floats]:
    """What a prediction may be subtracted from: the label, or either class's indicator."""
    if len(sample.classes) != 2 or (not sample.has_words and np.isin(sample.y, (0, 1)).all()):
        return [sample.y]
    second = 1.0 * (sample.y == sample.y.max())
    return [second, 1 - second, *([] if sample.has_words else [sample.y])]


def _forms(y: Floats, predictions: Floats) -> Iterator[Floats]:
    error = y - predictions
    size = np.abs(error)
    yield from (error, size, size**2, 1.0 * (size > 0.5))
    if np.abs(y).min() > 1e-30:
        yield from (error / y, size / np.abs(y))
    elif np.isin(y, (0, 1)).all():
        yield np.log((1 - size).clip(1e-15))


def _errors_of_class_columns(sample: Sample) -> dict[Column, Column]:
    z, found = standardised(sample.values), {}
    needed = 1 - _UNEXPLAINED * (1 - (z @ standardised(sample.y)) ** 2) + 1e-12
    for model in (model for model in sample.models if model.width > 1):
        if (both := sample.true_and_wrong(model, sample.rows)) is not None:
            p_true, wrong = np.nan_to_num(np.array(both, np.float64)).clip(-1e30, 1e30)
            forms = np.array([p_true, (1 - p_true) ** 2, np.log(p_true.clip(1e-15)), wrong])
            forms = standardised(forms)
            for c, form in np.argwhere((z @ forms.T) ** 2 > needed[:, None]).tolist():
                if _is_no_chance(sample, c, forms[form], len(z)):
                    found[sample.columns[c]] = model
    return found


def _error_first(one: Column, other: Column, sample: Sample) -> tuple[Column, Column]:
    """By the options, then the names, and then by which has the labels' mean."""

    def by_name(column: Column, beside: Column) -> tuple[bool, ...]:
        key = header_key(column.name)
        is_longer = key.startswith(f"{header_key(beside.name)}_")
        is_predicted = bool(_MODEL_WORD.search(key))
        return column not in sample.kept, bool(_ERROR_WORD.search(key)), not is_predicted, is_longer

    def bias(column: Column) -> float:
        gaps = sample.values[sample.columns.index(column)] - sample.y
        if sample.labels.numbers is not None and column.numbers is not None:
            gaps = column.numbers.ravel() - sample.labels.numbers.ravel()  # all rows, unweighted
        return float(abs(np.nanmean(gaps)) / (np.nanstd(gaps) or np.inf) * np.sqrt(len(gaps)))

    if (named := by_name(one, other)) != (other_named := by_name(other, one)):
        return (one, other) if named > other_named else (other, one)
    model, error = sorted((one, other), key=bias)
    if not sample.has_words and bias(error) > max(5, 3 * bias(model)):
        return error, model
    raise InputError(
        f"{one.source}: one of {one.name!r} and {other.name!r} seems to be a residual, computed "
        "from the other and the labels. List the one that is not a model in the option "
        "`ignore_columns`."
    )
