"""The option `missing`: refuse gaps, keep them, or leave out the models or rows that have them."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Array
from qprune.errors import InputError, listing
from qprune.formats.assembly.fill_values import find_filled_rows, with_zeros_as_gaps
from qprune.formats.assembly.requires import with_stacks_on
from qprune.formats.assembly.task import NO_LABEL
from qprune.formats.layouts.joining import MISSING_ADVICE
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, LibraryPart

_LARGE_SHARE = 0.1
"""Leaving out more than this share of the rows or models is a warning, and not only a note."""


def drop_missing(part: LibraryPart, options: Options, report: Report) -> LibraryPart:
    """What the option `missing` keeps."""
    part = with_zeros_as_gaps(part, options)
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
    if (unlabelled := _find_gaps(part, options)[0]).any():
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
        infinite = model.numbers is not None and np.isinf(model.numbers[row]).any()
        fault = "infinite" if infinite else "missing (empty or NaN)"
        raise InputError(
            f"{model.place(row)}: the value is {fault}. Correct it, {MISSING_ADVICE}."
        ) from None


def _find_gaps(part: LibraryPart, options: Options) -> tuple[Array, dict[str, Array]]:
    """The rows with no label, and the rows with no prediction for each model that has any."""
    classes = {*(options.classes or ()), *(name for m in part.models for name in m.classes or ())}
    names, codes = part.roles["label"].spellings
    absent = [not name or (name.lower() in NO_LABEL and name not in classes) for name in names]
    classes |= {name for name, gone in zip(names, absent, strict=True) if not gone}
    gaps = {model.name: rows_without_prediction(model, classes) for model in part.models}
    return np.array(absent)[codes], {name: rows for name, rows in gaps.items() if rows.any()}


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
    if options.task == "quantile" or (block := find_filled_rows(part)) is None:
        return part
    cause = f"rows on which every model is exactly {block.value:g}"
    is_sure = block.is_sure and part.models[0].name not in options.keep_columns
    if options.missing == "drop_rows" or (options.missing == "keep" and is_sure):
        return _drop_rows(part, {cause: block.rows}, report)
    sentence = (
        f"{part.models[0].place(int(block.rows.argmax()))}: this is the first of "
        f"{block.rows.sum():,} {cause}, out of {part.rows:,}. They look like rows that were never "
        "predicted, such as the first rows of a time-series split. Remove them, or set the option "
        "`missing` to 'drop_rows'."
    )
    if is_sure:
        raise InputError(f"{sentence} If they are predictions, list the models in `keep_columns`.")
    report.warn("misread", sentence)
    return part
