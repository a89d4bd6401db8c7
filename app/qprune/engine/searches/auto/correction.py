"""A correction: a matrix from the members' centred log-probabilities to the classes.

A blend gets one if held-out folds of its own rows show that it pays.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, on_rows
from qprune.engine.journal import Journal, Work
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import correction_inputs
from qprune.engine.row_metrics import PROBABILITY_FLOOR
from qprune.engine.scoring.folds import clusterings, folds
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.votes import has_many_classes

RIDGE = 200.0
_LOW_RIDGE = 40.0
"""The first fold also tries this, if `RIDGE` lowers its log loss."""
_LEAST_GAIN = 0.01
"""The share of the held-out log loss to remove, which must also be some standard errors."""
_STANDARD_ERRORS = 2.0
_CLEAR_STANDARD_ERRORS = 5.0
"""A lead that needs no further fold."""
_FEWEST_ROWS = 200
_MOST_VALUES = 2**21
"""Of the members. A larger library is sampled."""
_MOST_NUMBERS = 5000
"""In one correction. It has (members × classes + 1) × classes."""
_LBFGS_OPTIONS = {"maxiter": 40, "ftol": 1e-4}


class Corrected(NamedTuple):
    recipe: Recipe
    gain: float = 0.0
    """The share of the held-out log loss that its correction removes."""
    ridge: float = RIDGE


def corrected(problem: Problem, blend: Recipe, journal: Journal) -> Work[Corrected]:
    """The blend with a correction if that pays on the job's metric, and otherwise as it is.

    The blend has seen the held-out rows and the correction has not, so a doubt goes to the blend.
    """
    if not len(rows := _usable_rows(problem, blend)):
        return Corrected(blend)
    task, metric = problem.task, problem.metric
    library = problem.library.labelled(rows)
    labels, weights = library.labels, library.relative_weights
    pairs = folds(library, problem.spec.seed)
    held = np.concatenate([np.empty(0, np.int64), *(own for _, own in pairs)])
    if len(np.unique(labels[held])) < 2 or not (units := clusterings(library, held)):
        return Corrected(blend)
    inputs, offset = _inputs_and_offset(problem, blend, rows)

    def fit(on: Ints | slice, ridge: float) -> Work[Floats]:
        return journal.total(
            lambda _: fit_correction(inputs[on], offset[on], labels[on], weights[on], ridge), 1
        )

    def losses(logits: Floats, on: Ints) -> Floats:
        p = task.label_probability(task.from_link(logits), labels[on])
        return np.asarray(-weights[on] * np.log(p.clip(PROBABILITY_FLOOR)))

    # Groups and times may differ. Another metric, or an incumbent, needs the gain on every row.
    needs_all = library.groups, library.times, problem.spec.incumbent
    may_end_early = metric.name == "log_loss" and all(own is None for own in needs_all)
    logits, before, gains, ridge = offset.copy(), np.empty(0), np.empty(0), RIDGE
    for number, (training, own) in enumerate(pairs):
        logits[own] += inputs[own] @ (yield from fit(training, ridge))
        plain, after = losses(offset[own], own), losses(logits[own], own)
        if number == 0 and after.sum() < plain.sum():
            freer = offset[own] + inputs[own] @ (yield from fit(training, _LOW_RIDGE))
            if (lower := losses(freer, own)).sum() < after.sum():
                logits[own], after, ridge = freer, lower, _LOW_RIDGE
        before, gains = np.append(before, plain), np.append(gains, plain - after)
        lead = gains.sum() - _LEAST_GAIN * before.sum()
        if number and gains.sum() <= _LEAST_GAIN / 2 * before.sum():
            return Corrected(blend)  # most trials end here, after two folds
        if may_end_early and lead > _CLEAR_STANDARD_ERRORS * gains.std() * len(gains) ** 0.5:
            break
    else:
        noise = max(np.bincount(c, gains).std(ddof=1) * (c.max() + 1) ** 0.5 for c in units)
        if lead <= 0 or gains.sum() <= _STANDARD_ERRORS * noise:
            return Corrected(blend)
        # Where rows drift, only the newest fold speaks for new ones.
        for on in [held] if library.times is None else [held, pairs[-1][1]]:
            measure = Measure(library.take(on), metric.name)
            old, new = (measure.score(task.from_link(z[on])) for z in (offset, logits))
            if not metric.gain(new, old) > 0:
                return Corrected(blend)
    matrix = yield from fit(slice(None), ridge)
    recipe = replace(blend, correction=tuple(map(tuple, matrix.tolist())))
    return Corrected(recipe, float(gains.sum() / before.sum()), ridge)


def with_correction(problem: Problem, blend: Recipe, ridge: float) -> Recipe:
    """The blend with a correction that has had no trial, if it can have one."""
    if not len(rows := _usable_rows(problem, blend)):
        return blend
    labels, weights = problem.library.labels[rows], problem.library.row_weights[rows]
    given = *_inputs_and_offset(problem, blend, rows), labels, weights / weights.mean()
    return replace(blend, correction=tuple(map(tuple, fit_correction(*given, ridge).tolist())))


def _inputs_and_offset(problem: Problem, blend: Recipe, rows: Ints) -> tuple[Floats, Floats]:
    """Each class's rows lie together, which makes sums over the classes far quicker."""
    assert blend.clip is not None
    task, columns = problem.task, (on_rows(problem.columns[m.model], rows) for m in blend.members)
    logs = [task.to_link(np.asarray(own, np.float32, order="F"), blend.clip) for own in columns]
    return correction_inputs(logs), task.to_link(problem.combine(blend, rows), PROBABILITY_FLOOR)


def _usable_rows(problem: Problem, blend: Recipe) -> Ints:
    """Those that have weight and every member, or none if the blend cannot have a correction."""
    classes, size = len(blend.classes or ()), len(blend.members)
    is_small = (size * classes + 1) * classes <= _MOST_NUMBERS and not has_many_classes(problem)
    if not (problem.task.sums_to_one and blend.combiner == "log_linear" and is_small):
        return np.empty(0, np.int64)
    is_usable, present = problem.library.row_weights > 0, problem.library.present
    if present is not None:
        is_usable &= present[list(problem.limits.members_of(blend))].all(0)
    most = _MOST_VALUES // (size * classes) if is_usable.sum() >= _FEWEST_ROWS else 0
    random = np.random.default_rng(problem.spec.seed)
    return np.sort(random.permutation(np.flatnonzero(is_usable))[:most])


def fit_correction(
    inputs: Floats, offset: Floats, labels: Ints, weights: Floats, ridge: float
) -> Floats:
    """The `correction` with the least Σ weight × log loss + ridge ‖matrix‖² / 2.

    `inputs` come from `correction_inputs` and `offset` is the blend's logits, both without gaps.
    Row weights should be about 1.
    """
    from scipy.optimize import minimize  # slow to import, and only multiclass jobs need it

    x, w = inputs.T.astype(np.float32, order="C"), weights.astype(np.float32)
    means = x[:-1] @ w / w.sum()
    x[:-1] -= means[:, None]  # or the ridge on the constant would hold back the rest
    start = offset.T.astype(np.float32, order="C")
    at = labels.astype(np.intp) * len(labels) + np.arange(len(labels))

    def softmax(f: Floats) -> tuple[Floats, float]:
        f = f - f.max(0)
        own, p = f.take(at), np.exp(f.clip(-40, 0, out=f), out=f)
        total = p.sum(0)
        p /= total
        return p, float((w * (np.log(total) - own)).sum(dtype=np.float64))

    # In these coordinates the loss curves about equally in all directions, so few steps do.
    p = softmax(start)[0]
    scaled = x * np.sqrt(w * (p * (1 - p)).mean(0))
    curvatures, axes = np.linalg.eigh((scaled @ scaled.T).astype(float))
    basis = axes / np.sqrt(curvatures.clip(0) + ridge)

    def loss(point: Floats) -> tuple[float, Floats]:
        matrix = basis @ point.reshape(len(x), -1)
        errors, value = softmax(start + matrix.T.astype(np.float32) @ x)
        errors.ravel()[at] -= 1
        errors *= w
        slopes = x @ errors.T + ridge * matrix
        return value + ridge * np.square(matrix).sum() / 2, (basis.T @ slopes).ravel()

    zeros = np.zeros(len(x) * len(p))
    found = minimize(loss, zeros, jac=True, method="L-BFGS-B", options=_LBFGS_OPTIONS)
    matrix = basis @ found.x.reshape(len(x), -1)
    matrix[-1] -= means @ matrix[:-1]
    return np.asarray(matrix)
