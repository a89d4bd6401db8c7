"""The library to select on: the rows that are used, without the values that are distrusted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import OneHot, stored
from qprune.engine.library import Library
from qprune.errors import InputError


def trusted(
    library: Library,
    rows: Sequence[int],
    used: Sequence[bool],
    distrusted: Sequence[Sequence[str]],
    *,
    takes_gaps: bool = True,
) -> Library:
    """`rows` has the batches' sizes, and the next two are a `Review`'s.

    Distrusted values become gaps. For a method that takes none, their rows are left out instead.
    """
    batch_of = np.repeat(np.arange(len(rows)), rows)
    # A benched model is no candidate, so it need not cost the others their complete rows.
    doubted = np.array([np.isin(library.models, [*{*own} - library.benched]) for own in distrusted])
    if all(used) and not doubted.any() and library.present is None:
        return library
    gaps = doubted.T[:, batch_of]
    present = ~gaps if library.present is None else library.present & ~gaps
    is_kept = np.array(used)[batch_of] & (present.any(0) if takes_gaps else ~gaps.any(0))
    if is_kept.sum() < 2 and doubted.any():
        raise InputError(
            "Too few rows are left without values that the checks of the batches distrust. Add a "
            "batch, or use the method 'auto'."
        )
    seen = library if is_kept.all() else _renumbered(library.take(np.flatnonzero(is_kept)))
    if not (gaps := gaps[:, is_kept]).any():
        return seen
    values = stored(seen.predictions).copy()
    values[gaps] = len(seen.classes) if isinstance(seen.predictions, OneHot) else np.nan
    return replace(seen.holding(values), sent_whole=library.present is None)


def _renumbered(library: Library) -> Library:
    """With no code left over for a group that has lost all its rows."""
    if library.groups is None:
        return library
    present, groups = np.unique(library.groups, return_inverse=True)
    names = tuple(library.group_names[g] for g in present) if library.group_names else ()
    return replace(library, groups=groups, group_names=names)
