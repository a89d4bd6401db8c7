"""The steps in order: bytes, tables, roles of columns, one library."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.inputs import KEEP_ADVICE
from qprune.errors import InputError
from qprune.formats.assembly.library import Reading, assemble
from qprune.formats.layouts.forecasts import read_forecasts
from qprune.formats.layouts.interpret import is_model_header, split_by_model, to_parts
from qprune.formats.layouts.joining import join
from qprune.formats.layouts.keys import with_shared_key
from qprune.formats.layouts.roles import check_named_columns, labels_part
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.layouts.training_rows import without_training_rows
from qprune.formats.new_rows import NewRows, NewRowsReader
from qprune.formats.options import Options
from qprune.formats.readers import objects
from qprune.formats.readers.archives import as_paths, path_entries
from qprune.formats.readers.array_axes import orient, orient_labels
from qprune.formats.readers.dispatch import FileReader
from qprune.formats.report import Report
from qprune.formats.tables.caps import NO_CAPS, Caps
from qprune.formats.tables.table import File, LibraryPart, Table
from qprune.formats.tables.vocabulary import is_id_header


@dataclass
class Upload:
    """The tables of one request, and what they are read with."""

    tables: list[Table]
    label_tables: list[Table]
    options: Options
    report: Report
    caps: Caps

    def read(self) -> Reading:
        """A new dataset."""
        return assemble(self.join(), self.options, self.report, self.caps)

    def join(self, parent: Library | None = None) -> LibraryPart:
        """Give the columns their roles and join the tables. `options` gain what the files state."""
        options, report, caps = with_stated(self.options, self.tables), self.report, self.caps
        if options.quantiles and options.task is None:
            options = options.changed(task="quantile")
        apart = orient_labels(self.label_tables, caps)
        tables = orient(self.tables, apart, report, caps)
        check_named_columns([*tables, *apart], options)
        held_out = without_training_rows([*tables, *apart], options, report)
        tables, apart = held_out[: len(tables)], held_out[len(tables) :]
        known = parent.group_names if parent else ()
        tables, apart, options = read_forecasts(tables, apart, options, known, report, caps)
        tables = [own for table in tables for own in split_by_model(table, options, report, caps)]
        keyed = with_shared_key([*apart, *tables], options, report)
        labels = labels_part(keyed.pop(0), options, report) if apart else None
        parts = to_parts(keyed, labels, options, report, caps, needs_labels=parent is None)
        joined = join([labels, *parts] if labels else parts, report, options.missing)
        if "label" in joined.roles and not all("label" in part.roles for part in parts):
            # Only now are these models' rows lined up with the labels.
            y, listed = joined.roles["label"], all(table.keyed for table in tables)
            joined.models = without_side_columns(joined.models, y, options, report, keyed=listed)
        joined.scores_of = set().union(*(part.scores_of for part in parts))
        self.options = options
        return joined


Reader = Callable[[Upload], Reading]


# As a column of numbers is tested for being an id or a class, it may hold anything.
@np.errstate(invalid="ignore")
def read_values(
    values: Any, labels: Any, options: Options, caps: Caps = NO_CAPS, read: Reader = Upload.read
) -> Reading:
    """Read `File`s, paths, a mapping from model name to values, a data frame, or an array."""
    files, labels = FileReader(options, Report(), caps), objects.checked_labels(values, labels)
    own = Path(labels) if isinstance(labels, str | os.PathLike) else None
    if labels is None:
        apart = []
    elif own or isinstance(labels, File):
        apart = _file_tables([labels], files)
    elif objects.is_frame(labels):
        apart = [objects.named_table("labels", labels, files.caps)]
    else:
        apart = [Table("labels", [objects.to_column("labels", "", labels, files.caps)])]
    rows = len(apart[0].columns[0]) if apart and apart[0].columns else None
    tables = _file_tables(values, files, own) or _value_tables(values, files, lambda _: True, rows)
    return read(Upload(tables, apart, options, files.report, files.caps))


@np.errstate(invalid="ignore")
def read_new_values(values: Any, recipe: Recipe, options: Options, caps: Caps = NO_CAPS) -> NewRows:
    """Read an ensemble's members as `read_values` did. `options` are those of its `Reading`."""
    reader = NewRowsReader(recipe, options, caps)
    if reader.caps.partly_read and isinstance(values, Mapping):  # Such a model is absent.
        absent = {m for m, own in values.items() if own is None or (type(own) is list and not own)}
        values = {model: own for model, own in values.items() if model not in absent}
    headers = map(str, values.columns) if objects.is_frame(values) else ()
    is_long = objects.is_forecast_frame(values) or any(is_model_header(h, options) for h in headers)
    is_members = reader.header_test(reader.members, loose=objects.is_frame(values))

    def wanted(name: str) -> bool:
        is_id = is_id_header(name) or name == options.id_column
        return is_long or is_id or is_members(name) or name.startswith(".pred_")

    files = FileReader(reader.options, reader.report, reader.caps)
    tables = _file_tables(values, files) or _value_tables(values, files, wanted, None)
    if stated := [table for table in tables if "quantiles" in table.options]:
        reader.options.quantiles = with_stated(Options(), stated[:1]).quantiles
    try:
        return reader.read(tables)
    except InputError as error:
        if reader.keeps_gaps:
            raise
        try:  # If only gaps keep the rows from being read, the refusal says how to keep them.
            NewRowsReader(recipe, reader.options.changed(missing="keep"), caps).read(tables)
        except InputError:
            raise error from None
        raise InputError(f"The rows have gaps. {KEEP_ADVICE}, or correct this: {error}") from None


def with_stated(options: Options, tables: list[Table]) -> Options:
    """The sender's options, filled in with what the files state."""
    for table in (table for table in tables if table.options):
        try:
            stated = Options.model_validate(table.options)
        except ValidationError as error:
            raise InputError(f"{table.source}: {InputError.of(error)}") from None
        given = options.model_dump(exclude_defaults=True)
        options = stated.changed(**given | {"costs": stated.costs | options.costs})
    return options


def _file_tables(value: Any, files: FileReader, labels: Path | None = None) -> list[Table]:
    """Empty unless the value is files or paths. A folder is read without the file of `labels`."""
    if isinstance(value, list) and value and isinstance(value[0], File):
        return files.read_uploads(value)
    return files.read(path_entries(paths, labels)) if (paths := as_paths(value)) else []


def _value_tables(
    value: Any, files: FileReader, wanted: Callable[[str], bool], rows: int | None
) -> list[Table]:
    report, caps = files.report, files.caps
    if tables := objects.forecasts_by_model(value, caps):
        return tables
    if isinstance(value, Mapping) or objects.is_frame(value):
        report.layout = "wide" if objects.is_frame(value) else "mapping"
        return [objects.named_table("predictions", value, caps, wanted)]
    report.layout = "array"
    report.note("The array's models were named model_0, model_1 and so on.")
    models = objects.array_models("predictions", value, rows, caps)
    return [Table("predictions", models, keyed=True)]
