"""Findings about a library that is valid but probably not what its sender meant."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Floats, OneHot, by_model, stored
from qprune.engine.comparison import comparable_losses
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.row_metrics import RowMetrics
from qprune.engine.tasks import TASKS
from qprune.errors import listing

_ENOUGH_ROWS = 20
_PROBE_ROWS = 64
"""A few rows clear nearly every model of being constant, a copy or perfect."""
_BLOCK_VALUES = 2**16
_LEAD_RATIO = 3
"""Honest models lie closer than this ratio of squared errors. A forest gains about 7 in-sample."""
_LUCKY_ROWS = 2
"""Where classes are nearly separable, luck gives a lead of up to this many wrong rows."""
_LEAST_GAP = 0.02
"""Out-of-fold priors run against the labels, significantly but by less probability than this."""


class _ModelFits(NamedTuple):
    """One value a model."""

    errors: Floats
    """Mean squared error; for classes, the Brier score."""
    inverted: Array


class _Traits(NamedTuple):
    """What each model shows on its own. All but `errors` are masks."""

    errors: Floats
    constant: Array
    perfect: Array
    inverted: Array
    never_negative: Array
    far_off: Array


def find_findings(library: Library) -> list[Finding]:
    """What the predictions and the labels show. Rows count by their weights."""
    if library.quantiles:
        # One number a row stands for the model. The levels weigh unequally, so that models which
        # differ only in the width of their intervals are no copies.
        weights = 1 + np.array(library.quantiles)
        centres = np.array([own @ (weights / weights.sum()) for own in stored(library.predictions)])
        library = replace(library, task="regression", predictions=centres, quantiles=())
    shares = _as_shares(library.row_weights)
    rows = round(1 / float(shares @ shares))
    count = f"{rows} rows" if library.weights is None else f"{rows} effective rows after weighting"
    if rows < _ENOUGH_ROWS:
        message = f"There are only {count}, so the choice of models is mostly chance. Add rows."
        return [Finding(code="few_rows", message=message)]

    task, models = TASKS[library.task], len(library.models)
    found_in = _traits if library.present is None else _traits_with_gaps
    traits = found_in(library, shares, models)
    errors = traits.errors
    constant, perfect, inverted, never_negative, far_off = map(np.flatnonzero, traits[1:])
    varied = np.flatnonzero(~traits.constant)
    rest = np.setdiff1d(varied, [*inverted, *perfect, *np.flatnonzero(np.isnan(errors))])
    held, (probe, every) = stored(library.predictions), _counted_rows(shares)
    # A tool's own ensemble equals its best model whenever it chose only that one.
    offered = [m for m in varied.tolist() if library.models[m] not in library.withheld]
    copies = [
        group
        for alike in _groups((m, held[m, probe].tobytes()) for m in offered if errors[m] >= 0)
        for group in _groups((m, hashlib.blake2b(held[m, every].tobytes()).digest()) for m in alike)
    ]

    def names(some: Array | list[int]) -> list[str]:
        return [library.models[m] for m in some]

    if task.has_threshold:
        check = "Check `positive_class`: the classes look swapped."
    elif task.has_classes:
        check = "Check `classes` and the column order: some classes look swapped."
    else:
        check = "Check the sign of the predictions."
    in_sample = (
        "Were the predictions made on the training data? If so, send held-out or out-of-fold "
        "predictions instead."
    )
    # In a backtest, a seasonal model may honestly beat the naive ones many times over.
    ahead = _far_ahead(errors, rest) if library.known_at is None else rest[:0]
    behind = np.setdiff1d(rest, ahead)
    kinds: list[tuple[str, Array | list[int], str]] = [
        ("leak", perfect, f"Right on every row: {{}}. {in_sample}"),
        ("leak", ahead, f"Implausibly far ahead of the rest: {{}}. {in_sample}"),
        (
            "constant",
            constant,
            "The same prediction on every row: {}. Unless a constant is intended, check how the "
            "predictions were exported.",
        ),
        (
            "inverted",
            inverted,
            f"Every model that varies is worse than chance. {check}"
            if len(inverted) == len(varied) > 1
            else f"Clearly worse than chance: {{}}. {check}",
        ),
        (
            "misread",
            never_negative,
            "Never under 0.5, although many labels are negative: {}. The values may be the "
            "probability of the predicted class. If so, send the probability of the positive "
            "class instead, or add a column of predicted classes and set `score_of` to "
            "'predicted_class'.",
        ),
        (
            "misread",
            far_off,
            "Far from the labels: {}. Check that the predictions are in the labels' units. If a "
            "column is not a model, list it in `ignore_columns`.",
        ),
    ]

    def blocks(code: str, some: Array | list[int]) -> bool:
        if code == "leak":
            own = shares if library.present is None else shares * library.present[some].any(0)
            return not _is_rivalled(library, own / own.sum(), errors[some].min(), errors[behind])
        # The search steers clear of a bad model, unless there is no other.
        return code != "constant" and len(some) == len(varied)

    found = [
        Finding(
            code=code,
            models=names(some),
            message=sentence.format(listing(names(some))),
            blocking=blocks(code, some),
        )
        for code, some, sentence in kinds
        if len(some)
    ]
    if copies:
        shown = "; ".join(listing(names(group)) for group in copies[:3])
        more = f"; and {len(copies) - 3} more such sets" if len(copies) > 3 else ""
        message = f"Identical predictions: {shown}{more}. Was a model exported twice?"
        found.append(
            Finding(code="duplicate", models=names(np.concatenate(copies)), message=message)
        )
    if rows < models:
        message = (
            f"There are only {count} for {models} models, so some will look good by chance. "
            "Add rows, or go by the result's `estimate` and not by its `score`."
        )
        found.append(Finding(code="few_rows", message=message))
    return found


def _as_shares(weights: Floats) -> Floats:
    shares = weights / weights.max()
    return np.asarray(shares / shares.sum())


def _counted_rows(shares: Floats) -> tuple[Array, Array | slice]:
    """A few of the rows that have any weight, and all of them."""
    counted = np.flatnonzero(shares)
    probe = counted[:: -(-len(counted) // _PROBE_ROWS)]
    return probe, slice(None) if len(counted) == len(shares) else counted


def _traits(library: Library, shares: Floats, among: int) -> _Traits:
    """Of a library without gaps, whose models are some of `among`."""
    held, (probe, every) = stored(library.predictions), _counted_rows(shares)
    sample, models = held[:, probe], np.arange(len(held))
    constant = (sample == sample[:, :1]).reshape(len(held), -1).all(1)
    for m in np.flatnonzero(constant):
        constant[m] = (held[m, every] == sample[m, 0]).all()
    perfect = _right(library, sample, library.labels[probe]).all(1) & ~constant
    for m in np.flatnonzero(perfect):
        perfect[m] = _right(library, held[m, every][None], library.labels[every]).all()
    # The more models there are, the further the unluckiest one strays by chance.
    significance = max(3, np.sqrt(2 * np.log(among)) + 1.5) * float(shares @ shares) ** 0.5
    fit = _fit_classes if TASKS[library.task].sums_to_one else _fit_numbers
    errors, inverted = fit(library, shares, significance)
    never_negative = np.isin(models, _never_negative(library, shares, sample, models[~constant]))
    far_off = np.isin(models, _far_off(library, shares, errors, models[~constant]))
    return _Traits(errors, constant, perfect, inverted & ~constant, never_negative, far_off)


def _traits_with_gaps(library: Library, shares: Floats, among: int) -> _Traits:
    """Each model on its own rows. One that has too few shows nothing, and its error is NaN."""
    assert library.present is not None
    present, columns = library.present & (shares > 0), by_model(library.predictions)
    is_judged, masks = present.sum(1) >= _ENOUGH_ROWS, np.zeros((5, among), bool)
    squared = np.zeros(present.shape)
    for m in np.flatnonzero(is_judged).tolist():
        rows, own = np.flatnonzero(present[m]), library.predictions.take([m], axis=0)
        alone = replace(library, models=(library.models[m],), predictions=own).take(rows)
        masks[:, m] = np.ravel(_traits(alone, _as_shares(shares[rows]), among)[1:])
        squared[m, rows] = RowMetrics(alone).squared_errors(np.asarray(columns[m])[rows])
    # As if the rows were countless, since a leak must not be shrunken out of sight.
    errors = comparable_losses(squared, 1.0 * (present & is_judged[:, None]), shares * 1e9)
    return _Traits(np.where(is_judged, errors, np.nan), *masks)


def _is_rivalled(library: Library, shares: Floats, error: float, rivals: Floats) -> bool:
    """Whether a model above suspicion is about as good as one that has this error."""
    task = TASKS[library.task]
    if not (task.has_classes and len(rivals)):
        return False
    prior = np.bincount(library.labels, shares)
    wrong_row = 2 if task.sums_to_one else 1
    # With a rare class even a constant gets few rows wrong, so the rival must be well ahead of it.
    of_constant = wrong_row * (1 - prior @ prior) / 2
    luck = min(_LUCKY_ROWS * wrong_row * (shares @ shares), of_constant / 2)
    return bool(rivals.min() <= max(_LEAD_RATIO * error, luck + error))


def _right(library: Library, values: Array, labels: Array) -> Array:
    """Which rows each model gets right, from some rows of what the library stores."""
    if isinstance(library.predictions, OneHot):
        return np.asarray(values == labels)
    task = TASKS[library.task]
    # A decision depends on its row alone, so all the models' rows are decided at once.
    decided = task.decide(values.reshape(-1, *values.shape[2:])).reshape(values.shape[:2])
    rounding = np.minimum(1e-7 * np.abs(labels), 1e-4 * labels.std())
    return np.asarray(np.abs(decided - labels) <= rounding)


def _groups(keyed: Iterable[tuple[int, bytes]]) -> list[list[int]]:
    groups = defaultdict(list)
    for model, key in keyed:
        groups[key].append(model)
    return [group for group in groups.values() if len(group) > 1]


def _fit_numbers(library: Library, shares: Floats, significance: float) -> _ModelFits:
    """A model is inverted if its correlation with the labels is below `-significance`."""
    centre = float(shares @ library.labels)
    target = library.labels - centre
    variance, predictions = shares @ target**2, stored(library.predictions)
    weights = np.stack([shares, shares * target])
    has_usual_scale = 1e-20 < variance < 1e20 and abs(centre) < 1000 * np.sqrt(variance)
    if predictions.dtype == np.float32 and has_usual_scale:
        # Single precision is quicker, and enough unless a model is near chance or near perfect.
        moments = _moments(predictions, centre, weights.astype(np.float32))
        _, covariance, square = moments
        margin = 0.02 * variance + 1e-4 * square
        close = np.minimum(covariance, square - 2 * covariance + variance) < margin
        for model in np.flatnonzero(close):
            moments[:, model] = _moments(predictions[model, None], centre, weights)[:, 0]
    else:
        moments = _moments(predictions, centre, weights)
    bias, covariance, square = moments
    spread = np.sqrt((square - bias**2).clip(0)) * np.sqrt(variance)
    matters = covariance < -_LEAST_GAP * variance
    if TASKS[library.task].has_threshold:  # a swapped rare class has a small gap, and a large bias
        matters |= np.abs(bias) > 0.5
    errors = (square - 2 * covariance + variance).clip(0)
    return _ModelFits(
        errors, matters & (spread > 1e-6 * square) & (covariance < -significance * spread)
    )


def _moments(predictions: Array, centre: float, weights: Floats) -> Floats:
    """[3, models], in the precision of `weights`: the sums of the centred predictions by each of
    the two rows of weights, and that of their squares by the first.
    """
    models, rows = predictions.shape
    step, moments = max(1, _BLOCK_VALUES // rows), np.empty((3, models))
    room = np.empty((min(step, models), rows), weights.dtype)  # It stays in the processor's cache.
    for start in range(0, models, step):
        own = moments[:, start : start + step]
        block = room[: own.shape[1]]
        np.subtract(predictions[start : start + step], centre, out=block, dtype=block.dtype)
        own[0], own[1] = block @ weights[0], block @ weights[1]
        own[2] = np.square(block, out=block) @ weights[0]
    return moments


def _fit_classes(library: Library, shares: Floats, significance: float) -> _ModelFits:
    """A model is inverted if a column follows another class, and neither has its own match."""
    from scipy.sparse import csr_array  # slow to import, and only this task needs it

    classes, models = len(library.classes), len(library.models)
    by_class = csr_array(
        (shares, (library.labels, np.arange(library.rows))), shape=(classes, library.rows)
    )
    prior = by_class.sum(1)[:, None]
    variance = prior * (1 - prior)
    fits = _ModelFits(np.empty(models), np.zeros(models, dtype=bool))
    for model, values in enumerate(by_model(library.predictions)):
        if isinstance(values, OneHot):  # joint: [class, column]
            joint = csr_array((shares, (library.labels, values.codes)), (classes,) * 2).toarray()
            square = joint.sum(0)
        else:
            joint, square = by_class @ values, shares @ np.square(values)
        fits.errors[model] = max(0, square.sum() - 2 * joint.trace() + 1)
        mean = joint.sum(0)
        covariance = joint - prior * mean
        spread = np.sqrt((variance * (square - mean**2)).clip(0))
        lost = covariance.diagonal() < 0
        follows = (covariance > 2 * significance * spread) & (
            covariance > 5 * _LEAST_GAP * variance
        )
        fits.inverted[model] = follows[np.ix_(lost, lost)].any()
    return fits


def _far_ahead(errors: Floats, models: Array) -> Array:
    """The minority, if any, that a wide gap parts from the next best model."""
    ranked = models[np.argsort(errors[models], kind="stable")]
    for leaders in range((len(ranked) - 1) // 2, 0, -1):
        behind = errors[ranked[leaders]]
        if behind > _LEAD_RATIO * errors[ranked[leaders - 1]]:
            return np.sort(ranked[:leaders])
    return ranked[:0]


def _never_negative(library: Library, shares: Floats, sample: Floats, models: Array) -> list[int]:
    """Binary models that always favour the positive class, and far more than the labels do."""
    if not TASKS[library.task].has_threshold:
        return []
    positive = shares @ library.labels
    return [
        m
        for m in models[sample[models].min(1) >= 0.5]
        if library.predictions[m].min() >= 0.5 and shares @ library.predictions[m] > positive + 0.1
    ]


def _far_off(library: Library, shares: Floats, errors: Floats, models: Array) -> list[int]:
    """Regression models that miss on most rows, not only wildly on a few."""
    if TASKS[library.task].has_classes:
        return []
    labels = library.labels
    limit = 10 * np.sqrt(shares @ (labels - shares @ labels) ** 2)
    return [
        m
        for m in models[errors[models] > limit**2]
        if shares @ (np.abs(library.predictions[m] - labels) > limit) > 0.5
    ]
