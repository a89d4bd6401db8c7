"""Columns that lie among the models without being any, told by their values."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from qprune.engine.arrays import Ints
from qprune.errors import listing
from qprune.formats.layouts.bounds import find_bounds
from qprune.formats.layouts.cells import count_distinct
from qprune.formats.layouts.columns import FEWEST_ROWS, not_named, without
from qprune.formats.layouts.label_leaks import COPY, find_leaks
from qprune.formats.layouts.sample import Sample, take_sample
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import is_label_header, may_be_label_header, says_prediction

_ERROR_HEADER = re.compile(r"(^|[_.])(resid(uals?)?|err(ors?)?|(in)?correct)$")
_SPREAD = re.compile(
    r"(^|[_.])(std(_?(dev|err))?|stdev|s[de]|var(iance)?|sigma|spread|uncertainty)($|[_.])"
)
_MOST_FOLDS = 100
_MOST_SAMPLES, _MOST_SAMPLED_COLUMNS = 100, 100_000
_KEEP_ADVICE = "If it is a model, list it in `keep_columns`."
_FEWEST_STEPS = 8
_CLEAR_EVIDENCE = 2.5
"""Standard errors of a correlation with the labels."""
_LUCKY_ERRORS = 3
"""If another model makes this few errors, one that makes none may be honest."""

Check = Callable[[Sample], Iterator[tuple[Column, str]]]
"""Finds columns that are no models, and says what each is."""


def without_side_columns(
    models: list[Column], labels: Column, options: Options, report: Report, *, keyed: bool
) -> list[Column]:
    """Leave out what is made from the labels, counters, bounds, spreads and features.

    `keyed` says that the sender listed the columns as models. A perfect one then stays.
    """
    if len(models) < 2 or options.task == "quantile":
        return models
    checks = (_copies, find_leaks, _counters, _unlike_predictions, find_bounds)
    kept = options.keep_columns
    sample = take_sample(models, labels, kept)
    for check in (find_leaks, _counters, find_bounds) if keyed else checks:
        if sample and (models := _passing(check, sample, report, keyed=keyed)) != sample.models:
            sample = take_sample(models, labels, kept)
    for company, rows in _sharing_rows(models) if options.missing == "keep" else ():
        if sample := take_sample([m for m in models if m in company], labels, kept, rows):
            passing = _passing(find_leaks, sample, report, keyed=keyed)
            models = without(models, without(sample.models, passing))
    unvouched = [] if keyed else not_named(models, kept)
    if suspects := [model.name for model in unvouched if _ERROR_HEADER.search(model.header_key)]:
        report.warn(
            "leak",
            f"Named like an error, but read as a model: {listing(suspects)}. If it is computed "
            f"from the labels, list it in `ignore_columns`. {_KEEP_ADVICE}",
            suspects,
            blocking=True,
        )
    return models


def _sharing_rows(models: list[Column]) -> Iterator[tuple[set[Column], Ints]]:
    """Few rows may have every model, so each is judged beside those that have most of its rows."""
    numbers = {m: m.numbers for m in models if m.width == 1 and m.numbers is not None}
    present = np.array([np.packbits(~np.isnan(own)) for own in numbers.values()], np.uint8)
    lone, counts = list(numbers), np.bitwise_count(present).sum(-1)
    if not lone or counts.min() == len(lone[0]):
        return
    others, unchecked = without(models, lone), counts * (counts >= FEWEST_ROWS)
    for _ in range(min(_MOST_SAMPLES, _MOST_SAMPLED_COLUMNS // len(models))):
        if not unchecked[first := unchecked.argmax()]:
            return
        overlaps = np.bitwise_count(present & present[first]).sum(1, int)
        order = np.argsort(-overlaps)
        shared = np.bitwise_and.accumulate(present[order] & present[first])
        chosen = order[np.bitwise_count(shared).sum(1) > counts[first] / 2]
        unchecked[chosen] = 0
        rows = np.flatnonzero(np.unpackbits(shared[len(chosen) - 1]))
        yield {*others, *(lone[c] for c in chosen)}, rows


def _passing(check: Check, sample: Sample, report: Report, *, keyed: bool) -> list[Column]:
    """The models in which a check finds no fault, or all if it finds one in each."""
    perfect = [c for c, error in zip(sample.columns, sample.errors, strict=True) if error <= 1e-12]
    spared = {*sample.kept, *(perfect if keyed else ())}
    found = {column: what for column, what in check(sample) if column not in spared}
    if len(found) == len(sample.models):
        return sample.models
    for column, what in found.items():
        report.record_role("ignored", column.name)
        message = f"Column {column.name!r} was left out: it is {what}. {_KEEP_ADVICE}"
        is_named_so = is_label_header(_header(column)) or may_be_label_header(_header(column))
        if what == COPY and not is_named_so:
            report.warn("leak", message, [column.name])
        else:
            report.note(message)
    return without(sample.models, found)


def _header(column: Column) -> str:
    """Without the number by which pandas marks a repeated header."""
    return re.sub(r"[._]\d+$", "", column.name)


def _copies(sample: Sample) -> Iterator[tuple[Column, str]]:
    """The same classes under other codes, or the labels on another scale, as logarithms are."""
    y, labels, found = sample.y, sample.labels, []
    for column, values, error in zip(sample.columns, sample.values, sample.errors, strict=True):
        if not sample.has_classes:
            found += [column] if error > 0.5 and _same_order(values, y) else []
        elif len(set(values)) == len(set(y)) == len(set(values + 1j * y)):
            sizes = {count_distinct(column), count_distinct(labels), count_distinct(column, labels)}
            found += [column] if len(sizes) == 1 else []
    others = without(sample.models, {*found} - sample.kept) if found and sample.has_classes else []
    may_be_honest = any(sample.count_errors(model) <= _LUCKY_ERRORS for model in others)
    yield from ((c, COPY) for c in found if not may_be_honest or is_label_header(_header(c)))


def _same_order(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether the values never fall as the labels rise, and both rise often."""
    order = np.lexsort((values, y))
    steps = np.diff(values[order])
    return bool(steps.min() >= 0 and np.count_nonzero(steps * np.diff(y[order])) >= _FEWEST_STEPS)


def _counters(sample: Sample) -> Iterator[tuple[Column, str]]:
    """Whole numbers that count folds or rows, and do not follow the labels."""
    whole = [c for c, column in enumerate(sample.columns) if not column.has_fractions]
    alike = Counter((values.min(), values.max()) for values in sample.values[whole])
    for c in whole:
        column, values = sample.columns[c], sample.values[c]
        numbers, span = column.numbers, (values.min(), values.max())
        # Beside other predicted classes, it is far more likely to be a poor model's.
        is_classes = span[1] - span[0] < len(sample.classes)
        is_right = np.mean(values == sample.y) > 0.4 + 0.5 / max(len(sample.classes), 1)
        if numbers is None or (is_classes and (is_right or alike[span] > 1)):
            continue
        evidence = sample.correlations[c] * np.sqrt(len(values))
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
            chi_squared = ((counts - counts.mean()) ** 2).sum() / counts.mean()
            if np.ptp(counts) <= 1 or (len(levels) > 2 and chi_squared < 10 + 2 * len(levels)):
                yield column, "a fold number"


def _unlike_predictions(sample: Sample) -> Iterator[tuple[Column, str]]:
    """Columns that do not predict the labels, and whose headers set them apart from the models."""
    if sample.has_words and not sample.is_binary:
        return
    fits = np.abs(sample.correlations)
    stated = np.array([says_prediction(column.name) for column in sample.columns])
    best = fits[stated].max(initial=0)
    for c, (column, values) in enumerate(zip(sample.columns, sample.values, strict=True)):
        is_spread = _SPREAD.search(column.header_key)
        if not (is_spread or best) or not np.ptp(values):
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
