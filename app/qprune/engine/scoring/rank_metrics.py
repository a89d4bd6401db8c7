"""The metrics of one class against the rest that depend only on how the rows are ranked."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats
from qprune.engine.scoring.jit import kernel


class Curve(NamedTuple):
    """Entry i counts the rows whose value is `values[i]` or more. Entry 0 counts none."""

    values: Floats
    true_positives: Floats
    false_positives: Floats


class Ranking:
    """Makes the curves of predictions for one set of rows."""

    def __init__(self, positive: Bools, weights: Floats) -> None:
        sides = np.flatnonzero(positive & (weights > 0)), np.flatnonzero(~positive & (weights > 0))
        self._sides = [(rows, weights[rows]) for rows in sides]
        self._uniform = all((w == w[:1]).all() for _, w in self._sides)
        self._positive = positive.astype(np.uint32)
        self._common_weight = weights[0] if (weights == weights[0]).all() else 0.0

    def corners(self, probabilities: Floats) -> tuple[Floats, Floats]:
        """The true and false positives at enough points to draw the curve."""
        if not self._common_weight:
            return self.curve(np.asarray(probabilities, np.float64))[1:]
        # Floats without their sign sort as their bits do, and that leaves one bit for the label.
        keys = probabilities.view(f"u{probabilities.itemsize}") << 1
        keys |= self._positive
        keys.sort()
        tp, fp = _corners(keys) * self._common_weight
        return tp, fp

    def curve(self, values: Floats) -> Curve:
        sides: list[Floats] = []
        for rows, weights in self._sides:
            side = values.take(rows)
            if self._uniform:  # sorting values is several times as fast as sorting positions
                side.sort()
                sides += side, weights
            else:
                order = side.argsort()
                sides += side[order], weights[order]
        return Curve(*_merge(*sides))


@kernel
def _merge(
    positives: Floats, positive_weights: Floats, negatives: Floats, negative_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    i, j = len(positives) - 1, len(negatives) - 1
    values, tp, fp = np.empty(i + j + 3), np.empty(i + j + 3), np.empty(i + j + 3)
    values[0], tp[0], fp[0] = np.inf, 0.0, 0.0
    n, found, raised = 0, 0.0, 0.0
    while i >= 0 or j >= 0:
        if j < 0 or (i >= 0 and positives[i] >= negatives[j]):
            value = positives[i]
            found += positive_weights[i]
            i -= 1
        else:
            value = negatives[j]
            raised += negative_weights[j]
            j -= 1
        n += value != values[n]
        values[n], tp[n], fp[n] = value, found, raised
    return values[: n + 1], tp[: n + 1], fp[: n + 1]


@kernel
def _corners(keys: Array) -> Floats:
    """[2, points]: the positives and negatives so far, wherever the curve may turn.

    It has no branch on a key, which the processor could not foresee.
    """
    counts, one = np.zeros((2, len(keys) + 1)), np.uint64(1)
    n, found = 1, 0
    for seen in range(1, len(keys) + 1):
        key, following = np.uint64(keys[-seen]), np.uint64(keys[max(len(keys) - seen - 1, 0)])
        found += np.int64(key & one)
        counts[0, n], counts[1, n] = found, seen - found
        # Of equal values the positives come first, so a flat run ends only before a positive.
        n += ((key ^ following) > one) & ((key | following) & one == one) | (seen == len(keys))
    return counts[:, :n]


def threshold_of(curve: Curve, cut: int) -> float:
    """A cut-off that exactly the rows of entry `cut` exceed, halfway to the next value."""
    values = curve.values
    if cut == 0:
        return float(values[1] + 1) / 2
    if cut == len(values) - 1:
        return float(values[-1]) / 2 if values[-1] > 0 else -1.0
    middle = (values[cut] + values[cut + 1]) / 2
    return float(middle if middle < values[cut] else values[cut + 1])
