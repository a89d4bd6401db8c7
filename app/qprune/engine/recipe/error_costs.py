"""Error costs as a list of those that differ from the usual: 1 for an error, and 0 otherwise."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qprune.engine.arrays import Floats, row_blocks


class ListedCosts:
    """A recipe's `ErrorCost` entries as arrays, in the order of the predicted class."""

    def __init__(self, entries: Iterable[Any]) -> None:
        table = np.array(sorted((e.predicted, e.true, e.cost) for e in entries)).reshape(-1, 3)
        self.predicted, self.true = table[:, :2].T.astype(np.intp)
        self.extra = table[:, 2] - (self.true != self.predicted)
        self.columns, self.starts = np.unique(self.predicted, return_index=True)

    def expected(self, probabilities: Floats) -> Floats:
        """[rows, classes]: the expected cost of each decision, less 1."""
        costs = -probabilities
        for rows in row_blocks((len(costs), len(self.true) + 1)):
            terms = probabilities[rows, self.true] * self.extra
            costs[rows, self.columns] += np.add.reduceat(terms, self.starts, 1)
        return costs
