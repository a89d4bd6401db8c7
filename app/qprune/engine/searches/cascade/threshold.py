"""Spending a budget to its end. Prices of cost move whole bins of rows, so they leave some over.

A learned policy's first decision becomes one threshold of doubt, which can lie anywhere.
"""

from bisect import bisect, bisect_left
from collections.abc import Callable, Mapping

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.recipe.cascade import rule_positions
from qprune.engine.searches.cascade.learning import Subset, Table, Values, bound_above, play


def _first_mask(subsets: Mapping[int, Subset], table: Table) -> int:
    """The first subset that has an answer to stop with."""
    return 0 if subsets[0].regrets is not None else 1 << int(table[0].greedy[0])


def with_threshold(
    subsets: Mapping[int, Subset], table: Table, threshold: float
) -> tuple[Mapping[int, Subset], Table]:
    """Rows stop after the first stage up to this doubt. The others run their bin's best model."""
    first = _first_mask(subsets, table)
    state, (actions, q) = subsets[first], table[first]
    above = bisect(state.bounds, threshold)
    bounds, q = [threshold, *state.bounds[above:]], np.hstack([q[:, :1], q[:, above:]])
    q[0] = -np.inf
    q[0, 0] = np.inf
    state = state._replace(bounds=bounds, bins=rule_positions(bounds, state.doubts))
    return {**subsets, first: state}, table | {first: Values(actions, q)}


def lowest_threshold(
    subsets: Mapping[int, Subset], table: Table, fits: Callable[[Floats], bool]
) -> float | None:
    """The lowest at which the rows' costs fit, if there is one that lets some row go on."""
    state = subsets[_first_mask(subsets, table)]
    costs, doubts = play(*with_threshold(subsets, table, -1.0)).costs, np.sort(state.doubts)

    def fits_from(doubt: float) -> bool:
        return fits(np.where(state.doubts > bound_above(doubt), costs, state.cost))

    threshold = bound_above(doubts[bisect_left(doubts[:-1], True, key=fits_from)])
    return threshold if threshold < doubts[-1] else None
