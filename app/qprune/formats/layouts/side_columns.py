"""Columns that lie among the models without being any, told by their values."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import listing
from qprune.formats.layouts.bounds import find_bounds
from qprune.formats.layouts.label_leaks import COPY, find_leaks
from qprune.formats.layouts.long_tables import group_codes
from qprune.formats.layouts.sample import FEWEST_ROWS, Sample, correlation, take_sample
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import is_label_header, may_be_label_header, says_prediction

_ERROR_HEADER = re.compile(r"(^|[_.])(resid(uals?)?|err(ors?)?|(in)?correct)$")
_SPREAD = re.compile(
    r"(^|[_.])(std(_?(dev|err))?|stdev|s[de]|var(iance)?|sigma|spread|uncertainty)($|[_.])"
)
_MOST_KEYED = 100
"""A larger mapping or array was built from models, and is not a saved table."""
_MOST_FOLDS = 100
_FEWEST_STEPS = 8
_CLEAR_EVIDENCE = 2.5
"""Standard errors of a correlation with the labels."""
_LUCKY_ERRORS = 3
"""If another model makes this few errors, one that makes none may be honest."""


def without_side_columns(
    models: list[Column], labels: Column, options: Options, report: Report, *, keyed: bool
) -> list[Column]:
    """Leave out what is made from the labels, counters, bounds, spreads and features.

    `keyed` says that the sender listed the columns as models. A perfect one then stays.
    """
    if len(models) < 2 or options.task == "quantile" or (keyed and len(models) > _MOST_KEYED):
        return models
    kept = set(map(normalise_name, options.keep_columns))
    checks = (_copies, find_leaks, _counters, _unlike_predictions, find_bounds)
    sample = take_sample(models, labels, kept)
    for check in (find_leaks, _counters, find_bounds) if keyed else checks:
        found = dict(check(sample)) if sample else {}
        if keyed and sample:
            errors = dict(zip(sample.columns, sample.errors, strict=True))
            found = {column: what for column, what in found.items() if errors[column] > 1e-12}
        if not 0 < len(found) < len(models):
            continue
        _report(found, report)
        models = [model for model in models if model not in found]
        report.record_role("ignored", *(column.name for column in found))
        sample = take_sample(models, labels, kept)
    if options.missing == "keep":
        models = _without_leaks_among_gaps(models, labels, kept, report, keyed=keyed)
    suspects = [m.name for m in models if _ERROR_HEADER.search(header_key(m.name))]
    if suspects := [name for name in suspects if normalise_name(name) not in kept and not keyed]:
        report.warn(
            "leak",
            f"Named like an error, but read as a model: {listing(suspects)}. If it is computed "
            "from the labels, list it in `ignore_columns`. If it is a model, list it in "
            "`keep_columns`.",
            suspects,
            blocking=True,
        )
    return models


def _without_leaks_among_gaps(
    models: list[Column], labels: Column, kept: set[str], report: Report, *, keyed: bool
) -> list[Column]:
    """Few rows may have every model, so each pattern of gaps gets a sample of its own."""
    gaps = {m: np.isnan(m.numbers) for m in models if m.width == 1 and m.numbers is not None}
    patterns = {own.tobytes(): model for model, own in gaps.items()}
    for around in list(patterns.values())[:_MOST_KEYED] if len(patterns) > 1 else ():
        if (sample := take_sample(models, labels, kept, around)) is None:
            continue
        found = {
            column: what
            for column, what in find_leaks(sample)
            if not keyed or sample.errors[sample.positions[column]] > 1e-12
        }
        _report(found, report)
        report.record_role("ignored", *(column.name for column in found))
        models = [model for model in models if model not in found]
    return models


def _report(found: dict[Column, str], report: Report) -> None:
    remedy = "If it is a model, list it in `keep_columns`."
    for column, what in found.items():
        header = re.sub(r"[._]\d+$", "", column.name)  # as pandas marks a repeated header
        if what == COPY and not (is_label_header(header) or may_be_label_header(header)):
            report.warn(
                "leak",
                f"Column {column.name!r} was left out: it is {what}. {remedy}",
                [column.name],
            )
        else:
            report.note(f"Column {column.name!r} was left out: it is {what}. {remedy}")


def _copies(sample: Sample) -> Iterator[tuple[Column, str]]:
    """The same classes under other codes, or the labels on another scale, as logarithms are."""
    labels, found = sample.labels, []
    for column, values, error in zip(sample.columns, sample.values, sample.errors, strict=True):
        if not sample.has_classes:
            found += [column] * (bool(error > 0.5) and _same_order(values, sample.y))
        elif _same_partition(values, sample.y) and _same_partition(
            group_codes([column]), group_codes([labels])
        ):
            found.append(column)
    if found and sample.has_classes:
        others = (model for model in sample.models if model not in found)
        if any(sample.count_errors(model) <= _LUCKY_ERRORS for model in others):
            found = [c for c in found if is_label_header(re.sub(r"[._]\d+$", "", c.name))]
    yield from ((column, COPY) for column in found if column not in sample.kept)


def _same_order(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether the values never fall as the labels rise, and both rise often."""
    order = np.lexsort((values, y))
    steps = np.diff(values[order])
    return bool(steps.min() >= 0 and np.count_nonzero(steps * np.diff(y[order])) >= _FEWEST_STEPS)


def _same_partition(one: np.ndarray, other: np.ndarray) -> bool:
    count = len(np.unique(one))
    return count == len(np.unique(other)) == len(np.unique(one + 1j * other))


def _counters(sample: Sample) -> Iterator[tuple[Column, str]]:
    """Whole numbers that count folds or rows, and do not follow the labels."""
    whole = {
        column: values
        for column, values in zip(sample.columns, sample.values, strict=True)
        if not column.has_fractions
    }
    alike = Counter((values.min(), values.max()) for values in whole.values())
    for column, values in whole.items():
        numbers, span = column.numbers, (values.min(), values.max())
        # Beside other predicted classes, it is far more likely to be a poor model's.
        is_classes = sample.has_classes and span[1] - span[0] < len(sample.classes)
        is_right = np.mean(values == sample.y) > 0.4 + 0.5 / max(len(sample.classes), 1)
        is_model = column in sample.kept or (is_classes and (is_right or alike[span] > 1))
        if numbers is None or is_model:
            continue
        evidence = correlation(values, sample.y) * np.sqrt(len(values))
        follows = (abs(evidence) if sample.has_words else evidence) > _CLEAR_EVIDENCE
        is_near = bool(np.abs(values - sample.y).mean() < 2 * sample.y.std())
        if follows and is_near:
            continue
        levels, counts = np.unique(numbers, return_counts=True)
        is_run = levels[0] in (0, 1) and levels[-1] - levels[0] == len(levels) - 1
        if len(levels) == len(numbers):
            if is_run or not (follows or is_near):
                yield column, "a row number or an id"
        elif is_run and 1 < len(levels) <= min(_MOST_FOLDS, len(numbers) / 2):
            # A poor model's 0s and 1s can be spread roughly evenly, but seldom exactly so.
            exact = len(levels) == 2
            chi_squared = ((counts - counts.mean()) ** 2).sum() / counts.mean()
            if np.ptp(counts) <= 1 or (not exact and chi_squared < 10 + 2 * len(levels)):
                yield column, "a fold number"


def _unlike_predictions(sample: Sample) -> Iterator[tuple[Column, str]]:
    """Columns that do not predict the labels, and whose headers set them apart from the models."""
    if sample.has_words and not sample.is_binary:
        return
    fits = np.sqrt(1 - sample.unexplained)
    stated = np.array([says_prediction(column.name) for column in sample.columns])
    best = fits[stated].max(initial=0)
    for c, (column, values) in enumerate(zip(sample.columns, sample.values, strict=True)):
        is_spread = _SPREAD.search(header_key(column.name))
        if not (is_spread or best) or column in sample.kept or not np.ptp(values):
            continue
        low, high = values.min(), values.max()
        is_weak = fits[c] < min(best / 2, _CLEAR_EVIDENCE / np.sqrt(len(values)))
        if sample.is_binary:  # Logits, percentages and confidences are predictions too.
            is_confidence = (low >= 0.5 and high <= 1) or (low >= 50 and high <= 100)
            is_poor = fits[c] < fits.max() / 2
            is_off = not is_confidence and (is_weak or (is_poor and high > 100))
        else:
            is_poor = sample.errors[c] > 1
            is_off = sample.errors[c] > 2 and (is_weak or not sample.is_classes[c])
        if is_spread and low >= 0 and is_poor:
            yield column, "the spread of a prediction"
        elif best and not stated[c] and is_off:
            yield column, "a feature, by its header and its values"


def is_predicted(labels: Column, models: list[Column]) -> bool:
    """Whether some model's values differ clearly between the classes of a would-be label."""
    if (own := labels.numbers) is not None and len(labels.spellings[0]) > 2:
        # Beside quantities in the same units, whole numbers are as likely to be one more model's.
        alike = (m.numbers for m in models if m.numbers is not None and m.width == 1)
        if any(np.nanmean((other - own) ** 2) < np.nanvar(own) for other in alike):
            return False
    if len(labels) < 3 * FEWEST_ROWS:
        return True  # too few rows to tell
    rows = np.arange(len(labels))[:: len(labels) // 5000 + 1]
    codes = group_codes([labels.take(rows)])
    counts = np.bincount(codes)
    for model in models:
        if (numbers := model.take(rows).numbers) is None:
            continue
        values = np.nan_to_num(numbers.reshape(len(rows), -1)[:, 0]).astype(np.float64)
        values = values - values.mean()
        between = (np.bincount(codes, values) ** 2 / counts).sum()
        # Without any link, this is χ² with one degree of freedom fewer than there are classes.
        if between > (len(counts) - 1 + 4 * np.sqrt(2 * len(counts) - 2)) * values.var() > 0:
            return True
    return False
