"""Dividing a library's rows into those that select an ensemble and those that test it."""

import numpy as np

from qprune.engine.arrays import Array, Ints
from qprune.engine.library import Library
from qprune.engine.scoring.folds import known_before
from qprune.errors import InputError

Split = tuple[Ints, Ints]
"""The selection rows and the test rows."""


def holdout_split(library: Library, share: float, selection_rows: int | None, seed: int) -> Split:
    """Test on this share of the rows. Rows that weigh nothing are on neither side."""
    kept = np.flatnonzero(library.row_weights > 0)
    random = np.random.default_rng([seed, 0])
    groups = kept if library.groups is None else library.groups[kept]
    groups = np.unique(groups, return_inverse=True)[1]
    if selection_rows is not None:
        testing = kept >= selection_rows
        selecting = ~testing
        fix = f"Choose another number of selection rows: there are {library.rows:,} rows."
    elif library.times is not None and library.known_at is not None:
        # Every series goes on, so only the cutoff divides forecasts.
        testing = _is_late(library.times[kept], share)
        selecting = np.isin(kept, known_before(library, kept[~testing], kept[testing]))
        fix = (
            "Only targets that were known at the first test cutoff can select. "
            "Lower the test share, or give more cutoffs."
        )
    elif library.times is not None:
        selecting, testing = _by_time(library.times[kept], groups, share, random)
        fix = "Change the test share, or give rows from more times."
    else:
        strata = library.labels[kept] if library.classes else np.zeros_like(kept)
        testing = _stratified(strata, groups, share, random)
        selecting = ~testing
        fix = "Change the test share, or give more rows or groups."
    for side, rows in (("selection", kept[selecting]), ("test", kept[testing])):
        if len(rows) < 2:
            raise InputError(f"the split leaves fewer than two {side} rows. {fix}")
        if library.classes and len(np.unique(library.labels[rows])) < 2:
            only = library.classes[library.labels[rows[0]]]
            raise InputError(f"every {side} row is of class {only!r}. {fix}")
    return kept[selecting], kept[testing]


def _stratified(classes: Ints, groups: Ints, share: float, random: np.random.Generator) -> Array:
    """Whole groups go to one side. A group counts under its rarest class."""
    rarity = np.bincount(classes).argsort(kind="stable").argsort()[classes]
    sizes = np.bincount(groups)
    strata = np.full(len(sizes), rarity.max())
    np.minimum.at(strata, groups, rarity)
    testing = np.zeros(len(sizes), bool)
    for stratum in np.unique(strata):
        order = random.permutation(np.flatnonzero(strata == stratum))
        middles = sizes[order].cumsum() - sizes[order] / 2
        testing[order] = middles > (1 - share) * sizes[order].sum()
        # Both sides see the class if it has two groups, and the selection does if it has one.
        testing[order[-1]] = True
        testing[order[0]] = False
    return testing[groups]


def _is_late(times: Ints, share: float) -> Array:
    """The latest rows, as near to this share as a cut between two times allows."""
    moments, counts = np.unique(times, return_counts=True)
    cut = np.abs(counts.cumsum()[:-1] - (1 - share) * len(times)).argmin() if len(counts) > 1 else 0
    return np.asarray(times > moments[cut])


def _by_time(
    times: Ints, groups: Ints, share: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """Test on the latest rows. A group that spans the cut keeps its rows on one side only."""
    late = _is_late(times, share)
    spanning = random.permutation(np.intersect1d(groups[late], groups[~late]))
    tested = max(1, min(round(share * len(spanning)), len(spanning) - 1))
    return ~late & ~np.isin(groups, spanning[:tested]), late & ~np.isin(groups, spanning[tested:])
