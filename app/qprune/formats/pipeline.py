"""The steps in order: bytes, tables, roles of columns, one library."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic import ValidationError

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.inputs import KEEP_ADVICE
from qprune.errors import InputError, listing
from qprune.formats.assembly.library import Reading, assemble
from qprune.formats.layouts.forecasts import Earlier, read_forecasts
from qprune.formats.layouts.interpret import is_model_header, split_by_model, to_parts
from qprune.formats.layouts.joining import join
from qprune.formats.layouts.keys import with_shared_key
from qprune.formats.layouts.roles import check_named_columns, labels_part
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.layouts.training_rows import without_training_rows
from qprune.formats.new_rows import NewRows, NewRowsReader
from qprune.formats.new_rows.members import header_test
from qprune.formats.options import Options
from qprune.formats.readers.archives import as_paths, path_entries
from qprune.formats.readers.array_axes import orient, orient_labels
from qprune.formats.readers.dispatch import FileReader
from qprune.formats.readers.objects import (
    array_models,
    checked_labels,
    forecasts_by_model,
    is_forecast_frame,
    is_frame,
    named_table,
    to_column,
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
    labels = checked_labels(predictions, labels)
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
    reader = NewRowsReader(recipe, options, caps)
    tables = FileReader(reader.options, reader.report, reader.caps).read_uploads(files)
    return _read_new(tables, reader)


def read_new_values(
    predictions: Any, recipe: Recipe, options: Options, caps: Caps = NO_CAPS
) -> NewRows:
    """Read an ensemble's members from what `read_values` takes."""
    reader = NewRowsReader(recipe, options, caps)
    if reader.caps.partly_read and isinstance(predictions, Mapping):  # Such a model is absent.
        predictions = {
            model: own
            for model, own in predictions.items()
            if own is not None and not (isinstance(own, list) and not own)
        }
    headers = map(str, predictions.columns) if is_frame(predictions) else ()
    is_long = is_forecast_frame(predictions) or any(is_model_header(h, options) for h in headers)
    is_members = header_test(reader.members, reader.classes, loose=is_frame(predictions))

    def wanted(name: str) -> bool:
        is_id = is_id_header(name) or name == options.id_column
        return is_long or is_id or is_members(name) or name.startswith(".pred_")

    if paths := as_paths(predictions):
        tables = FileReader(reader.options, reader.report, reader.caps).read(path_entries(paths))
    else:
        tables = _value_tables(predictions, wanted, None, reader.report, reader.caps)
    return _read_new(tables, reader)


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
        options = options.changed(task="quantile")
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


def _read_new(tables: list[Table], reader: NewRowsReader) -> NewRows:
    """If only gaps keep the rows from being read, the refusal says how to keep them."""
    if stated := [table for table in tables if "quantiles" in table.options]:
        levels = with_stated(Options(), stated[:1]).quantiles
        reader.options = reader.options.changed(quantiles=levels)
    try:
        return reader.read(tables)
    except InputError as error:
        if reader.keeps_gaps:
            raise
        keeping = NewRowsReader(reader.recipe, reader.options.changed(missing="keep"), reader.caps)
        try:
            keeping.read(tables)
        except InputError:
            raise error from None
        raise InputError(f"The rows have gaps. {KEEP_ADVICE}, or correct this: {error}") from None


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
