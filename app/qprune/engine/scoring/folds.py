"""Splitting and resampling rows without looking ahead in time, and with groups kept apart."""

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.library import Library

FOLDS = 5


def folds(library: Library, seed: int) -> list[tuple[Ints, Ints]]:
    """Pairs of training and held-out rows, among the rows that have weight.

    With times, each fold trains on the past alone. One with no label to train on yet is left out.
    """
    rows = np.flatnonzero(library.row_weights)
    if library.times is not None:
        part = _periods(library.times[rows])
        pairs = [(rows[part < i], rows[part == i]) for i in range(1, FOLDS + 1)]
        pairs = _without_shared_groups(library, [pair for pair in pairs if len(pair[1])])
        pairs = [(known_before(library, past, held), held) for past, held in pairs]
    else:
        part = _dealt(library, rows, np.random.default_rng(seed))
        pairs = [(rows[part != i], rows[part == i]) for i in range(FOLDS)]
    return [(training, held) for training, held in pairs if len(training) and len(held)]


def known_before(library: Library, past: Ints, later: Ints) -> Ints:
    """Those of the `past` rows whose labels were known when the first `later` forecast was made."""
    if library.known_at is None or library.times is None or not len(later):
        return past
    return past.compress(library.known_at[past] <= library.times[later].min())


def horizon(library: Library) -> int:
    """The most cutoffs that pass until a forecast's label is known. Above 1, horizons overlap."""
    if library.known_at is None or library.times is None:
        return 1
    return int((library.known_at - library.times)[library.row_weights > 0].max(initial=1))


def _without_shared_groups(
    library: Library, pairs: list[tuple[Ints, Ints]]
) -> list[tuple[Ints, Ints]]:
    """Drop the training rows of held-out groups, if the groups lie apart in time.

    If that would drop most rows, the groups are series that run side by side. New rows will then
    continue those series too, so they stay.
    """
    if (groups := library.groups) is None:
        return pairs
    apart = [(past[~np.isin(groups[past], groups[held])], held) for past, held in pairs]
    kept, total = (sum(len(training) for training, _ in folds) for folds in (apart, pairs))
    return apart if kept >= total / 2 else pairs


def clusterings(library: Library, rows: Ints) -> list[Ints]:
    """Each way to divide the rows into two or more units that vary independently, as codes from 0.

    The units are groups, then short periods; or the rows, if there are neither.
    """
    found = [] if library.groups is None else [_codes(library.groups[rows])]
    if library.times is not None:
        found.append(_short_periods(_codes(library.times[rows]), horizon(library)))
    return [codes for codes in found or [np.arange(len(rows))] if codes.any()]


def _short_periods(times: Ints, horizon: int) -> Ints:
    count = int(times.max()) + 1
    length = max(1, round(count ** (1 / 3)))
    if horizon == 1:
        return times // length
    # Forecasts less than a horizon apart share their surprises. In periods of twice that reach,
    # most such pairs stay together. Two periods are the fewest that show any noise.
    return times * max(2, count // max(length, 2 * (horizon - 1))) // count


def _codes(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _periods(times: Ints) -> Ints:
    """One more run of rows than there are folds. Equal times stay together."""
    codes = _codes(times)
    sizes = np.bincount(codes)
    return np.asarray((sizes.cumsum() - sizes / 2) * (FOLDS + 1) // len(times), np.int64)[codes]


def _dealt(library: Library, rows: Ints, random: np.random.Generator) -> Ints:
    """Deal the rows or groups to the folds in turn, in the order of their labels."""
    units = np.arange(len(rows)) if library.groups is None else _codes(library.groups[rows])
    labels = np.bincount(units, library.labels[rows]) / np.bincount(units)
    order = np.lexsort((random.random(len(labels)), labels))
    part = np.empty(len(labels), np.int64)
    part[order] = np.arange(len(labels)) % FOLDS
    return part[units]
