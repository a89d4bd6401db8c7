"""The metrics of one class against the rest that depend only on how the rows are ranked."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints
from qprune.engine.scoring.jit import in_place_kernel, kernel
from qprune.engine.spec.metrics import average_precision, roc_auc

_BINS = 2048
_BIN_BITS = 17
"""Of a float32's 23 bits of fraction this leaves 6, so 64 bins span a doubling of the odds."""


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
        self._weighs_alike = (weights == weights[0]).all()

    def roc_auc(self, probabilities: Floats) -> float:
        # A recipe, whose output is float64, can go below 0 if a user gave it a negative weight.
        if not self._weighs_alike or (probabilities.itemsize == 8 and probabilities.min() < 0):
            return roc_auc(*self.curve(probabilities)[1:])
        # Floats without their sign sort as their bits do, and that leaves one bit for the label.
        bits: Array = probabilities.view(np.uint32 if probabilities.itemsize == 4 else np.uint64)
        keys = bits + bits
        keys |= self._positive
        keys.sort()
        return _roc_auc_of_keys(keys)

    def average_precision(self, probabilities: Floats) -> float:
        return average_precision(*self.curve(probabilities)[1:])

    def curve(self, values: Floats) -> Curve:
        sides: list[Floats] = []
        for rows, weights in self._sides:
            side = values.take(rows).astype(np.float64, copy=False)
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
def _roc_auc_of_keys(keys: Array) -> float:
    """By the Mann-Whitney rank sum. Of rows with equal values, the negative ones come first."""
    positives, ranks, tied_pairs, tied_negatives, previous = 0, 0, 0, 0, -1
    for i, key in enumerate(keys):  # with no branch, since labels and ties defy prediction
        value, label = int(np.int64(key)) >> 1, int(np.int64(key)) & 1
        tied_negatives = (tied_negatives & -int(np.int64(value == previous))) + 1 - label
        tied_pairs += tied_negatives & -label
        ranks += i & -label
        positives, previous = positives + label, value
    pairs = positives * (len(keys) - positives)
    return (2 * ranks - positives * (positives - 1) - tied_pairs) / (2 * pairs) if pairs else 0.5


def roc_auc_ceilings(predictions: Floats, models: Ints, labels: Ints, weights: Floats) -> Floats:
    """What each binary model's AUC cannot exceed, from a histogram, which takes no sort."""
    ceilings, cells = np.empty(len(models)), np.empty(len(labels), np.uint32)
    _count_ceilings(predictions, models, labels, weights, cells, np.zeros(2 * _BINS), ceilings)
    return ceilings


@in_place_kernel()
def _count_ceilings(
    p: Floats, models: Ints, labels: Ints, weights: Floats, cells: Array, sums: Floats, out: Floats
) -> None:
    """Every positive row is taken to beat the negative ones in its own bin."""
    tiny = np.float32(1e-30)
    for j, model in enumerate(models):
        for i in range(len(labels)):
            # A float's bits rise with its logarithm, so this difference rises with the odds.
            yes = np.float32(max(np.float32(p[model, i]), tiny)).view(np.int32)
            no = np.float32(max(np.float32(1 - p[model, i]), tiny)).view(np.int32)
            at = int(np.int32(yes - no) >> _BIN_BITS) + _BINS // 2
            cells[i] = 2 * min(max(at, 0), _BINS - 1) + labels[i]
        for i in range(len(labels)):
            sums[cells[i]] += weights[i]
        negatives = positives = beaten = 0.0
        for at in range(_BINS):
            negatives, positives = negatives + sums[2 * at], positives + sums[2 * at + 1]
            beaten += negatives * sums[2 * at + 1]
            sums[2 * at] = sums[2 * at + 1] = 0.0
        out[j] = beaten / (negatives * positives) if negatives * positives else 1.0


def threshold_of(curve: Curve, cut: int) -> float:
    """A cut-off that exactly the rows of entry `cut` exceed, halfway to the next value."""
    values = curve.values
    if cut == 0:
        return float(values[1] + 1) / 2
    if cut == len(values) - 1:
        return float(values[-1]) / 2 if values[-1] > 0 else -1.0
    middle = (values[cut] + values[cut + 1]) / 2
    return float(middle if middle < values[cut] else values[cut + 1])
