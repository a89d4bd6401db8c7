"""The option `missing`: refuse gaps, keep them, or leave out the models or rows that have them.

Rows that still hold the value that their array was filled with are gaps too.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from qprune.engine.arrays import Array, Floats
from qprune.engine.comparison import median_of_present
from qprune.errors import InputError, listing
from qprune.formats.assembly.requires import with_stacks_on
from qprune.formats.assembly.task import NO_LABEL
from qprune.formats.options import MISSING_ADVICE, Options
from qprune.formats.report import Report
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, LibraryPart

_LARGE_SHARE = 0.1
"""Leaving out more than this share of the rows or models is a warning, and not only a note."""
_FEWEST_ROWS = 5
_SAMPLED_ROWS = 500
_CHANCE = 1e-6


def drop_missing(part: LibraryPart, options: Options, report: Report) -> LibraryPart:
    """What the option `missing` keeps."""
    part = _with_zeros_as_gaps(part, options)
    if options.missing == "drop_models":
        part = _drop_models(part, options, report)
    elif options.missing == "drop_rows":
        unlabelled, gaps = _find_gaps(part, options)
        lacking = np.any(list(gaps.values()), axis=0)
        causes = {"with no label": unlabelled, f"with no prediction from {listing(gaps)}": lacking}
        part = _drop_rows(part, causes, report)
    part = _without_filled_rows(part, options, report)
    return _keep_gaps(part, options, report) if options.missing == "keep" else part


def refuse_unlabelled(part: LibraryPart, options: Options) -> None:
    """Refuse the first missing label, if there is one."""
    if (unlabelled := _find_unlabelled(part, options)[0]).any():
        raise InputError(
            f"{part.roles['label'].place(int(unlabelled.argmax()))}: the label is missing or "
            "infinite. Correct it, or set the option `missing` to 'drop_rows'. If the cell names "
            "a class, list it in the option `classes`."
        ) from None


def refuse_missing(part: LibraryPart, options: Options) -> None:
    """Refuse the first missing label or prediction, unless gaps are kept."""
    if options.missing == "keep":
        return
    refuse_unlabelled(part, options)
    gaps = _find_gaps(part, options)[1]
    if model := next((model for model in part.models if model.name in gaps), None):
        row = int(gaps[model.name].argmax())
        fault = f"{model.place(row)}: the value is missing (empty or NaN) or infinite"
        raise InputError(f"{fault}. Correct it, {MISSING_ADVICE}.") from None


def _find_unlabelled(part: LibraryPart, options: Options) -> tuple[Array, set[str]]:
    """The rows with no label, and the words that are known to name a class."""
    classes = {*(options.classes or ()), *(name for m in part.models for name in m.classes or ())}
    names, codes = part.roles["label"].spellings
    absent = [not name or (name.lower() in NO_LABEL and name not in classes) for name in names]
    classes |= {name for name, gone in zip(names, absent, strict=True) if not gone}
    return np.array(absent)[codes], classes


def _find_gaps(part: LibraryPart, options: Options) -> tuple[Array, dict[str, Array]]:
    """The rows with no label, and the rows with no prediction for each model that has any."""
    unlabelled, classes = _find_unlabelled(part, options)
    gaps = {model.name: rows_without_prediction(model, classes) for model in part.models}
    return unlabelled, {name: rows for name, rows in gaps.items() if rows.any()}


def rows_without_prediction(model: Column, classes: set[str]) -> Array:
    if (numbers := model.numbers) is not None:
        gaps = ~np.isfinite(numbers).reshape(len(model), -1).all(1)
        if not (model.is_text and gaps.any()):
            return np.asarray(gaps)
    names, codes = model.spellings  # A word such as `None` may be a class.
    return np.array([is_missing(name) and name not in classes for name in names])[codes]


def _keep_gaps(part: LibraryPart, options: Options, report: Report) -> LibraryPart:
    """Without the rows and models that are all gaps, and with the other gaps cut out."""
    unlabelled, gaps = _find_gaps(part, options)
    empty = np.all(list(gaps.values()), 0) & (len(gaps) == len(part.models)) & ~unlabelled
    causes = {"with no label": unlabelled, "with no prediction from any model": empty}
    part = _drop_rows(part, causes, report)
    gaps = {name: own for name, rows in gaps.items() if (own := rows[~(unlabelled | empty)]).any()}
    if absent := [name for name, rows in gaps.items() if rows.all()]:
        message = f"Left out, for want of any whole prediction: {listing(absent)}."
        report.warn("left_out", message, absent)
    if partial := {name: rows.sum() for name, rows in gaps.items() if name not in absent}:
        count = sum(partial.values())
        report.note(f"{count:,} missing predictions were kept as gaps, in {listing(partial)}.")
    models = {model.name: model for model in part.models if model.name not in absent}
    for name in partial:
        models[name] = replace(models[name].take(np.flatnonzero(~gaps[name])), covers=~gaps[name])
    return replace(part, models=list(models.values()))


def _drop_models(part: LibraryPart, options: Options, report: Report) -> LibraryPart:
    refuse_unlabelled(part, options)
    if not (gaps := _find_gaps(part, options)[1]):
        return part
    gone = with_stacks_on(gaps, options.requires)
    causes = f"some predictions are missing or infinite in {listing(gaps)}"
    if stacked := [m.name for m in part.models if m.name in gone and m.name not in gaps]:
        causes += f", without which {listing(stacked)} cannot run"
    if not (kept := [model for model in part.models if model.name not in gone]):
        raise InputError(
            f"No model is left: {causes}. Fill them in, or set the option `missing` to 'drop_rows'."
        )
    _tell(len(gone), len(part.models), "models", causes, report)
    return replace(part, models=kept)


def _drop_rows(part: LibraryPart, causes: dict[str, Array], report: Report) -> LibraryPart:
    """Without the rows that any of these masks marks."""
    if not (causes := {cause: rows for cause, rows in causes.items() if rows.any()}):
        return part
    kept = np.flatnonzero(~np.any(list(causes.values()), axis=0))
    counts = ", and ".join(f"{rows.sum():,} {cause}" for cause, rows in causes.items())
    if len(kept) < 2:
        raise InputError(
            f"Too few rows are left: of {part.rows:,}, there are {counts}. Fill them in. To keep "
            "rows that only some models lack, set the option `missing` to 'keep' or 'drop_models'."
        )
    _tell(part.rows - len(kept), part.rows, "rows", counts, report)
    roles = {role: column.take(kept) for role, column in part.roles.items()}
    return replace(part, models=[model.take(kept) for model in part.models], roles=roles)


def _tell(count: int, total: int, things: str, causes: str, report: Report) -> None:
    sentence = f"The option `missing` left out {count:,} of {total:,} {things}: {causes}."
    if count > _LARGE_SHARE * total:
        report.warn("left_out", sentence)
    else:
        report.note(sentence)


def _without_filled_rows(part: LibraryPart, options: Options, report: Report) -> LibraryPart:
    # Every quantile of a rare count can well be 0.
    if options.task == "quantile" or (block := _find_filled_rows(part)) is None:
        return part
    rows, value, is_sure = block
    cause = f"rows on which every model is exactly {value:g}"
    is_sure = is_sure and part.models[0].name not in options.keep_columns
    if options.missing == "drop_rows" or (options.missing == "keep" and is_sure):
        return _drop_rows(part, {cause: rows}, report)
    sentence = (
        f"{part.models[0].place(int(rows.argmax()))}: this is the first of {rows.sum():,} {cause}. "
        "They look like rows that were never predicted, such as the first rows of a time-series "
        "split. Remove them, or set the option `missing` to 'drop_rows'."
    )
    if is_sure:
        raise InputError(f"{sentence} If they are predictions, list the models in `keep_columns`.")
    report.warn("misread", sentence)
    return part


def _find_filled_rows(part: LibraryPart) -> tuple[Array, float, bool] | None:
    """Rows on which the models share a value that is hardly a prediction, and if that is sure."""
    models, labels = [m.numbers for m in part.models if m.numbers is not None], part.roles["label"]
    if not models:
        return None
    is_alone = len(models) == 1 and models[0].ndim == 1
    shared = _shared_values(models)
    values, counts = np.unique([] if is_alone else shared[np.isfinite(shared)], return_counts=True)
    for value in values[np.argsort(-counts)[:3]].tolist():
        rows = shared == value
        if value <= 0 and all(own.ndim > 1 for own in models):
            # Class columns that sum to nothing need no further evidence.
            empty = rows & (models[0][:, 0] == value)
            if empty.any() and not empty.all():
                return empty, value, True
        if (
            len(models) > 1
            and rows.sum() >= max(_FEWEST_ROWS, part.rows / 200)
            and np.isnan(shared[~rows]).sum() > (~rows).sum() / 2
            and any(_stands_out(rows, value, own) for own in models)
            and _ignores_labels(rows, value, labels, models)
        ):
            # A positive value can be a prediction, such as the base rate for rows with no features.
            return rows, value, value <= 0
    # Among models that often give 0, as trees do, only a long run at the start stands out.
    length = int((zero := shared == 0).argmin())
    if length < max(_FEWEST_ROWS, part.rows / 50) or zero[length:].mean() ** length > _CHANCE:
        return None
    rows = np.arange(part.rows) < length
    return (rows, 0, False) if _ignores_labels(rows, 0, labels, models) else None


def _with_zeros_as_gaps(part: LibraryPart, options: Options) -> LibraryPart:
    """Make gaps of the zeros that one model has where the others predict as they do elsewhere."""
    if options.task == "quantile":
        return part
    step = part.rows // _SAMPLED_ROWS + 1
    held = {m: m.numbers for m in part.models if m.numbers is not None}
    sampled = {m: np.abs(own[::step]) for m, own in held.items()}
    sampled = {m: own if own.ndim == 1 else own.max(1) for m, own in sampled.items()}
    models = list(part.models)
    for model, own in sampled.items():
        zero = own == 0
        if not max(_FEWEST_ROWS, len(own) / 50) <= zero.sum() <= len(own) - _FEWEST_ROWS:
            continue
        others = list(islice((v for m, v in sampled.items() if m is not model), 9))
        if not others or model.name in options.keep_columns or not _stands_out(zero, 0, own):
            continue
        usual = median_of_present(np.array(others))
        elsewhere = ~zero & np.isfinite(usual + own)
        if not (elsewhere.any() and np.isfinite(usual[zero]).any()):
            continue
        there, gap = np.nanmedian(usual[zero]), np.median(np.abs(usual - own)[elsewhere])
        is_run = np.ptp(np.flatnonzero(zero)) < zero.sum()
        least = max(0 if is_run else 3 * gap, 0.6 * np.median(usual[elsewhere]))
        if there > least:
            rows = ~held[model].reshape(part.rows, -1).any(1)
            if options.missing == "refuse":
                raise InputError(
                    f"{model.place(int(rows.argmax()))}: this is the first of {rows.sum():,} rows "
                    "on which this model is exactly 0, unlike the others. They look like a fold "
                    f"that was never predicted. Fill them in, {MISSING_ADVICE}. If they are "
                    "predictions, list the model in `keep_columns`."
                )
            cells = held[model].copy()
            cells[rows] = np.nan
            models[models.index(model)] = replace(model, cells=cells)
    return replace(part, models=models)


def _one_value(model: Floats) -> Floats:
    """A value a row: the second of two classes, or what more classes all have, or else NaN."""
    if model.ndim == 1:
        return model
    if model.shape[1] <= 2:
        return model[:, -1]
    values = np.full(len(model), np.nan, model.dtype)
    rows = np.flatnonzero(model[:, 0] == model[:, -1])
    rows = rows[(model[rows] == model[rows, :1]).all(1)]
    values[rows] = model[rows, 0]
    return values


def _shared_values(models: list[Floats]) -> Floats:
    """Each row's value if every model has it, and otherwise NaN. Two models clear most rows."""
    first = _one_value(models[0])
    rows = np.flatnonzero(first == _one_value(models[-1]))
    for model in models[1:-1] if len(rows) else ():
        rows = rows[_one_value(model[rows]) == first[rows]]
    shared = np.full(len(first), np.nan)
    shared[rows] = first[rows]
    return shared


def _stands_out(rows: Array, value: float, model: Floats) -> bool:
    """Whether elsewhere the model hardly gives the value, nor any other nearly as often."""
    size, elsewhere = rows.sum(), _one_value(model)[~rows]
    if (elsewhere == value).sum() > size / 10:
        return False
    counts = np.unique(elsewhere, return_counts=True, equal_nan=False)[1]
    return bool(len(counts) > _FEWEST_ROWS and counts.max() <= size / 3)


def _ignores_labels(rows: Array, value: float, labels: Column, models: list[Floats]) -> bool:
    """Models that rightly agree have found rows of one label, or err little on them."""
    names, codes = labels.spellings
    differs = codes != np.bincount(codes[rows]).argmax()
    if differs[rows].mean() <= differs[~rows].mean() / 2:
        return False
    if labels.numbers is None or len(names) <= 2 or any(model.ndim > 1 for model in models):
        return True
    targets = labels.numbers.ravel().astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        least = min(np.square(model - targets)[~rows].mean() for model in models)
        return bool(np.square(targets[rows] - value).mean() > least / 2)
