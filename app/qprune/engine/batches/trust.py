"""The library to select on: the rows that are used, without the values that are distrusted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Bools, OneHot, Predictions, stored
from qprune.engine.library import Library

_PROBE_ROWS = 500


def trusted(
    library: Library, rows: Sequence[int], used: Sequence[bool], distrusted: Sequence[Sequence[str]]
) -> Library:
    """`rows` has the batches' sizes, and the other two are a `Review`'s."""
    batch_of = np.repeat(np.arange(len(rows)), rows)
    is_kept = np.array(used)[batch_of] & (library.present is None or library.present.any(0))
    if not is_kept.all():
        kept = np.flatnonzero(is_kept)
        library, batch_of = _renumbered(library.take(kept)), batch_of[kept]
    if not any(distrusted):
        return library
    doubted = np.array([np.isin(library.models, list(names)) for names in distrusted])
    return replace(library, predictions=_without(library, doubted.T[:, batch_of]))


def _renumbered(library: Library) -> Library:
    """With no code left over for a group that has lost all its rows."""
    if library.groups is None:
        return library
    present, groups = np.unique(library.groups, return_inverse=True)
    names = tuple(library.group_names[g] for g in present) if library.group_names else ()
    return replace(library, groups=groups, group_names=names)


def _without(library: Library, gaps: Bools) -> Predictions:
    """Fill the gaps [models, rows] of each model from the one that is most like it elsewhere.

    It can then gain on that model only by its own rows. A median would be a good model in itself.
    """
    given, values = library.predictions, stored(library.predictions).copy()
    withheld = np.isin(library.models, list(library.withheld))
    for model in np.flatnonzero(gaps.any(1)):
        own = np.flatnonzero(~gaps[model])
        probe = own[:: len(own) // _PROBE_ROWS + 1]
        sample = np.asarray(given.take(probe, axis=1), np.float64)
        unlike = np.square(sample - sample[model]).reshape(len(sample), -1).sum(1)
        left = gaps[model].copy()
        for other in np.lexsort((unlike, withheld)):
            filled = left & ~gaps[other]
            values[model, filled] = values[other, filled]
            if not (left := left & ~filled).any():
                break
    return OneHot(values, given.classes) if isinstance(given, OneHot) else values
