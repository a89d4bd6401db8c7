"""The metrics of one class against the rest that depend only on how the rows are ranked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints
from qprune.engine.spec.metrics import roc_auc

_BINS = 256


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

    def area(self, formula: Callable[[Floats, Floats], float], probabilities: Floats) -> float:
        """A metric's `area`. If the rows weigh alike, AUC is the Mann-Whitney rank sum."""
        keys = self._sorted_keys(probabilities[self._rows]) if formula is roc_auc else None
        if keys is None or (positives := self._positives) in (0, len(keys)):
            return formula(*self.curve(probabilities)[1:])
        is_positive = (keys.astype(np.uint8) & 1).view(np.bool_)
        ranks = int(is_positive.nonzero()[0].sum())
        # A tie between the classes is a run of negative rows, and then a run of positive ones.
        last = _last_of_runs(keys)
        distinct, lengths = keys.take(last), last + 1
        lengths[1:] -= last[:-1] + 1
        ties = (distinct[1:] ^ distinct[:-1] == 1).nonzero()[0]
        tied_pairs = int(lengths.take(ties) @ lengths.take(ties + 1))
        wins = ranks - positives * (positives - 1) // 2 - tied_pairs / 2
        return wins / (positives * (len(keys) - positives))

    def curve(self, values: Floats) -> Curve:
        values, weights = values[self._rows], self._weights
        if (keys := self._sorted_keys(values)) is not None:
            keys = keys[::-1]
            values = (keys >> 1).view(values.dtype)
            last = _last_of_runs(values)
            hits = (keys.astype(np.int64) & 1).cumsum().take(last)
            found, raised = weights[0] * hits, weights[0] * (last + 1 - hits)
        else:
            order = values.argsort()[::-1]
            values, weights = values.take(order), weights.take(order)
            last, of_positives = _last_of_runs(values), weights * self._positive.take(order)
            found = of_positives.cumsum().take(last)
            raised = (weights - of_positives).cumsum().take(last)
        curve = np.empty((3, len(last) + 1))
        curve[:, 0] = np.inf, 0, 0
        curve[0, 1:], curve[1, 1:], curve[2, 1:] = values.take(last), found, raised
        return Curve(*curve)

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


def _last_of_runs(values: Array) -> Ints:
    """Where each run of equal values ends."""
    is_last = np.ones(len(values), np.bool_)
    np.not_equal(values[:-1], values[1:], out=is_last[:-1])
    return is_last.nonzero()[0]


def roc_auc_ceilings(
    predictions: Floats, labels: Ints, weights: Floats, parts: Sequence[Ints]
) -> Floats:
    """[parts, models]: what each binary model's AUC cannot exceed on each part of the rows.

    One histogram serves them all. A positive row is taken to beat the negative ones in its bin,
    unless the bin has only one value.
    """
    masks = np.zeros(len(labels), np.intp)  # rows that are in the same parts are counted together
    for bit, rows in enumerate(parts):
        masks[rows] |= 1 << bit
    masks, kinds = np.unique(masks, return_inverse=True)
    offsets, has_kind = (2 * kinds + labels) * _BINS, masks >> np.arange(len(parts))[:, None] & 1
    wins, has_kind = np.empty((len(parts), len(predictions))), has_kind.astype(float)
    for model, own in enumerate(predictions):
        bins, examples = (own * (_BINS - 1)).astype(np.intp), np.empty(_BINS, own.dtype)
        examples[bins] = own
        is_tied = np.bincount(bins.compress(own != examples.take(bins)), minlength=_BINS) == 0
        counts = np.bincount(bins + offsets, weights, len(masks) * 2 * _BINS)
        counts = has_kind @ counts.reshape(len(masks), -1)
        negatives, positives = counts[:, :_BINS], counts[:, _BINS:]
        beaten = negatives.cumsum(1) - negatives * (is_tied / 2)
        wins[:, model] = np.einsum("pb,pb->p", beaten, positives)
    pairs = np.array([[np.bincount(labels[rows], weights[rows], 2).prod()] for rows in parts])
    return np.asarray(np.divide(wins, pairs, out=np.ones_like(wins), where=pairs > 0))


def threshold_of(curve: Curve, cut: int) -> float:
    """A cut-off that exactly the rows of entry `cut` exceed, halfway to the next value."""
    values = curve.values
    if cut == 0:
        return float(values[1] + 1) / 2
    if cut == len(values) - 1:
        return float(values[-1]) / 2 if values[-1] > 0 else -1.0
    middle = (values[cut] + values[cut + 1]) / 2
    return float(middle if middle < values[cut] else values[cut + 1])
