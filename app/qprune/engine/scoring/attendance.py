"""When each model of a library with gaps is there: whether it has stopped, or is often absent."""

import numpy as np

from qprune.engine.library import Library

_LONG_ABSENCE = 0.2
"""A model that lacks this share of the rows at the end has stopped, whatever it did before."""


class Attendance:
    """Rows are taken in the order of their times, or else as they were uploaded."""

    def __init__(self, library: Library) -> None:
        assert library.present is not None
        rows = np.flatnonzero(library.row_weights)
        moments = rows if library.times is None else library.times[rows]
        moments = np.unique(moments, return_inverse=True)[1]
        self.absence = np.ones(len(library.models))
        """The share of the rows that each model lacks, counted from its first."""
        self.stopped = np.ones(len(library.models), bool)
        """Whether it lacks the newest rows, for longer than its earlier gaps would explain."""
        for model, present in enumerate(library.present[:, rows]):
            seen = np.flatnonzero(np.bincount(moments[present]))
            if len(seen):
                self.absence[model] = 1 - present[moments >= seen[0]].mean()
                is_unusual = moments.max() - seen[-1] > 2 * np.diff(seen).max(initial=1)
                self.stopped[model] = is_unusual or (moments > seen[-1]).mean() > _LONG_ABSENCE
