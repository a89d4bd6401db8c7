"""Predictions and labels as files that a server reads just as `qprune.select` reads the values.

Files go as they are. Values go in binary, in their own precision: float32 stays float32.
"""

import io
import os
import zipfile
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from qprune.engine.arrays import Array
from qprune.errors import InputError
from qprune.formats.readers.archives import Entry, as_paths, path_entries
from qprune.formats.readers.objects import (
    array_models,
    check_indexes,
    forecasts_by_model,
    is_frame,
    named_table,
    to_column,
    with_index_keys,
)
from qprune.formats.tables.caps import NO_CAPS, Caps, CapUsage
from qprune.formats.tables.table import Column, Table


def to_files(predictions: Any, labels: Any, ignored: Iterable[str] = ()) -> dict[str, list[Entry]]:
    """The files for each field of the form. What the values mean is left to the server."""
    labels, caps = with_index_keys(labels), NO_CAPS.ignoring(ignored)
    check_indexes(predictions, labels)
    path = Path(labels) if isinstance(labels, str | os.PathLike) else None
    label_files = [] if labels is None else [_labels_file(path) if path else _labels(labels, caps)]
    if predictions is None and label_files:  # A correction of labels.
        return {"labels": label_files}
    if paths := as_paths(predictions):
        files = path_entries(paths, CapUsage(NO_CAPS), path)
    elif is_frame(predictions):
        files = [_arrow("predictions", named_table("predictions", predictions, caps))]
    elif tables := forecasts_by_model(predictions, caps):
        files = [_arrow(f"predictions_{i}", table) for i, table in enumerate(tables)]
    else:
        columns = _columns(predictions, None if labels is None or path else len(labels), caps)
        files = [_npz("predictions", _npz_arrays(columns))] if columns else []
    if not files:
        raise InputError("`predictions` is empty. Give each model's predictions, or their files.")
    return {"labels": label_files, "predictions": files}


def _columns(predictions: Any, rows: int | None, caps: Caps) -> list[Column]:
    if isinstance(predictions, Mapping):
        return named_table("predictions", predictions, caps).columns
    return array_models("predictions", predictions, rows, caps)


def _npz_arrays(columns: list[Column]) -> dict[str, Array]:
    """One stack if the columns are alike, and otherwise an array for each."""
    names, arrays = np.array([column.name for column in columns]), list(map(_array, columns))
    classes = {f"classes_{i}": np.array(c.classes) for i, c in enumerate(columns) if c.classes}
    if not classes and len({(array.dtype, array.shape) for array in arrays}) == 1:
        return {"models": names, "predictions": np.stack(arrays)}
    return {"columns": names, **{f"column_{i}": a for i, a in enumerate(arrays)}, **classes}


def _npz(name: str, arrays: dict[str, Array]) -> Entry:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in arrays.items():
            member = zipfile.ZipInfo(f"{key}.npy")
            if array.dtype.kind != "f":  # Deflating floats takes long and saves little.
                member.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(member, "w", force_zip64=True) as stream:
                np.save(stream, array)
    return _entry(f"{name}.npz", file)


def _array(column: Column) -> Array:
    return np.array(column.cells.to_pylist(), str) if column.is_text else np.asarray(column.cells)


def _arrow(name: str, frame: Table) -> Entry:
    columns = frame.columns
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


def _labels(labels: Any, caps: Caps) -> Entry:
    if is_frame(labels):
        return _arrow("labels", named_table("labels", labels, caps))
    return _npz("labels", {"arr_0": _array(to_column("labels", "", labels, caps))})


def _labels_file(path: Path) -> Entry:
    entries = path_entries([path], CapUsage(NO_CAPS))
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
