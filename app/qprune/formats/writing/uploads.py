"""Predictions and labels as files that a server reads just as `qprune.select` reads the values.

Files go as they are. Values go in binary, in their own precision: float32 stays float32.
"""

import io
import os
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from qprune.engine.arrays import Array
from qprune.engine.library import Library
from qprune.errors import InputError
from qprune.formats import File, Options, read_files, read_values
from qprune.formats.readers.archives import Entry, path_entries
from qprune.formats.readers.objects import (
    array_models,
    check_indexes,
    is_frame,
    named_table,
    to_column,
)
from qprune.formats.tables.caps import DEFAULT_CAPS, Budget
from qprune.formats.tables.table import Column


def pack(predictions: Any, labels: Any, options: Options) -> tuple[dict[str, list[Entry]], Options]:
    """The files for each field of the form, and the options to read them with."""
    check_indexes(predictions, labels)
    own = Path(labels) if isinstance(labels, str | os.PathLike) else None
    files = {"labels": [] if labels is None else [_labels_file(own) if own else _labels(labels)]}
    listed = predictions if isinstance(predictions, list | tuple) else [predictions]
    if listed and all(isinstance(item, str | os.PathLike) for item in listed):
        files["predictions"] = path_entries(list(map(Path, listed)), Budget(DEFAULT_CAPS), own)
    elif is_frame(predictions):
        files["predictions"] = [_arrow("predictions", predictions)]
    else:
        rows = None if labels is None or own else len(labels)
        columns = _models(predictions, rows)
        files["predictions"] = _stacks(columns)
        if len(files["predictions"]) > 1 or any(column.classes for column in columns):
            reading = read_values(predictions, labels, options)
            if any(column.classes for column in columns):
                # An .npz that names its classes also states their order and the positive one.
                stated = reading.options.model_dump(include={"classes", "positive_class"})
                options = options.model_copy(update=stated)
            if len(reading.library.models) < len(columns):
                # Ids, labels and weights among the models must stay in one file with them.
                files["predictions"] = [_arrow("predictions", predictions)]
                _check_same(files, options, reading.library)
    if not files["predictions"]:
        raise InputError("`predictions` is empty. Give each model's predictions, or their files.")
    return files, options


def _check_same(files: dict[str, list[Entry]], options: Options, library: Library) -> None:
    """A table's headers can mean more than a mapping's keys: `a_0` and `a_1` may be one model."""
    with ExitStack() as opened:
        predictions, *labels = (
            File(entry.name, opened.enter_context(entry.open()))
            for entry in [*files["predictions"], *files["labels"]]
        )
        sent = read_files([predictions], labels[0] if labels else None, options).library
    if sent.models != library.models or not np.array_equal(sent.predictions, library.predictions):
        raise InputError(
            "A server would misread this mix of models and other columns. Leave only models in "
            "`predictions`, and give the other columns as a data frame in `labels`."
        )


def _models(predictions: Any, rows: int | None) -> list[Column]:
    if isinstance(predictions, Mapping):
        return named_table("predictions", predictions, lambda _: True, DEFAULT_CAPS).columns
    return array_models("predictions", predictions, rows, DEFAULT_CAPS)


def _stacks(columns: list[Column]) -> list[Entry]:
    """One .npz for each run of like columns, so that both their order and their types are kept."""

    def kind(column: Column) -> object:
        return "text" if column.is_text else column.cells.dtype.str, column.width, column.classes

    entries: list[Entry] = []
    for _, like in groupby(columns, kind):
        run = list(like)
        arrays: dict[str, Any] = {
            "models": np.array([column.name for column in run]),
            "predictions": np.stack([_array(column) for column in run]),
        }
        if run[0].classes:
            arrays["classes"] = np.array(run[0].classes)
        file = io.BytesIO()
        # Deflating floats takes long and saves little.
        floats = arrays["predictions"].dtype.kind == "f"
        (np.savez if floats else np.savez_compressed)(file, **arrays)
        entries.append(_entry(f"predictions{len(entries) + 1 if entries else ''}.npz", file))
    return entries


def _array(column: Column) -> Array:
    return np.array(column.cells.to_pylist(), str) if column.is_text else np.asarray(column.cells)


def _arrow(name: str, frame: Any) -> Entry:
    columns = named_table(name, frame, lambda _: True, DEFAULT_CAPS).columns
    table = pa.table([_arrow_cells(c) for c in columns], names=[c.name for c in columns])
    file = io.BytesIO()
    compressed = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(file, table.schema, options=compressed) as writer:
        writer.write(table)
    return _entry(f"{name}.arrow", file)


def _arrow_cells(column: Column) -> Any:
    if column.is_text:
        return column.cells
    cells = column.numbers if column.cells.dtype.kind == "f" else column.cells
    flat = pa.array(np.ravel(np.asarray(cells)))
    return flat if column.width == 1 else pa.FixedSizeListArray.from_arrays(flat, column.width)


def _labels(labels: Any) -> Entry:
    if is_frame(labels):
        return _arrow("labels", labels)
    file = io.BytesIO()
    np.savez_compressed(file, _array(to_column("labels", "", labels, DEFAULT_CAPS)))
    return _entry("labels.npz", file)


def _labels_file(path: Path) -> Entry:
    entries = path_entries([path], Budget(DEFAULT_CAPS))
    if len(entries) == 1:
        return entries[0]
    # The form takes one file of labels, and Spark writes a folder of parts.
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for entry in entries:
            with entry.open() as stream:
                archive.writestr(entry.name, stream.read())
    return _entry("labels.zip", file)


def _entry(name: str, file: io.BytesIO) -> Entry:
    return Entry(name, partial(io.BytesIO, file.getvalue()))
