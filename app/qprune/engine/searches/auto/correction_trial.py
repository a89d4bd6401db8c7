"""Whether a blend should have a correction, as held-out folds of its own rows show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, on_rows
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.correction import correction_logits
from qprune.engine.row_metrics import PROBABILITY_FLOOR
from qprune.engine.scoring.folds import clusterings, folds
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.correction import MOST_NUMBERS, fit_correction
from qprune.engine.searches.auto.journal import Journal, Work
from qprune.engine.searches.auto.votes import has_many_classes

_RIDGES = (200.0, 40.0)
"""The next is tried only while the last one lowered the held-out log loss."""
_LEAST_GAIN = 0.01
"""The share of the held-out log loss to remove, which must also be some standard errors."""
_STANDARD_ERRORS = 2.0
_FEWEST_ROWS = 200
_MOST_VALUES = 2**21
"""Of the members. A larger library is sampled."""


class Corrected(NamedTuple):
    recipe: Recipe
    gain: float = 0.0
    """The share of the held-out log loss that its correction removes."""


def corrected(problem: Problem, blend: Recipe, journal: Journal) -> Work[Corrected]:
    """The blend with a correction if that pays on the job's metric, and otherwise as it is.

    The blend has seen the held-out rows and the correction has not, so a doubt goes to the blend.
    """
    task, classes, members = problem.task, len(blend.classes or ()), len(blend.members)
    is_small = (members * classes + 1) * classes <= MOST_NUMBERS and not has_many_classes(problem)
    if not (task.sums_to_one and blend.combiner == "log_linear" and is_small):
        return Corrected(blend)
    assert blend.clip is not None
    rows = _usable_rows(problem, blend)
    if len(rows) < _FEWEST_ROWS:
        return Corrected(blend)
    library = replace(problem.library, predictions=problem.library.predictions[:0]).take(rows)
    labels, weights = library.labels, library.relative_weights
    pairs = folds(library, problem.spec.seed)
    held = np.concatenate([np.empty(0, np.int64), *(own for _, own in pairs)])
    if len(np.unique(labels[held])) < 2 or not (units := clusterings(library, held)):
        return Corrected(blend)
    columns = (np.asarray(on_rows(problem.columns[m.model], rows), float) for m in blend.members)
    logs = [task.to_link(column, blend.clip) for column in columns]
    offset = task.to_link(problem.combine(blend, rows), PROBABILITY_FLOOR)

    def fit(on: Ints, ridge: float) -> Work[Floats]:
        given = [own[on] for own in logs], offset[on], labels[on], weights[on]
        return journal.total(lambda _: fit_correction(*given, ridge), 1)

    def losses(logits: Floats, on: Ints) -> Floats:
        p = task.label_probability(task.from_link(logits[on]), labels[on])
        return np.asarray(-weights[on] * np.log(p.clip(PROBABILITY_FLOOR)))

    best, chosen = offset, None
    for ridge in _RIDGES:
        # `lead` is the gain beyond half of what is needed. Most trials end after two folds.
        logits, lead, needed = offset.copy(), 0.0, _LEAST_GAIN / 2 if chosen is None else 0.0
        for number, (training, own) in enumerate(pairs):
            matrix = yield from fit(training, ridge)
            logits[own] += correction_logits([z[own] for z in logs], matrix)
            lead += ((1 - needed) * losses(best, own) - losses(logits, own)).sum()
            if number and lead <= 0:
                break
        if lead <= 0:
            break
        best, chosen = logits, ridge
    before = losses(offset, held)
    gains = before - losses(best, held)
    noise = max(np.bincount(codes, gains).std(ddof=1) * (codes.max() + 1) ** 0.5 for codes in units)
    if chosen is None or gains.sum() <= max(_LEAST_GAIN * before.sum(), _STANDARD_ERRORS * noise):
        return Corrected(blend)
    # Where rows drift, only the newest fold speaks for new ones.
    for on in [held] if library.times is None else [held, pairs[-1][1]]:
        measure = Measure(library.take(on), problem.measure.metric.name)
        old, new = (measure.score(task.from_link(logits[on])) for logits in (offset, best))
        if not measure.metric.gain(new, old) > 0:
            return Corrected(blend)
    matrix = yield from fit(np.arange(len(rows)), chosen)
    recipe = replace(blend, correction=tuple(map(tuple, matrix.tolist())))
    return Corrected(recipe, float(gains.sum() / before.sum()))


def _usable_rows(problem: Problem, blend: Recipe) -> Ints:
    """Those that have weight and every member."""
    is_usable, present = problem.library.row_weights > 0, problem.library.present
    if present is not None:
        members = problem.limits.find("members", [member.model for member in blend.members])
        is_usable &= present[list(members)].all(0)
    most = _MOST_VALUES // (len(blend.members) * len(blend.classes or ()))
    random = np.random.default_rng(problem.spec.seed)
    return np.sort(random.permutation(np.flatnonzero(is_usable))[:most])
