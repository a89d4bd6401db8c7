"""The metrics of one class against the rest that depend only on how the rows are ranked."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints
from qprune.engine.spec.metrics import average_precision, roc_auc

_BINS = 1024


class Curve(NamedTuple):
    """Entry i counts the rows whose value is `values[i]` or more. Entry 0 counts none."""

    values: Floats
    true_positives: Floats
    false_positives: Floats


class Ranking:
    """Makes the curves of predictions for one set of rows."""

    def __init__(self, positive: Bools, weights: Floats) -> None:
        self._rows = slice(None) if weights.all() else np.flatnonzero(weights)
        self._positive, self._weights = positive[self._rows], weights[self._rows]
        self._weighs_alike = bool((self._weights == self._weights[:1]).all())
        self._positives = int(np.count_nonzero(self._positive))

    def roc_auc(self, probabilities: Floats) -> float:
        """If the rows weigh alike, by the Mann-Whitney rank sum, which needs no curve."""
        keys, positives = self._sorted_keys(probabilities[self._rows]), self._positives
        if keys is None or positives in (0, len(keys)):
            return roc_auc(*self.curve(probabilities)[1:])
        ranks = int(np.flatnonzero((keys & 1).astype(np.bool_)).sum())
        # A tie between the classes is a run of negative rows, and then a run of positive ones.
        turns = np.flatnonzero(keys[1:] ^ keys[:-1] == 1) + 1
        tied_negatives = turns - keys.searchsorted(keys[turns - 1])
        tied_positives = keys.searchsorted(keys[turns], "right") - turns
        wins = ranks - positives * (positives - 1) // 2 - int(tied_negatives @ tied_positives) / 2
        return wins / (positives * (len(keys) - positives))

    def average_precision(self, probabilities: Floats) -> float:
        return average_precision(*self.curve(probabilities)[1:])

    def curve(self, values: Floats) -> Curve:
        values, weights = values[self._rows], self._weights
        if (keys := self._sorted_keys(values)) is not None:
            values, positive = (keys >> 1).view(values.dtype)[::-1], (keys & 1)[::-1]
            counted = _ends_of_runs(values)
            hits = positive.cumsum(dtype=np.int64)[counted - 1]
            found, raised = weights[0] * hits, weights[0] * (counted - hits)
        else:
            order = values.argsort()[::-1]
            values, weights = values[order], weights[order]
            counted, of_positives = _ends_of_runs(values), weights * self._positive[order]
            found = of_positives.cumsum()[counted - 1]
            raised = (weights - of_positives).cumsum()[counted - 1]
        return Curve(
            np.concatenate([[np.inf], values[counted - 1]]),
            np.concatenate([[0.0], found]),
            np.concatenate([[0.0], raised]),
        )

    def _sorted_keys(self, values: Floats) -> Array | None:
        """Each value's bits and then its label, in order. That is much quicker than `argsort`.

        Floats without a sign sort as their bits do. None if one has a sign, or the weights differ.
        """
        if not (self._weighs_alike and len(values) and values.min() >= 0):
            return None
        keys: Array = values.view(f"u{values.itemsize}") << 1
        keys |= self._positive
        keys.sort()
        return keys


def _ends_of_runs(values: Floats) -> Ints:
    """The position after each run of equal values."""
    is_last = np.ones(len(values), np.bool_)
    np.not_equal(values[:-1], values[1:], out=is_last[:-1])
    return np.flatnonzero(is_last) + 1


def roc_auc_ceilings(predictions: Floats, models: Ints, labels: Ints, weights: Floats) -> Floats:
    """What each binary model's AUC cannot exceed, from a histogram, which takes no sort.

    Every positive row is taken to beat the negative ones in its own bin.
    """
    ceilings, offsets = np.ones(len(models)), labels.astype(np.intp) * _BINS
    for at, model in enumerate(models):
        cells = (predictions[model] * (_BINS - 1)).astype(np.intp) + offsets
        negatives, positives = np.bincount(cells, weights, 2 * _BINS).reshape(2, _BINS)
        below = negatives.cumsum()
        if pairs := below[-1] * positives.sum():
            ceilings[at] = below @ positives / pairs
    return ceilings


def threshold_of(curve: Curve, cut: int) -> float:
    """A cut-off that exactly the rows of entry `cut` exceed, halfway to the next value."""
    values = curve.values
    if cut == 0:
        return float(values[1] + 1) / 2
    if cut == len(values) - 1:
        return float(values[-1]) / 2 if values[-1] > 0 else -1.0
    middle = (values[cut] + values[cut + 1]) / 2
    return float(middle if middle < values[cut] else values[cut + 1])
