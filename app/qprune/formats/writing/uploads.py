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
from qprune.formats.readers import objects
from qprune.formats.readers.archives import Entry, as_paths, path_entries
from qprune.formats.tables.caps import NO_CAPS
from qprune.formats.tables.table import Column, Table


def to_files(predictions: Any, labels: Any, ignored: Iterable[str] = ()) -> dict[str, list[Entry]]:
    """The files for each field of the form. What the values mean is left to the server."""
    labels, caps = objects.checked_labels(predictions, labels), NO_CAPS.ignoring(ignored)
    path = Path(labels) if isinstance(labels, str | os.PathLike) else None
    if labels is None:
        label_files = []
    elif path:
        label_files = [_as_one_file(path_entries([path]))]
    elif objects.is_frame(labels):
        label_files = [_arrow("labels", objects.named_table("labels", labels, caps))]
    else:
        column = objects.to_column("labels", "", labels, caps)
        label_files = [_npz("labels", {"arr_0": _array(column)})]
    if predictions is None and label_files:  # A correction of labels.
        return {"labels": label_files}
    if paths := as_paths(predictions):
        files = path_entries(paths, path)
    elif objects.is_frame(predictions):
        files = [_arrow("predictions", objects.named_table("predictions", predictions, caps))]
    elif tables := objects.forecasts_by_model(predictions, caps):
        files = [_arrow(f"predictions_{i}", table) for i, table in enumerate(tables)]
    elif isinstance(predictions, Mapping):
        files = _models(objects.named_table("predictions", predictions, caps).columns)
    else:
        rows = None if labels is None or path else len(labels)
        files = _models(objects.array_models("predictions", predictions, rows, caps))
    if not files:
        raise InputError("`predictions` is empty. Give each model's predictions, or their files.")
    return {"labels": label_files, "predictions": files}


def _models(columns: list[Column]) -> list[Entry]:
    """An .npz with one stack if the columns are alike, and otherwise with an array for each."""
    names, arrays = np.array([column.name for column in columns]), list(map(_array, columns))
    classes = {f"classes_{i}": np.array(c.classes) for i, c in enumerate(columns) if c.classes}
    if not classes and len({(array.dtype, array.shape) for array in arrays}) == 1:
        return [_npz("predictions", {"models": names, "predictions": np.stack(arrays)})]
    each = {f"column_{i}": array for i, array in enumerate(arrays)}
    return [_npz("predictions", {"columns": names, **each, **classes})] if columns else []


def _array(column: Column) -> Array:
    return np.array(column.cells.to_pylist(), str) if column.is_text else np.asarray(column.cells)


def _npz(name: str, arrays: dict[str, Array]) -> Entry:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for key, array in arrays.items():
            member = zipfile.ZipInfo(f"{key}.npy")
            if array.dtype.kind != "f":  # Deflating floats takes long and saves little.
                member.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(member, "w", force_zip64=True) as stream:
                np.save(stream, array)
    return Entry(f"{name}.npz", partial(io.BytesIO, file.getvalue()))


def _arrow(name: str, frame: Table) -> Entry:
    table = pa.table([c.to_arrow() for c in frame.columns], names=[c.name for c in frame.columns])
    compressed = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(file := io.BytesIO(), table.schema, options=compressed) as writer:
        writer.write(table)
    return Entry(f"{name}.arrow", partial(io.BytesIO, file.getvalue()))


def _as_one_file(entries: list[Entry]) -> Entry:
    """The form takes one file of labels, and Spark writes a folder of parts."""
    if len(entries) == 1:
        return entries[0]
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for entry in entries:
            with entry.open() as stream:
                archive.writestr(entry.name, stream.read())
    return Entry("labels.zip", partial(io.BytesIO, file.getvalue()))
