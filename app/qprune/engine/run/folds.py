"""Splitting and resampling rows without parting a group or looking ahead in time."""

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.library import Library

FOLDS = 5


def folds(library: Library, seed: int) -> list[tuple[Ints, Ints]]:
    """Pairs of training and held-out rows, among the rows that have weight."""
    rows = np.flatnonzero(library.row_weights)
    if library.times is not None:
        part = _periods(library, rows)
        pairs = [(rows[part < i], rows[part == i]) for i in range(1, FOLDS + 1)]
    else:
        part = _dealt(library, rows, np.random.default_rng(seed))
        pairs = [(rows[part != i], rows[part == i]) for i in range(FOLDS)]
    return [(training, held) for training, held in pairs if len(training) and len(held)]


def clusters(library: Library, rows: Ints) -> Ints:
    """Codes from 0 of the units that vary independently: groups, short periods, or rows."""
    if library.groups is not None:
        return _codes(library.groups[rows])
    if library.times is not None:
        times = _codes(library.times[rows])
        return times // max(1, round((times.max() + 1) ** (1 / 3)))
    return np.arange(len(rows))


def _codes(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _periods(library: Library, rows: Ints) -> Ints:
    """One more run of rows than there are folds. A group goes where its mean time falls."""
    assert library.times is not None
    units = _codes((library.times if library.groups is None else library.groups)[rows])
    sizes = np.bincount(units)
    order = np.argsort(np.bincount(units, library.times[rows]) / sizes, kind="stable")
    part = np.empty(len(sizes), np.int64)
    part[order] = (sizes[order].cumsum() - sizes[order] / 2) * (FOLDS + 1) // len(rows)
    return part[units]


def _dealt(library: Library, rows: Ints, random: np.random.Generator) -> Ints:
    """Deal the rows or groups to the folds in turn, in the order of their labels."""
    units = np.arange(len(rows)) if library.groups is None else _codes(library.groups[rows])
    labels = np.bincount(units, library.labels[rows]) / np.bincount(units)
    order = np.lexsort((random.random(len(labels)), labels))
    part = np.empty(len(labels), np.int64)
    part[order] = np.arange(len(labels)) % FOLDS
    return part[units]
