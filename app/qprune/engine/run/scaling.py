"""Scaled series: a problem in which each series' errors count in that series' own unit."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.library import Library
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.methods import parse_params
from qprune.engine.spec.metrics import METRICS
from qprune.engine.spec.params import AutoParams
from qprune.engine.summary import summarise
from qprune.engine.tasks import TASKS

_LEAST_SCALE = 1e-12
"""As a share of the largest. Squared, it still fits the float32 in which `auto` holds weights."""
_ROUNDING = 1e-9
"""An error below this share of a series' labels is none."""


class ScaledProblem(Problem):
    """The values stay as uploaded and the rows are weighted, so any recipe applies to new rows.

    A fit minimises the task's own loss whatever the metric is, so the library is weighted for that.
    """

    def __init__(self, unscaled: Problem, scales: Floats) -> None:
        self.unscaled, self.scales, library = unscaled, scales, unscaled.library
        weights = Measure(library, unscaled.task.loss, scales).weights
        weighted = replace(library, weights=weights * (library.row_weights.sum() / weights.sum()))
        super().__init__(
            weighted, summarise(weighted), unscaled.spec, unscaled.max_states, unscaled.threads
        )
        self.measure = Measure(library, unscaled.measure.metric.name, scales)


def scaled(problem: Problem) -> Problem:
    """The problem with its series scaled by its own rows alone, if its spec asks for that."""
    if not problem.spec.scale_series or problem.library.groups is None:
        return problem
    return ScaledProblem(problem, row_scales(problem.library, problem.metric.name))


def unscaled(problem: Problem) -> Problem:
    """The inverse of `scaled`."""
    return problem.unscaled if isinstance(problem, ScaledProblem) else problem


def for_search(problem: Problem) -> Problem:
    """The problem to start a search on.

    `auto` mixes absolute losses with squared distances, and no one set of row weights suits both.
    But a weighted average is the same in every unit, so it can be fitted to the divided values.
    """
    if not isinstance(problem, ScaledProblem):
        return problem
    params = parse_params(problem.spec)
    if not isinstance(params, AutoParams) or COMBINERS[str(params.combiner)].recalibrates:
        return problem
    library, values = problem.unscaled.library, problem.predictions
    scales = problem.scales.reshape(-1, *(1 for _ in library.row_shape))
    divided = replace(
        library,
        predictions=np.divide(values, scales, out=np.empty(values.shape, values.dtype)),
        labels=library.labels / problem.scales,
    )
    return problem.changed(divided)


def row_scales(library: Library, metric: str) -> Floats:
    """[rows]: the median over the models of their MAE, or RMSE, on each row's series.

    The labels' own size or spread would be near 0 for a sparse or flat series, which would then
    decide alone.
    """
    assert library.groups is not None
    task, weights, labels = TASKS[library.task], library.relative_weights, library.labels
    power, series = METRICS[metric].error_power, library.groups
    totals = np.bincount(series, weights)

    def mean_size(values: Floats) -> Floats:
        """NaN for a series with no values."""
        by_row = (np.abs(values) ** power).reshape(library.rows, -1).mean(1)
        has = ~np.isnan(by_row)
        sums = np.bincount(series, weights * np.where(has, by_row, 0))
        counts = np.bincount(series, weights * has)
        return np.asarray((sums / np.where(counts > 0, counts, np.nan)) ** (1 / power))

    truth = task.targets(labels, len(library.quantiles))
    sizes = np.array([mean_size(own - truth) for own in library.columns.values()])
    scales = np.nanmedian(np.where(np.isnan(sizes).all(0), 0, sizes), axis=0)
    usable = scales > _ROUNDING * mean_size(labels)
    if not usable.any():
        return np.ones(library.rows)
    # Where the labels never change, most models are all but exact. Dividing by their error would
    # let one other model's slip on that series outweigh all the rest.
    lowest, highest = np.full(len(totals), np.inf), np.full(len(totals), -np.inf)
    np.minimum.at(lowest, series[weights > 0], labels[weights > 0])
    np.maximum.at(highest, series[weights > 0], labels[weights > 0])
    ordinary = usable & (highest > lowest)
    usual = np.median(scales[ordinary if ordinary.any() else usable])
    scales = np.where(ordinary, scales, np.maximum(scales, usual))
    return np.asarray(np.maximum(scales, _LEAST_SCALE * scales.max())[series])
