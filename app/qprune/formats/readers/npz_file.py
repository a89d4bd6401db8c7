"""numpy's .npy and .npz files as tables. Nothing is ever unpickled."""

import math
import os
import re
import zipfile
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from qprune.engine.arrays import Array
from qprune.errors import InputError, listing
from qprune.formats.readers.archives import zip_entries, zip_member_once
from qprune.formats.readers.array_axes import Arrays, bare_column, sums_to_one
from qprune.formats.readers.objects import array_models, check_lengths, to_column
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps, CapUsage
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column, File, Role, Table
from qprune.formats.tables.vocabulary import is_label_header
from qprune.text import printable

_ROLES: dict[str, Role] = {"labels": "label", "weights": "weight", "groups": "group"}
_TIMES: tuple[Role, ...] = ("time", "target_time", "horizon")
_KEYS = ("predictions", "models", "classes", "quantiles", "task", "cost", *_ROLES)
_SYNONYMS = {
    "model_names": "models",
    "names": "models",
    "class_names": "classes",
    "label_ids": "labels",
}


def read_npy(file: File, report: Report, usage: CapUsage) -> list[Table]:
    """The one array in a .npy file, or the fields of its records."""
    array = _array(file.stream, file.stream.seek(0, os.SEEK_END), file.name, usage)
    fields = {name: array[name] for name in array.dtype.names or ()} or {"": array}
    return [_bare(file, fields, usage.caps)]


def read_npz(file: File, archive: zipfile.ZipFile, report: Report, usage: CapUsage) -> list[Table]:
    """The one table in an .npz file: a library under the documented keys, or arrays by name."""
    arrays, ignored = {}, []
    from_trainer = {"predictions.npy", "label_ids.npy"} <= set(archive.namelist())
    for entry, info in zip(zip_entries(file, archive, usage), archive.infolist(), strict=True):
        key = entry.name.removeprefix(f"{file.name}/").removesuffix(".npy")
        key = _SYNONYMS.get(key, key)
        if from_trainer and key == "metrics":
            continue  # A dictionary, which numpy pickles.
        if usage.caps.ignores(key) and key not in _KEYS:
            ignored.append(key)
            continue
        if key in arrays:
            raise InputError(f"{file.name} has two arrays for {key!r}. Keep one.")
        with zip_member_once(file, archive, info, entry.name, usage) as (stream, size):
            arrays[key] = _array(stream, size, f"{file.name}, {key!r}", usage)
    report.layout = "npz"
    if "columns" in arrays and "column_0" in arrays:
        return [_mapping(file, arrays, usage.caps)]
    if from_trainer and len(arrays) == 2 and arrays["predictions"].ndim < 3:
        return [_trainer_output(file, arrays, report, usage.caps)]
    if (library := _as_library(arrays)) is not None:
        return _library(file, library, report, usage.caps)
    options: dict[str, Any] = {}
    if "quantiles" in arrays and arrays["quantiles"].ndim < 2:
        options["quantiles"] = _levels(file, arrays.pop("quantiles"), usage.caps)
    if "classes" in arrays:
        usage.caps.check("classes", arrays["classes"].size, file.name)
        options["classes"] = [cell_text(name) for name in arrays.pop("classes").ravel()]
    if scalars := [key for key, array in arrays.items() if not array.ndim]:
        report.warn(
            "left_out",
            f"{listing(scalars)} in {file.name} went unused, because a single value cannot be a "
            "column. Send settings as options.",
        )
    arrays = {key: array for key, array in arrays.items() if array.ndim}
    if len(arrays) == 1 and re.fullmatch(r"arr_\d+|data", key := next(iter(arrays))):
        arrays = {"": arrays[key]}
    if arrays:  # An ignored array is not even loaded, but its name must still be found.
        arrays |= dict.fromkeys(ignored, np.zeros(len(min(arrays.values(), key=np.ndim))))
    table = _bare(file, arrays, usage.caps)
    if "classes" in options:
        names = to_column(file.name, "classes", options["classes"], usage.caps)
        coded = [c for c in table.columns if is_label_header(c.name) and _are_codes(c, names)]
        table = replace(
            table, columns=[_named(c, names) if c in coded else c for c in table.columns]
        )
    return [replace(table, options=options)]


def _mapping(file: File, arrays: dict[str, Array], caps: Caps) -> Table:
    """A mapping whose values differ in type or shape: `columns` names `column_0` and the rest."""
    names = arrays["columns"].ravel()
    caps.check("files", len(names), file.name)
    needed = {"columns", *(f"column_{i}" for i in range(len(names)))}
    optional = {f"classes_{i}" for i in range(len(names))}
    if odd := sorted(needed ^ (arrays.keys() - optional)):
        raise InputError(
            f"{file.name} has {len(names):,} names in 'columns', which does not fit "
            f"{listing(odd)}. Save one array for each name: 'column_0', 'column_1' and so on."
        )
    columns = []
    for i, name in enumerate(names):
        column = to_column(file.name, cell_text(name), arrays[f"column_{i}"], caps)
        if (classes := arrays.get(f"classes_{i}")) is not None:
            if classes.shape != (column.width,):
                raise InputError(
                    f"{column.place()} has {column.width} values per row, but 'classes_{i}' has "
                    f"the shape {list(classes.shape)}. Name one class for each value."
                )
            column = replace(column, classes=tuple(map(cell_text, classes)))
        columns.append(column)
    check_lengths(columns)
    return Table(file.name, columns, keyed=True)


def _trainer_output(file: File, arrays: dict[str, Array], report: Report, caps: Caps) -> Table:
    """What Hugging Face's `Trainer.predict` returns: one model, and labels from 0 up."""
    model = to_column(file.name, "predictions", arrays["predictions"], caps)
    labels = to_column(file.name, "label_ids", arrays["labels"], caps)
    check_lengths([labels, model])
    options = {}
    if model.width > 1 and not labels.is_text:
        caps.check("classes", model.width, file.name)
        options["classes"] = [str(i) for i in range(model.width)]
    report.note("'predictions' beside 'label_ids' was read as one model, as `Trainer` returns it.")
    return Table(
        file.name, [model], file.stem, whole=True, roles={"label": labels}, options=options
    )


def _are_codes(labels: Column, classes: Column) -> bool:
    return classes.numbers is None and not labels.is_text and labels.cells.ndim == 1


def _bare(file: File, arrays: dict[str, Array], caps: Caps) -> Table:
    columns = [bare_column(file.name, printable(k), array, caps) for k, array in arrays.items()]
    return Arrays(file.name, columns, file.stem)


def _as_library(arrays: dict[str, Array]) -> dict[str, Array] | None:
    """The arrays under the documented keys, if they are a stack of models."""
    arrays = dict(arrays)
    labels = [key for key in arrays if is_label_header(key)]
    if len(labels) == 1:
        arrays["labels"] = arrays.pop(labels[0])
    stacks = [key for key, array in arrays.items() if array.ndim > 1 and key not in _ROLES]
    if "models" in arrays and len(stacks) == 1:
        arrays["predictions"] = arrays.pop(stacks[0])
    if (stack := arrays.get("predictions")) is None:
        return None
    rows = len(arrays["labels"]) if "labels" in arrays and arrays["labels"].ndim else None
    if "models" in arrays:
        count = arrays["models"].size
        if stack.ndim > 1 and len(stack) != count and stack.shape[1] == count:
            arrays["predictions"] = stack.swapaxes(0, 1)
        return arrays
    if stack.ndim == 1 or (stack.ndim > 1 and len(stack) == rows != stack.shape[1]):
        return None
    # A tall array with nothing beside it may be one model's logits, which the labels will show.
    tall = len(arrays) == 1 and stack.ndim == 2 and len(stack) > stack.shape[1]
    one_model = tall or (stack.ndim == 2 and rows is None and sums_to_one(stack, 1))
    return None if one_model and "classes" not in arrays else arrays


def _library(file: File, arrays: dict[str, Array], report: Report, caps: Caps) -> list[Table]:
    # With another shape, `time` may be how long each model took.
    times = [
        k for k in _TIMES if k in arrays and arrays[k].shape == arrays["predictions"].shape[1:2]
    ]
    times = times if "time" in times else []
    if unused := [key for key in arrays if key not in (*_KEYS, *times)]:
        report.warn(
            "left_out",
            f"{listing(unused)} in {file.name} went unused. The keys that are read are "
            f"{listing(_KEYS)}. So is 'time' if it has a value for each row, and with it "
            "'target_time' or 'horizon'.",
        )
    name = file.name
    roles = {
        role: to_column(name, key, arrays[key], caps)
        for key, role in _ROLES.items()
        if key in arrays
    }
    roles |= {role: to_column(name, role, arrays[role], caps) for role in times}
    rows = len(roles["label"]) if "label" in roles else None
    columns = array_models(name, arrays["predictions"], rows, caps)
    for key in ("models", "cost"):
        if key in arrays and arrays[key].shape != (len(columns),):
            raise InputError(
                f"{name}: {key!r} has the shape {list(arrays[key].shape)}, but 'predictions' holds "
                f"{len(columns):,} models. Give one entry for each."
            )
    if "models" in arrays:
        columns = [
            replace(c, name=cell_text(m)) for c, m in zip(columns, arrays["models"], strict=True)
        ]
    else:
        report.note("The array's models were named model_0, model_1 and so on.")
    options: dict[str, Any] = {}
    if "task" in arrays:
        options["task"] = " ".join(map(cell_text, arrays["task"].ravel()[:2]))
    if "quantiles" in arrays and arrays["quantiles"].size:
        options["quantiles"] = levels = _levels(file, arrays["quantiles"], caps)
        names = [f"{level:.7f}" for level in levels]
        columns = [replace(c, classes=tuple(names)) for c in columns]
    if "cost" in arrays:
        costs = to_column(name, "cost", arrays["cost"], caps).finite().tolist()
        options["costs"] = {column.name: cost for column, cost in zip(columns, costs, strict=True)}
    if "classes" in arrays and arrays["classes"].size:
        caps.check("classes", arrays["classes"].size, name)
        classes = to_column(name, "classes", arrays["classes"].ravel().astype(str), caps)
        options["classes"] = names = classes.cells.to_pylist()
        if len(names) == 2:
            options["positive_class"] = names[1]
        columns = [_with_classes(column, classes) for column in columns]
        if "label" in roles:
            roles["label"] = _named(roles["label"], classes)
    return [Table(name, columns, keyed=True, roles=roles, options=options)]


def _levels(file: File, levels: Array, caps: Caps) -> list[float]:
    caps.check("classes", levels.size, file.name)
    return [float(q) for q in to_column(file.name, "quantiles", levels.ravel(), caps).finite()]


def _with_classes(model: Column, classes: Column) -> Column:
    names = tuple(classes.cells.to_pylist())
    if model.width == len(names):
        return replace(model, classes=names)
    if model.width == 1 and len(names) == 2 and not model.is_text:
        return replace(model, classes=names[1:])
    return _named(model, classes)


def _named(column: Column, classes: Column) -> Column:
    """Integers, which are positions in `classes`, as names."""
    if column.is_text or column.cells.dtype.kind not in "biu" or column.width > 1:
        return column
    if (outside := (column.cells < 0) | (column.cells >= len(classes))).any():
        row = int(outside.argmax())
        raise InputError(
            f"{column.place(row)}: {column.cells[row]} is not a valid position in 'classes', which "
            f"has {len(classes)} entries. Count from 0, or save the classes' names as text."
        )
    return replace(column, cells=classes.cells.take(column.cells.astype(np.int64)))


def _array(stream: BinaryIO, size: int, place: str, usage: CapUsage) -> Array:
    stream.seek(0)
    with reporting_damage(place):
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        if dtype.hasobject:
            raise InputError(
                f"{place} holds pickled objects, which are never opened because they can run code. "
                "Convert it with `.astype(str)` or `.astype(float)` before saving."
            )
        kinds = [dtype[name] for name in dtype.names or ()] or [dtype]
        if any(kind.base.kind not in "biufUSM" for kind in kinds):
            raise InputError(f"{place} has the type {dtype}. Save real numbers or text.")
        width = sum(max(1, math.prod(kind.shape)) for kind in kinds)
        usage.spend("cells", width * math.prod(max(1, side) for side in shape), place)
        if math.prod(shape) * max(1, dtype.itemsize) > size - stream.tell():
            raise ValueError("it is shorter than its header says")
        stream.seek(0)
        array: Array = npy.read_array(stream, allow_pickle=False)
        if stream.read(1):
            raise ValueError("it is longer than its header says")
        for field in [array[name] for name in dtype.names or ()] or [array]:
            if field.dtype.kind == "U" and field.size:
                codes = np.ascontiguousarray(field).ravel().view(field.dtype.str[0] + "u4")
                if codes.max() > 0x10FFFF:
                    raise ValueError("it holds text that is not Unicode")
    return array
