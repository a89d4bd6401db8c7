"""Whether some batches differ from others, by more than chance and by enough to matter.

Each test takes two pools, and gives a distance that is above 1 if they differ. Pools are sums, so
they add up, and leading axes test many at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats
from qprune.engine.batches.profiles import TINY, Means
from qprune.engine.batches.regimes import ENOUGH_ROWS
from qprune.engine.comparison import median_of_present

_LOSS_CHANGE, _ODDS_CHANGE = np.log(1.2), np.log(1.5)
_LEAST_LOSS_CHANGE = np.log(1.05)
_LOSS_ERRORS, _LABEL_ERRORS, _MODEL_ERRORS = 3.0, 3.7, 4.0
"""Standard errors. The more classes or models are tested, the further one strays by chance."""
_LEAST_ERRORS = 1.5


class Pool(NamedTuple):
    """`Means` over several batches."""

    rows: Floats
    mean: Floats
    variance: Floats
    swing: Floats


def as_sums(batches: Sequence[Means]) -> Floats:
    """[batches, columns, 6]: terms that `pool` reads once they are added over batches."""
    mean, variance, swing = np.stack([(b.mean, b.variance, b.swing) for b in batches], axis=1)
    rows = np.array([[b.rows] for b in batches]) * np.ones_like(mean)
    terms = [rows, rows * mean, rows * mean**2, rows * variance, rows * swing, np.ones_like(mean)]
    return np.stack(terms, axis=-1)


def pool(sums: Floats) -> Pool:
    rows, total, squares, variance, swing, batches = (sums[..., term] for term in range(6))
    mean, variance = total / rows, variance / rows
    between = np.maximum(squares / rows - mean**2, 0)
    beyond_chance = np.maximum(between - (batches - 1) * variance / rows, 0)
    return Pool(rows, mean, variance + between, swing / rows + beyond_chance)


def _loss_change(past: Pool, new: Pool, notable: Floats = _LOSS_CHANGE) -> tuple[Floats, Floats]:
    """The log of the ratio of the losses, and the change in standard errors."""
    before, after = past.mean + TINY, new.mean + TINY
    change = np.log(after / before)
    old, now = past.variance / before**2, new.variance / after**2
    # Rare large losses may be missing from either side, which then looks surer than it is.
    # Weak models, for which a smaller change is notable, are never sure enough to have those.
    least = np.maximum(np.where(change > 0, np.sqrt(old * now), old), notable / _LOSS_CHANGE / 2)
    of_past, of_new = np.maximum(old, least) / past.rows, np.maximum(now, least) / new.rows
    error = np.sqrt(of_past + of_new + past.swing / before**2)
    # A few easy rows can have a loss near 0, which a logarithm would put infinitely far away.
    return change, np.where(change > 0, change, 2 * np.expm1(change / 2)) / error


def _moved(past: Floats, new: Floats, errors_needed: float, notable: Floats) -> Floats:
    """How far a model's loss has risen, or fallen. The columns are its loss and its standing."""
    change, errors = _loss_change(pool(past[..., 0, :]), pool(new[..., 0, :]), notable)
    old, now = pool(past[..., 1, :]), pool(new[..., 1, :])
    rows = 1 / (1 / old.rows + 1 / now.rows)
    error = np.sqrt(np.maximum(old.variance, now.variance) / rows + old.swing + TINY)
    shift = (abs(now.mean - old.mean) - 1 / rows).clip(0) / error  # less what one row can do
    # The standing shows best that a model has changed, but its loss must still lean that way.
    errors = abs(errors)
    evidence = np.minimum(np.maximum(shift, errors) / errors_needed, errors / _LEAST_ERRORS)
    return np.asarray(np.sign(change) * np.minimum(abs(change) / notable, evidence))


def one_model(past: Floats, new: Floats) -> Floats:
    """How far a loss has moved, both in itself and beside the median's, which is a third column."""
    change = _loss_change(pool(past[..., ::2, :]), pool(new[..., ::2, :]))[0]
    moved = _moved(past, new, _MODEL_ERRORS, _LOSS_CHANGE)
    beside = (change[..., 0] - change[..., 1]) * np.sign(moved) / _LOSS_CHANGE
    return np.asarray(np.minimum(abs(moved), beside.clip(0)))


def all_models(
    past: Floats, new: Floats, shares: Floats, unrelated: Bools | bool = False
) -> Floats:
    """How far most models' losses have risen, or fallen. Each has the two columns of `_moved`.

    A weak model has little to lose, so half of its lead on the past `shares` of the classes counts.
    Where the new labels are `unrelated` to every model, one is enough: the rest may be broken.
    """
    models = past.shape[-2] // 2
    past, new = (own.reshape(*own.shape[:-2], models, 2, own.shape[-1]) for own in (past, new))
    # Only the models that have enough rows on both sides have a say.
    rows = np.minimum(past[..., 0, 0], new[..., 0, 0])
    has_say = rows >= np.minimum(ENOUGH_ROWS, rows.max(-1, keepdims=True) / 2)
    entropy = -(shares * np.log(shares.clip(TINY, 1))).sum(-1, keepdims=True) * (
        shares.shape[-1] > 1
    )
    lead = np.log((entropy + TINY) / (pool(past[..., 0, :]).mean + TINY))
    notable = np.where(lead > 0, np.clip(lead / 2, _LEAST_LOSS_CHANGE, _LOSS_CHANGE), _LOSS_CHANGE)
    moved = np.moveaxis(np.where(has_say, _moved(past, new, _LOSS_ERRORS, notable), np.nan), -1, 0)
    lower, upper = median_of_present(moved, lower=True), -median_of_present(-moved, lower=True)
    return np.asarray(np.where(unrelated, np.nanmax(moved, 0), lower).clip(0) + upper.clip(None, 0))


def labels(past: Floats, new: Floats) -> Floats:
    """How far the share of any class has moved."""
    old, now = pool(past), pool(new)
    # Anscombe's transform gives a share the same variance however rare it is.
    before, after = ((p.mean * p.rows + 3 / 8) / (p.rows + 3 / 4) for p in (old, now))
    angle = 2 * abs(np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
    spread = before * (1 - before)
    variance = np.maximum(old.variance / spread, 1) * (1 / old.rows + 1 / now.rows)
    errors = angle / np.sqrt(variance + old.swing / spread)
    # The offsets alone must not part a small batch from a large one.
    errors *= abs(now.mean - old.mean) * np.maximum(old.rows, now.rows) > 1
    odds = abs(np.log(after / (1 - after) * (1 - before) / before))
    return np.asarray(np.minimum(odds / _ODDS_CHANGE, errors / _LABEL_ERRORS).max(-1))
