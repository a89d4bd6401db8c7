"""Findings about a library that is valid but probably not what its sender meant."""

import hashlib
from collections import defaultdict
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, OneHot, by_model, row_blocks, stored
from qprune.engine.comparison import comparable_losses
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.row_metrics import RowMetrics
from qprune.engine.tasks import TASKS
from qprune.errors import listing
from qprune.formats.report import Report

_ENOUGH_ROWS = 20
_PROBE_ROWS = 64
"""A few rows clear nearly every model of being constant, a copy or perfect."""
_LEAD_RATIO = 3
"""Honest models lie closer than this ratio of squared errors. A forest gains about 7 in-sample."""
_LUCKY_ROWS = 2
"""Where classes are nearly separable, luck gives a lead of up to this many wrong rows."""
_LEAST_GAP = 0.02
"""Out-of-fold priors run against the labels, significantly but by less probability than this."""

_IN_SAMPLE = (
    "Were the predictions made on the training data? If so, send held-out or out-of-fold "
    "predictions instead."
)
_SYMPTOMS = {
    "perfect": ("leak", "Right on every row: {models}. " + _IN_SAMPLE),
    "ahead": ("leak", "Implausibly far ahead of the rest: {models}. " + _IN_SAMPLE),
    "constant": (
        "constant",
        "The same prediction on every row: {models}. Unless a constant is intended, check how the "
        "predictions were exported.",
    ),
    "inverted": ("inverted", "Clearly worse than chance: {models}. Check {suspect}."),
    "never_negative": (
        "misread",
        "Never under 0.5, although many labels are negative: {models}. The values may be the "
        "probability of the predicted class. If so, send the probability of the positive class "
        "instead, or add a column of predicted classes and set `score_of` to 'predicted_class'.",
    ),
    "far_off": (
        "misread",
        "Far from the labels: {models}. Check that the predictions are in the labels' units. If a "
        "column is not a model, list it in `ignore_columns`.",
    ),
}
"""The code and the message of each."""
_SUSPECTS = {
    "binary": "`positive_class`: the classes look swapped",
    "multiclass": "`classes` and the column order: some classes look swapped",
    "regression": "the sign of the predictions",
}

_Diagnosis = tuple[Floats, dict[str, Bools]]
"""Each model's mean squared error or Brier score, and the models that have each symptom."""


def find_findings(library: Library) -> list[Finding]:
    """What the predictions and the labels show. Rows count by their weights."""
    if library.quantiles:
        # One number a row stands for the model. The levels weigh unequally, so that models which
        # differ only in the width of their intervals are no copies.
        weights = 1 + np.array(library.quantiles)
        centres = np.array([own @ (weights / weights.sum()) for own in stored(library.predictions)])
        library = replace(library, task="regression", predictions=centres, quantiles=())
    shares, models = library.row_weights / library.row_weights.sum(), len(library.models)
    rows, report = round(1 / float(shares @ shares)), Report()
    count = f"{rows} rows" if library.weights is None else f"{rows} effective rows after weighting"
    if rows < _ENOUGH_ROWS:
        message = f"There are only {count}, so the choice of models is mostly chance. Add rows."
        return [Finding(code="few_rows", message=message)]

    diagnose = _diagnose if library.present is None else _diagnose_with_gaps
    errors, symptoms = diagnose(library, shares, models)
    varied = ~symptoms["constant"] & ~np.isnan(errors)
    sound = varied & ~symptoms["inverted"] & ~symptoms["perfect"]
    # In a backtest, a seasonal model may honestly beat the naive ones many times over.
    symptoms["ahead"] = _far_ahead(errors, sound) & (library.known_at is None)
    for symptom, (code, message) in _SYMPTOMS.items():
        if not len(some := np.flatnonzero(symptoms.get(symptom, []))):
            continue
        if code == "leak":
            own = shares if library.present is None else shares * library.present[some].any(0)
            rivals = errors[sound & ~symptoms["ahead"]]
            blocks = not _is_rivalled(library, own / own.sum(), errors[some].min(), rivals)
        else:  # The search steers clear of a bad model, unless there is no other.
            blocks = code != "constant" and len(some) + sum(symptoms["constant"]) == models
        names = [library.models[m] for m in some]
        message = message.format(models=listing(names), suspect=_SUSPECTS[library.task])
        report.warn(code, message, names, blocking=bool(blocks))
    if copies := _find_copies(library, shares, varied):
        more = f"; and {len(copies) - 3} more such sets" if len(copies) > 3 else ""
        message = f"Identical predictions: {'; '.join(map(listing, copies[:3]))}{more}."
        names = [name for group in copies for name in group]
        report.warn("duplicate", f"{message} Was a model exported twice?", names)
    if rows < models:
        message = f"There are only {count} for {models} models, so some will look good by chance."
        advice = "Add rows, or go by the result's `estimate` and not by its `score`."
        report.warn("few_rows", f"{message} {advice}")
    return report.findings


def _counted_rows(shares: Floats) -> tuple[Array, Array | slice]:
    """A few of the rows that have any weight, and all of them."""
    counted = np.flatnonzero(shares)
    probe = counted[:: -(-len(counted) // _PROBE_ROWS)]
    return probe, slice(None) if len(counted) == len(shares) else counted


def _find_copies(library: Library, shares: Floats, among: Bools) -> list[list[str]]:
    # A tool's own ensemble equals its best model whenever it chose only that one.
    groups = [[m for m in np.flatnonzero(among) if library.models[m] not in library.withheld]]
    for rows in _counted_rows(shares):
        alike = defaultdict(list)
        for m in (m for group in groups for m in group):
            alike[hashlib.sha256(stored(library.predictions)[m, rows].tobytes()).digest()].append(m)
        groups = [group for group in alike.values() if len(group) > 1]
    return [[library.models[m] for m in group] for group in groups]


def _diagnose(library: Library, shares: Floats, among: int) -> _Diagnosis:
    """Of a library without gaps, whose models are some of `among`."""
    held, (probe, every) = stored(library.predictions), _counted_rows(shares)
    sample = held[:, probe]
    constant = (sample == sample[:, :1]).reshape(len(held), -1).all(1)
    for m in np.flatnonzero(constant):
        constant[m] = (held[m, every] == sample[m, 0]).all()
    perfect = _right(library, sample, library.labels[probe]).all(1) & ~constant
    for m in np.flatnonzero(perfect):
        perfect[m] = _right(library, held[m, every][None], library.labels[every]).all()
    # The more models there are, the further the unluckiest one strays by chance.
    significance = max(3, np.sqrt(2 * np.log(among)) + 1.5) * float(shares @ shares) ** 0.5
    fit = _fit_classes if TASKS[library.task].sums_to_one else _fit_numbers
    errors, symptoms = fit(library, shares, significance)
    symptoms = {symptom: has & ~constant for symptom, has in symptoms.items()}
    return errors, symptoms | {"constant": constant, "perfect": perfect}


def _diagnose_with_gaps(library: Library, shares: Floats, among: int) -> _Diagnosis:
    """Each model on its own rows. One that has too few shows nothing, and its error is NaN."""
    assert library.present is not None
    present, columns = library.present & (shares > 0), by_model(library.predictions)
    is_judged, squared = present.sum(1) >= _ENOUGH_ROWS, np.zeros(present.shape)
    symptoms = {symptom: np.zeros(among, bool) for symptom in _SYMPTOMS}
    for m in np.flatnonzero(is_judged).tolist():
        rows, own = np.flatnonzero(present[m]), library.predictions.take([m], axis=0)
        alone = replace(library, models=(library.models[m],), predictions=own).take(rows)
        for symptom, has in _diagnose(alone, shares[rows] / shares[rows].sum(), among)[1].items():
            symptoms[symptom][m] = has[0]
        squared[m, rows] = RowMetrics(alone).squared_errors(np.asarray(columns[m])[rows])
    # As if the rows were countless, since a leak must not be shrunken out of sight.
    errors = comparable_losses(squared, 1.0 * (present & is_judged[:, None]), shares * 1e9)
    return np.where(is_judged, errors, np.nan), symptoms


def _right(library: Library, values: Array, labels: Array) -> Array:
    """Which rows each model gets right, from some rows of what the library stores."""
    if isinstance(library.predictions, OneHot):
        return np.asarray(values == labels)
    task = TASKS[library.task]
    # A decision depends on its row alone, so all the models' rows are decided at once.
    decided = task.decide(values.reshape(-1, *values.shape[2:])).reshape(values.shape[:2])
    rounding = np.minimum(1e-7 * np.abs(labels), 1e-4 * labels.std())
    return np.asarray(np.abs(decided - labels) <= rounding)


def _fit_numbers(library: Library, shares: Floats, significance: float) -> _Diagnosis:
    """A model is inverted if its correlation with the labels is below `-significance`."""
    labels, values = library.labels, stored(library.predictions)
    centre = float(shares @ labels)
    weights = np.stack([shares, shares * (labels - centre)])
    variance = weights[1] @ (labels - centre)
    # Single precision is quicker, and enough unless a model is near chance or near perfect.
    has_usual_scale = 1e-20 < variance < 1e20 and centre**2 < 1e6 * variance
    moments = _moments(values, centre, weights.astype(values.dtype if has_usual_scale else float))
    bias, covariance, square = moments
    close = np.minimum(covariance, square - 2 * covariance + variance) - 1e-4 * square
    for m in np.flatnonzero(close < 0.02 * variance) if values.dtype == np.float32 else ():
        moments[:, [m]] = _moments(values[m, None], centre, weights)
    errors = (square - 2 * covariance + variance).clip(0)
    spread = np.sqrt((square - bias**2).clip(0)) * np.sqrt(variance)
    is_opposed = (spread > 1e-6 * square) & (covariance < -significance * spread)
    inverted = is_opposed & (covariance < -_LEAST_GAP * variance)
    if TASKS[library.task].has_threshold:
        inverted |= is_opposed & (abs(bias) > 0.5)  # A swapped rare class has only a small gap.
        too_high = bias > 0.1
        for m in np.flatnonzero(too_high):
            too_high[m] = values[m].min() >= 0.5
        return errors, {"inverted": inverted, "never_negative": too_high}
    far_off = errors > 100 * variance
    for m in np.flatnonzero(far_off):  # on most rows, and not only wildly on a few
        far_off[m] = shares @ (np.square(values[m] - labels) > 100 * variance) > 0.5
    return errors, {"inverted": inverted, "far_off": far_off}


def _moments(values: Array, centre: float, weights: Floats) -> Floats:
    """[3, models]: the centred values summed by both rows of weights, and squared by the first."""
    moments = np.empty((3, len(values)))
    for some in row_blocks(values.shape):
        block = np.subtract(values[some], centre, dtype=weights.dtype)
        moments[:2, some] = block @ weights[0], block @ weights[1]
        moments[2, some] = np.square(block, out=block) @ weights[0]
    return moments


def _fit_classes(library: Library, shares: Floats, significance: float) -> _Diagnosis:
    """A model is inverted if a column follows another class, and neither has its own match."""
    from scipy.sparse import csr_array  # slow to import, and only this task needs it

    classes, models, labels = len(library.classes), len(library.models), library.labels
    by_class = csr_array((shares, (labels, np.arange(len(labels)))), (classes, len(labels)))
    prior = by_class.sum(1)[:, None]
    variance, errors, inverted = prior * (1 - prior), np.empty(models), np.zeros(models, bool)
    for m, values in enumerate(by_model(library.predictions)):
        if isinstance(values, OneHot):  # joint: [class, column]
            joint = csr_array((shares, (labels, values.codes)), (classes, classes)).toarray()
            square = joint.sum(0)
        else:
            joint, square = by_class @ values, shares @ np.square(values)
        errors[m], mean = max(0, square.sum() - 2 * joint.trace() + 1), joint.sum(0)
        covariance = joint - prior * mean
        spread = np.sqrt((variance * (square - mean**2)).clip(0))
        follows = covariance > np.maximum(2 * significance * spread, 5 * _LEAST_GAP * variance)
        lost = covariance.diagonal() < 0
        inverted[m] = follows[np.ix_(lost, lost)].any()
    return errors, {"inverted": inverted}


def _far_ahead(errors: Floats, among: Bools) -> Bools:
    """The minority, if any, that a wide gap parts from the next best model."""
    ranked = np.sort(errors[among])[: (among.sum() + 1) // 2]
    leaders = ranked[:-1][ranked[1:] > _LEAD_RATIO * ranked[:-1]]
    return np.asarray(among & (errors <= leaders.max(initial=-1)))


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
