"""All that the checks need to know of one batch, so that its rows are read only once."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from qprune.engine.arrays import Bools, Floats, Ints, stored
from qprune.engine.comparison import median_of_present
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.row_metrics import RowMetrics
from qprune.engine.tasks import TASKS

TINY = 1e-30
_LEAST_PROBABILITY = 1e-3
_SAMPLE_VALUES, _LEAST_SAMPLE = 2**19, 2000
_MOST_LOSSES, _LEAST_WIDE_SAMPLE = 2**22, 400
"""Thousands of models get a smaller sample, as several arrays hold a value for each loss."""
_TIME_SPANS = 12


class Means(BaseModel):
    """The means of some columns over a batch's rows, and how far they stray by chance."""

    rows: float
    """Effective rows, after weighting and allowing for groups."""
    mean: list[float]
    variance: list[float]
    """Of one effective row."""
    swing: list[float]
    """The variance between spans of time, beyond chance. More rows do not average it out."""


class Profile(BaseModel):
    """The lists follow `models`."""

    rows: int
    models: list[str]
    withheld: list[str]
    alone: list[Finding]
    loss: Means
    """Log loss, absolute error or pinball loss."""
    standing: Means
    """A row's loss, as a share of itself plus the row's median loss. It has no unit or outliers."""
    squared_error: list[float]
    error_rate: list[float]
    labels: Means
    """The share of each class, or of the numbers that are 0."""
    correlation: list[float]
    """With the labels. It is 0 if either is constant, and the others' median without rows."""
    shares: list[float] = []
    """Of the rows, which each model has. Empty without gaps."""


def is_worth_storing(upload: Library) -> bool:
    """Whether to profile it at once. Not if it is small, or if its sample would outgrow it."""
    sampled = min(upload.rows, _LEAST_SAMPLE) * len(upload.models) * int(np.prod(upload.row_shape))
    return stored(upload.predictions).size >= max(_SAMPLE_VALUES, sampled)


def profile(batch: Library, alone: list[Finding]) -> Profile:
    """`alone` is what was found in the batch as if it were a whole dataset."""
    task = TASKS[batch.task]
    sample = batch.take(_sample(batch, len(batch.models) * int(np.prod(batch.row_shape))))
    shares = sample.relative_weights / sample.rows
    targets = task.targets(sample.labels, len(batch.classes or batch.quantiles))
    targets = sample.labels if task.has_levels else targets
    losses, squared, wrong = np.empty((3, len(batch.models), sample.rows))
    present = np.ones(losses.shape, bool) if sample.present is None else sample.present
    correlations = np.full(len(losses), np.nan)
    for model, has in enumerate(present):
        values: Floats = np.asarray(sample.predictions[model], np.float64)
        losses[model] = _losses(sample, values)
        if task.has_levels:  # Narrow intervals must not pass for accuracy.
            values = values.mean(1)
        squared[model] = np.square(values - targets).reshape(sample.rows, -1).sum(1)
        wrong[model] = task.decide(values) != sample.labels
        if has.any():
            ours, theirs = (_unit_vector(own[has], shares[has]) for own in (values, targets))
            correlations[model] = ours @ theirs
    losses[:] = _filled(losses, present, shares)
    median = median_of_present(np.where(present, losses, np.nan), lower=True)
    standing = (losses + TINY) / (losses + median + 2 * TINY)
    kinds = np.arange(len(batch.classes) or 1)
    labelled = _sample(batch, len(kinds))
    alike, held = _design_effect(losses, sample), batch.present
    return Profile(
        rows=batch.rows,
        models=list(batch.models),
        withheld=sorted(batch.withheld),
        alone=alone,
        loss=_means(losses, sample, np.arange(sample.rows), alike),
        standing=_means(standing, sample, np.arange(sample.rows), alike),
        squared_error=(_filled(squared, present, shares) @ shares).tolist(),
        error_rate=(_filled(wrong, present, shares) @ shares).tolist(),
        labels=_means(1.0 * (batch.labels[labelled] == kinds[:, None]), batch, labelled, alike),
        correlation=np.nan_to_num(correlations, nan=np.nanmedian(correlations)).tolist(),
        shares=[] if held is None else (held @ batch.relative_weights / batch.rows).tolist(),
    )


def _filled(losses: Floats, present: Bools, shares: Floats) -> Floats:
    """In each gap: the row's mean loss, times what the model has of that mean on its own rows."""
    if present.all():
        return losses
    known = np.where(present, losses, 0)
    usual = known.sum(0) / present.sum(0)
    ratios = (known @ shares + TINY) / (present @ (usual * shares) + TINY)
    return np.where(present, losses, ratios[:, None] * usual)


def _sample(batch: Library, values_per_row: int) -> Ints:
    """The rows that have any weight and any model, or in a large batch enough of them."""
    rows = np.flatnonzero(batch.row_weights * (batch.present is None or batch.present.any(0)))
    least = min(_LEAST_SAMPLE, max(_LEAST_WIDE_SAMPLE, _MOST_LOSSES // len(batch.models)))
    size = min(len(rows), max(least, _SAMPLE_VALUES // values_per_row))
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def _losses(batch: Library, values: Floats) -> Floats:
    task = TASKS[batch.task]
    if task.has_classes:
        right = task.label_probability(values, batch.labels)
        return np.asarray(-np.log(right.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))
    if task.has_levels:
        return RowMetrics(batch).pinball_losses(values)
    return np.asarray(np.abs(values - batch.labels))


def _means(columns: Floats, batch: Library, rows: Ints, alike: float = 1) -> Means:
    """`columns` is [columns, rows], on those rows of the batch. `alike` rows count as one."""
    shares = batch.row_weights[rows] / batch.row_weights[rows].max()
    shares /= shares.sum()
    count, mean = max(1, 1 / (shares @ shares) / alike), columns @ shares
    deviations = (columns - mean[:, None]) * shares

    def totals(codes: Ints) -> Floats:
        return np.array([np.bincount(codes, own) for own in deviations])

    of_mean, swing = np.square(deviations).sum(1), np.zeros(len(columns))
    if batch.times is not None:
        ranks = np.unique(batch.times[rows], return_inverse=True)[1]
        spans = ranks * _TIME_SPANS // max(ranks.max() + 1, _TIME_SPANS)
        between = (np.square(totals(spans)) / np.bincount(spans, shares)).sum(1)
        swing = (between - spans.max() * of_mean).clip(0)
    if batch.groups is not None:
        groups = np.unique(batch.groups[rows], return_inverse=True)[1]
        of_mean = np.maximum(of_mean, np.square(totals(groups)).sum(1))
    variance = count * of_mean
    return Means(rows=count, mean=mean.tolist(), variance=variance.tolist(), swing=swing.tolist())


def _design_effect(losses: Floats, batch: Library) -> float:
    """How many rows of a group tell as much as one independent row."""
    if batch.groups is None:
        return 1
    grouped, apart = (
        np.array(_means(losses, own, np.arange(batch.rows)).variance) + TINY
        for own in (batch, replace(batch, groups=None))
    )
    return float(np.median(grouped / apart))


def _unit_vector(column: Floats, weights: Floats) -> Floats:
    """The product of two is their weighted correlation."""
    shares = weights / weights.sum()
    column = (column - column[0]).reshape(len(shares), -1)  # A constant becomes exactly 0.
    column = ((column - shares @ column) * np.sqrt(shares)[:, None]).ravel()
    return np.asarray(column / (np.linalg.norm(column) or 1))
