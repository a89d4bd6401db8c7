"""The steps in order: bytes, tables, roles of columns, one library."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic import ValidationError

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.inputs import KEEP_ADVICE, Classes, normalise_name
from qprune.errors import InputError, listing
from qprune.formats.assembly.column_patterns import with_planned_columns
from qprune.formats.assembly.library import Reading, assemble
from qprune.formats.layouts.class_columns import split_header
from qprune.formats.layouts.forecasts import Earlier, read_forecasts, read_new_forecasts
from qprune.formats.layouts.interpret import is_model_header, split_by_model, to_parts
from qprune.formats.layouts.joining import join
from qprune.formats.layouts.keys import with_shared_key
from qprune.formats.layouts.predicted_classes import model_stem
from qprune.formats.layouts.roles import check_named_columns, labels_part
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.layouts.training_rows import without_training_rows
from qprune.formats.new_rows import NewRows, pick_members, wanted_models, with_blank_rows
from qprune.formats.new_rows.cascade import follow_cascade
from qprune.formats.options import Options
from qprune.formats.readers.archives import as_paths, path_entries
from qprune.formats.readers.array_axes import orient, orient_labels, orient_new
from qprune.formats.readers.dispatch import FileReader
from qprune.formats.readers.objects import (
    array_models,
    check_indexes,
    forecasts_by_model,
    is_forecast_frame,
    is_frame,
    named_table,
    to_column,
    with_index_keys,
)
from qprune.formats.report import Report
from qprune.formats.tables.caps import NO_CAPS, Caps
from qprune.formats.tables.table import File, LibraryPart, Table
from qprune.formats.tables.vocabulary import is_id_header

Reader: TypeAlias = Callable[[list[Table], list[Table], Options, Report, Caps], Reading]
"""Makes a library of the tables of predictions and those of labels."""


def read_files(
    predictions: Sequence[File],
    labels: File | None,
    options: Options,
    caps: Caps = NO_CAPS,
    read: Reader | None = None,
) -> Reading:
    """Read an upload."""
    reader = FileReader(options, report := Report(), caps)
    tables = reader.read_uploads(predictions)
    label_tables = reader.read_uploads([labels]) if labels else []
    return (read or read_library)(tables, label_tables, options, report, caps)


def read_values(
    predictions: Any,
    labels: Any,
    options: Options,
    caps: Caps = NO_CAPS,
    read: Reader | None = None,
) -> Reading:
    """Read a mapping from model name to values, a data frame, an array, or paths."""
    caps = caps.ignoring(options.ignore_columns)
    reader = FileReader(options, report := Report(), caps)
    labels = with_index_keys(labels)
    check_indexes(predictions, labels)
    own = Path(labels) if isinstance(labels, str | os.PathLike) else None
    if labels is None:
        label_tables = []
    elif own:
        label_tables = reader.read(path_entries([own]))
    elif is_frame(labels):
        label_tables = [named_table("labels", labels, caps)]
    else:
        label_tables = [Table("labels", [to_column("labels", "", labels, caps)])]
    rows = len(label_tables[0].columns[0]) if label_tables and label_tables[0].columns else None
    if paths := as_paths(predictions):
        tables = reader.read(path_entries(paths, own))
    else:
        tables = _value_tables(predictions, lambda _: True, rows, report, caps)
    return (read or read_library)(tables, label_tables, options, report, caps)


def read_new_files(
    files: Sequence[File], recipe: Recipe, options: Options, caps: Caps = NO_CAPS
) -> NewRows:
    """Read an ensemble's members from files. `options` are those of the upload's `Reading`."""
    options, caps = _for_new_rows(recipe, options, caps)
    report = Report()
    tables = FileReader(options, report, caps).read_uploads(files)
    return _read_new(tables, recipe, options, report, caps)


def read_new_values(
    predictions: Any, recipe: Recipe, options: Options, caps: Caps = NO_CAPS
) -> NewRows:
    """Read an ensemble's members from what `read_values` takes."""
    options, caps = _for_new_rows(recipe, options, caps)
    report = Report()
    if caps.partly_read and isinstance(predictions, Mapping):  # Such a model is absent.
        predictions = {
            model: own
            for model, own in predictions.items()
            if own is not None and not (isinstance(own, list) and not own)
        }
    if paths := as_paths(predictions):
        tables = FileReader(options, report, caps).read(path_entries(paths))
        return _read_new(tables, recipe, options, report, caps)
    members = {normalise_name(member.model) for member in recipe.lineup}
    # A member's score may be for the predicted class, which is then needed too.
    classes = Classes(recipe.classes or ())
    stems = {model_stem(member.model, classes) for member in recipe.lineup if len(classes)}
    long = is_frame(predictions) and any(
        is_model_header(str(header), options) for header in predictions.columns
    )

    placed = is_forecast_frame(predictions)

    def wanted(name: str) -> bool:
        own = (
            normalise_name(name).startswith(tuple(members)) or model_stem(name, classes) in stems
            if is_frame(predictions)
            else normalise_name(name) in members
        )
        own = own or any(normalise_name(m) in members for m, _ in split_header(name, classes))
        own = own or name.startswith(".pred_")
        return own or long or placed or is_id_header(name) or name == options.id_column

    tables = _value_tables(predictions, wanted, None, report, caps)
    return _read_new(tables, recipe, options, report, caps)


def read_library(
    tables: list[Table],
    label_tables: list[Table],
    options: Options,
    report: Report,
    caps: Caps,
    finish: Callable[[LibraryPart, Options, Report, Caps], Reading] = assemble,
    earlier: Earlier | None = None,
) -> Reading:
    """Give the tables' columns their roles and join them, for `finish` to make a library of."""
    options = with_stated(options, tables)
    if options.quantiles and options.task is None:
        options = options.model_copy(update={"task": "quantile"})
    label_tables = orient_labels(label_tables, caps)
    tables = orient(tables, label_tables, report, caps)
    if len(label_tables) > 1:
        raise InputError(
            f"The labels were sent as {len(label_tables):,} tables: "
            f"{listing(table.source for table in label_tables)}. Send one."
        )
    check_named_columns([*tables, *label_tables], options)
    held_out = without_training_rows([*tables, *label_tables], options, report)
    tables, label_tables = held_out[: len(tables)], held_out[len(tables) :]
    # As a column of numbers is tested for being an id or a class, it may hold anything.
    with np.errstate(invalid="ignore"):
        tables, label_tables, options = read_forecasts(
            tables, label_tables, options, earlier or Earlier(), report, caps
        )
        tables = [own for table in tables for own in split_by_model(table, options, report, caps)]
        keyed = with_shared_key([*label_tables, *tables], options, report)
        labels = [labels_part(table, options, report) for table in keyed[: len(label_tables)]]
        apart, is_new = labels[0] if labels else None, earlier is None
        parts = to_parts(keyed[len(labels) :], apart, options, report, caps, needs_labels=is_new)
        joined = join([*labels, *parts], report, options.missing)
        if "label" in joined.roles and not all("label" in part.roles for part in parts):
            # Only now are these models' rows lined up with the labels.
            listed = all(table.keyed for table in tables)
            joined.models = without_side_columns(
                joined.models, joined.roles["label"], options, report, keyed=listed
            )
        joined.scores_of = set().union(*(part.scores_of for part in parts))
        return finish(joined, options, report, caps)


def with_stated(options: Options, tables: list[Table]) -> Options:
    """The sender's options, filled in with what the files state."""
    for table in (table for table in tables if table.options):
        try:
            stated = Options.model_validate(table.options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{table.source}: {fault['loc'][0]!r} is not valid. {fault['msg']}."
            ) from None
        given = options.model_dump(exclude_defaults=True)
        options = stated.model_copy(update=given | {"costs": stated.costs | options.costs})
    return options


def _for_new_rows(recipe: Recipe, options: Options, caps: Caps) -> tuple[Options, Caps]:
    """New rows are never dropped, and nor are members."""
    if options.missing not in ("keep", "refuse"):
        options = options.model_copy(update={"missing": recipe.missing})
    if recipe.stages or options.missing == "keep":
        caps = replace(caps, partly_read=tuple(wanted_models(recipe, options)))
    return options, caps


def _read_new(
    tables: list[Table], recipe: Recipe, options: Options, report: Report, caps: Caps
) -> NewRows:
    """If only gaps keep the rows from being read, the refusal says how to keep them."""
    try:
        return _read_members(tables, recipe, options, report, caps)
    except InputError as error:
        if options.missing == "keep":
            raise
        keeping = options.model_copy(update={"missing": "keep"})
        try:
            _read_members(tables, recipe, keeping, Report(), caps)
        except InputError:
            raise error from None
        raise InputError(f"The rows have gaps. {KEEP_ADVICE}, or correct this: {error}") from None


def _read_members(
    tables: list[Table], recipe: Recipe, options: Options, report: Report, caps: Caps
) -> NewRows:
    members = wanted_models(recipe, options)
    tables = orient_new(tables, members, caps)
    if options.missing == "keep":
        tables = [with_blank_rows(table, options) for table in tables]
    if stated := next((t for t in tables if "quantiles" in t.options), None):
        levels = with_stated(Options(), [stated]).quantiles
        options = options.model_copy(update={"quantiles": levels})
    needed = options.model_copy(update={"task": recipe.task, "quantiles": recipe.quantiles})
    with np.errstate(invalid="ignore"):
        tables = read_new_forecasts(tables, members, needed, report, caps)
        tables = [own for t in tables for own in split_by_model(t, options, report, caps)]
        tables = [with_planned_columns(t, members, recipe.classes or (), options) for t in tables]
        read = follow_cascade if recipe.stages and options.missing != "keep" else pick_members
        return read(with_shared_key(tables, options, report), recipe, options, report, caps)


def _value_tables(
    value: Any, wanted: Callable[[str], bool], rows: int | None, report: Report, caps: Caps
) -> list[Table]:
    if tables := forecasts_by_model(value, caps):
        return tables
    if isinstance(value, Mapping) or is_frame(value):
        report.layout = "wide" if is_frame(value) else "mapping"
        return [named_table("predictions", value, caps, wanted)]
    report.layout = "array"
    report.note("The array's models were named model_0, model_1 and so on.")
    return [Table("predictions", array_models("predictions", value, rows, caps), keyed=True)]
