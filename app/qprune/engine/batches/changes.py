"""Whether some batches differ from others, by more than chance and by enough to matter.

Each test takes two pools, and gives a distance that is above 1 if they differ. Pools are sums, so
they add up, and leading axes test many at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.batches.profiles import TINY, Means

_LOSS_CHANGE, _ODDS_CHANGE = np.log(1.2), np.log(1.5)
_LOSS_ERRORS, _LABEL_ERRORS, _MODEL_ERRORS = 3.0, 3.7, 4.0
"""Standard errors. The more classes or models are tested, the further one strays by chance."""


class Pool(NamedTuple):
    """`Means` over several batches."""

    rows: Floats
    mean: Floats
    variance: Floats
    swing: Floats


def as_sums(batches: Sequence[Means]) -> Floats:
    """[batches, columns, 6]: terms that `pool` reads once they are added over batches."""
    mean, variance, swing = np.array([(b.mean, b.variance, b.swing) for b in batches]).swapaxes(
        0, 1
    )
    rows = np.array([[b.rows] for b in batches]) * np.ones_like(mean)
    terms = [rows, rows * mean, rows * mean**2, rows * variance, rows * swing, np.ones_like(mean)]
    return np.stack(terms, axis=-1)


def pool(sums: Floats) -> Pool:
    rows, total, squares, variance, swing, batches = (sums[..., term] for term in range(6))
    mean, variance = total / rows, variance / rows
    between = np.maximum(squares / rows - mean**2, 0)
    beyond_chance = np.maximum(between - (batches - 1) * variance / rows, 0)
    return Pool(rows, mean, variance + between, swing / rows + beyond_chance)


def loss_change(past: Pool, new: Pool) -> tuple[Floats, Floats]:
    """The log of the ratio of the losses, and the change in standard errors."""
    before, after = past.mean + TINY, new.mean + TINY
    variance = np.maximum(np.maximum(past.variance / before**2, new.variance / after**2), 0.5)
    error = np.sqrt(variance * (1 / past.rows + 1 / new.rows) + past.swing / before**2)
    change = np.log(after / before)
    # A few easy rows can have a loss near 0, which a logarithm would put infinitely far away.
    return change, np.where(change > 0, change, 2 * np.expm1(change / 2)) / error


def all_models(past: Floats, new: Floats) -> Floats:
    """How far most models' losses have moved. It is negative if they have fallen."""
    change, errors = loss_change(pool(past), pool(new))
    moved = np.sign(change) * np.minimum(abs(change) / _LOSS_CHANGE, abs(errors) / _LOSS_ERRORS)
    models, ranked = moved.shape[-1], np.sort(moved)
    return np.asarray(
        ranked[..., (models - 1) // 2].clip(0) + ranked[..., models // 2].clip(None, 0)
    )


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


def one_model(past: Floats, new: Floats) -> Floats:
    """How far a model's loss has moved, both in itself and beside the others'.

    The columns are its loss, the median model's loss, and its standing.
    """
    changes, errors = loss_change(pool(past[..., :2, :]), pool(new[..., :2, :]))
    own, beside = changes[..., 0], changes[..., 0] - changes[..., 1]
    size = np.minimum(abs(own), beside * np.sign(own)).clip(0) / _LOSS_CHANGE
    old, now = pool(past[..., 2, :]), pool(new[..., 2, :])
    rows = 1 / (1 / old.rows + 1 / now.rows)
    error = np.sqrt(np.maximum(old.variance, now.variance) / rows + old.swing + TINY)
    shift = (abs(now.mean - old.mean) - 1 / rows).clip(0) / error  # less what one row can do
    # The standing shows best that a model has changed, but not that its loss has.
    evidence = np.maximum(shift / _MODEL_ERRORS, abs(errors[..., 0]) / _MODEL_ERRORS)
    return np.asarray(np.minimum(np.minimum(size, evidence), abs(errors[..., 0])))
