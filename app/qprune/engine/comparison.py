"""Losses that rank models with gaps fairly: each pair meets on the rows that both have."""

import numpy as np

from qprune.engine.arrays import Floats

_PRIOR_ROWS = 50
"""A model with this many rows keeps half of its lead on the median model."""
_REFITS, _USUAL_MISFIT = 3, 0.05


def median_of_present(values: Floats, *, lower: bool = False) -> Floats:
    """Over the first axis, skipping NaN. `lower` takes the lower of two middle values."""
    ranked, count = np.sort(values, 0), (~np.isnan(values)).sum(0, keepdims=True)
    low, high = (np.take_along_axis(ranked, at, 0)[0] for at in ((count - 1) // 2, count // 2))
    return np.asarray(low if lower else (low + high) / 2)


def comparable_losses(losses: Floats, shares: Floats, rows: Floats) -> Floats:
    """The mean loss that each model would probably have on all the rows.

    `losses` and `shares` are [models, sets of rows]: the mean loss on a set, which must be finite,
    and how much of the set the model has. `rows` is the size of each set.
    """
    held = shares * rows
    counts, totals, common = held.sum(1), (losses * held) @ shares.T, held @ shares.T
    # One more row on which a pair ties keeps the ratio of its losses finite.
    tie = (totals + totals.T) / (2 * common.clip(1)) + 1e-300
    logs = np.log(totals + tie)
    ratios, weights = logs - logs.T, common
    for _ in range(_REFITS):  # Pairs that a few wild values decide count for less each time.
        laplacian = np.diag(weights.sum(1) * (1 + 1e-6) + 1e-6) - weights
        skill = np.linalg.solve(laplacian, (weights * ratios).sum(1))
        weights = common / (1 + abs(ratios - skill[:, None] + skill) / _USUAL_MISFIT)
    usual = counts >= counts.max() / 2
    own = (losses * held).sum(1)[usual] / counts[usual].clip(1e-300)
    skill -= np.median(skill[usual])
    level, kept = np.median(own / np.exp(skill[usual])), counts / (counts + _PRIOR_ROWS)
    # Few rows are no reason to think better of a model.
    shrunken = np.maximum(skill, skill * kept / max(kept.max(), 1e-300))
    # However lucky, so few rows never put a model ahead of all those that have many.
    is_rare = ~usual & (counts < _PRIOR_ROWS)
    shrunken[is_rare] = shrunken[is_rare].clip(shrunken[usual].min() + 1e-3)
    return np.asarray(level * np.exp(np.where(counts > 0, shrunken, shrunken.max() + 1)))
