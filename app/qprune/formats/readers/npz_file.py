"""numpy's .npy and .npz files as tables. Nothing is ever unpickled."""

import math
import os
import re
import sys
from dataclasses import replace
from typing import Any, BinaryIO
from zipfile import ZIP_LZMA, ZipFile

import numpy as np
from numpy.lib import format as npy

from qprune.engine.arrays import Array
from qprune.errors import InputError, listing
from qprune.formats.readers.archives import open_zip_member, zip_name
from qprune.formats.readers.array_axes import bare_arrays, sums_to_one
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.objects import array_models
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column, Role, Table, check_lengths, text_cells
from qprune.formats.tables.vocabulary import is_label_header
from qprune.text import check_text

_ROLES: dict[str, Role] = {"labels": "label", "weights": "weight", "groups": "group"}
_TIMES: tuple[Role, ...] = ("time", "target_time", "horizon")
_KEYS = ("predictions", "models", "classes", "quantiles", "task", "cost", *_ROLES)
_SYNONYMS = {
    "model_names": "models",
    "names": "models",
    "class_names": "classes",
    "label_ids": "labels",
}


def read_npy(file: InputFile) -> list[Table]:
    """The one array in a .npy file, or the fields of its records."""
    array = _load(file, file.stream, file.stream.seek(0, os.SEEK_END))
    return [bare_arrays(file, _fields(array))]


def is_npz(archive: ZipFile) -> bool:
    """Whether numpy wrote this zip. It never uses LZMA, which needs care to unpack."""
    has_lzma = any(info.compress_type == ZIP_LZMA for info in archive.infolist())
    are_arrays = [name.endswith(".npy") and "/" not in name for name in archive.namelist()]
    return bool(are_arrays) and all(are_arrays) and not has_lzma


def read_npz(file: InputFile, archive: ZipFile) -> list[Table]:
    """The one table in an .npz file: a library under the documented keys, or arrays by name."""
    arrays, ignored = {}, []
    from_trainer = {"predictions.npy", "label_ids.npy"} <= set(archive.namelist())
    for info in archive.infolist():
        key = zip_name(info).removesuffix(".npy")
        key = _SYNONYMS.get(key, key)
        if key in arrays:
            raise InputError(f"{file.name} has two arrays for {key!r}. Keep one.")
        if file.caps.ignores(key) and key not in _KEYS:
            ignored.append(key)
        elif not (from_trainer and key == "metrics"):  # A dictionary, which numpy pickles.
            member = replace(file, name=f"{file.name}, {key!r}")
            with reporting_damage(member.name), open_zip_member(member, archive, info) as stream:
                member.spend("unpacked_bytes", info.file_size)
                arrays[key] = _load(member, stream, info.file_size)
    file.report.layout = "npz"
    if "columns" in arrays and "column_0" in arrays:
        return [_mapping(file, arrays)]
    if from_trainer and len(arrays) == 2 and arrays["predictions"].ndim < 3:
        return [_trainer_output(file, arrays)]
    library = _as_library(arrays)
    return [_library(file, library) if library else _by_name(file, arrays, ignored)]


def _by_name(file: InputFile, arrays: dict[str, Array], ignored: list[str]) -> Table:
    """An array for each model."""
    options: dict[str, Any] = {}
    if "quantiles" in arrays and arrays["quantiles"].ndim < 2:
        options["quantiles"] = _levels(file, arrays.pop("quantiles"))
    if "classes" in arrays:
        file.check("classes", arrays["classes"].size)
        options["classes"] = [cell_text(name) for name in arrays.pop("classes").ravel()]
    file.warn_of_single_values([key for key, array in arrays.items() if not array.ndim])
    arrays = {key: array for key, array in arrays.items() if array.ndim}
    if len(arrays) == 1 and re.fullmatch(r"arr_\d+|data", next(iter(arrays))):
        arrays = {"": arrays.popitem()[1]}
    if arrays:  # An ignored array is not even loaded, but its name must still be found.
        arrays |= dict.fromkeys(ignored, np.zeros(len(min(arrays.values(), key=np.ndim))))
    table = bare_arrays(file, arrays)
    if "classes" in options and file.column("classes", options["classes"]).numbers is None:
        for i, column in enumerate(table.columns):
            if is_label_header(column.name):
                table.columns[i] = _named(column, options["classes"])
    return replace(table, options=options)


def _mapping(file: InputFile, arrays: dict[str, Array]) -> Table:
    """A mapping whose values differ in type or shape: `columns` names `column_0` and the rest."""
    names = arrays["columns"].ravel()
    file.caps.check("files", len(names), file.name)
    needed = {"columns", *(f"column_{i}" for i in range(len(names)))}
    if odd := sorted(needed ^ (arrays.keys() - {f"classes_{i}" for i in range(len(names))})):
        raise InputError(
            f"{file.name} has {len(names):,} names in 'columns', which does not fit "
            f"{listing(odd)}. Save one array for each name: 'column_0', 'column_1' and so on."
        )
    columns = [file.column(cell_text(name), arrays[f"column_{i}"]) for i, name in enumerate(names)]
    for i, column in enumerate(columns):
        if (classes := arrays.get(f"classes_{i}")) is not None:
            if classes.shape != (column.width,):
                raise InputError(
                    f"{column.place()} has {column.width} values per row, but 'classes_{i}' has "
                    f"the shape {list(classes.shape)}. Name one class for each value."
                )
            columns[i] = replace(column, classes=tuple(map(cell_text, classes)))
            check_text(f"{file.name}, 'classes_{i}'", columns[i].classes)
    check_lengths(columns)
    return Table(file.name, columns, keyed=True)


def _trainer_output(file: InputFile, arrays: dict[str, Array]) -> Table:
    """What Hugging Face's `Trainer.predict` returns: one model, and labels from 0 up."""
    model = file.column("predictions", arrays["predictions"])
    labels = file.column("label_ids", arrays["labels"])
    check_lengths([labels, model])
    options = {}
    if model.width > 1 and not labels.is_text:
        file.check("classes", model.width)
        options["classes"] = [str(i) for i in range(model.width)]
    file.report.note(
        "'predictions' beside 'label_ids' was read as one model, as `Trainer` returns it."
    )
    return file.table([model], whole=True, roles={"label": labels}, options=options)


def _as_library(arrays: dict[str, Array]) -> dict[str, Array] | None:
    """The arrays under the documented keys, if they are a stack of models."""
    arrays = dict(arrays)
    if len(labels := [key for key in arrays if is_label_header(key)]) == 1:
        arrays["labels"] = arrays.pop(labels[0])
    stacks = [key for key, array in arrays.items() if array.ndim > 1 and key not in _ROLES]
    if "models" in arrays and len(stacks) == 1:
        arrays["predictions"] = arrays.pop(stacks[0])
    if (stack := arrays.get("predictions")) is None:
        return None
    if "models" in arrays:
        if stack.ndim > 1 and len(stack) != stack.shape[1] == arrays["models"].size:
            arrays["predictions"] = stack.swapaxes(0, 1)
        return arrays
    rows = len(arrays["labels"]) if "labels" in arrays and arrays["labels"].ndim else None
    if stack.ndim == 1 or (stack.ndim > 1 and len(stack) == rows != stack.shape[1]):
        return None
    # A tall array with nothing beside it may be one model's logits, which the labels will show.
    tall = len(arrays) == 1 and stack.ndim == 2 and len(stack) > stack.shape[1]
    one_model = tall or (stack.ndim == 2 and rows is None and sums_to_one(stack, 1))
    return None if one_model and "classes" not in arrays else arrays


def _library(file: InputFile, arrays: dict[str, Array]) -> Table:
    # With another shape, `time` may be how long each model took.
    by_row = [key for key, own in arrays.items() if own.shape == arrays["predictions"].shape[1:2]]
    keys = _ROLES | {role: role for role in _TIMES if role in by_row and "time" in by_row}
    if unused := [key for key in arrays if key not in (*_KEYS, *keys)]:
        file.report.warn(
            "left_out",
            f"{listing(unused)} in {file.name} went unused. The keys that are read are "
            f"{listing(_KEYS)}. So is 'time' if it has a value for each row, and with it "
            "'target_time' or 'horizon'.",
        )
    roles = {role: file.column(key, arrays[key]) for key, role in keys.items() if key in arrays}
    rows = len(roles["label"]) if "label" in roles else None
    models = array_models(file.name, arrays["predictions"], rows, file.caps)
    for key in ("models", "cost"):
        if key in arrays and arrays[key].shape != (len(models),):
            raise InputError(
                f"{file.name}: {key!r} has the shape {list(arrays[key].shape)}, but 'predictions' "
                f"holds {len(models):,} models. Give one entry for each."
            )
    if "models" in arrays:
        models = [replace(models[i], name=cell_text(own)) for i, own in enumerate(arrays["models"])]
    else:
        file.report.note("The array's models were named model_0, model_1 and so on.")
    options: dict[str, Any] = {}
    if "task" in arrays:
        options["task"] = " ".join(map(cell_text, arrays["task"].ravel()[:2]))
    if "quantiles" in arrays and arrays["quantiles"].size:
        options["quantiles"] = _levels(file, arrays["quantiles"])
        levels = tuple(f"{level:.7f}" for level in options["quantiles"])
        models = [replace(model, classes=levels) for model in models]
    if "cost" in arrays:
        costs = file.column("cost", arrays["cost"]).finite().tolist()
        options["costs"] = {model.name: cost for model, cost in zip(models, costs, strict=True)}
    if "classes" in arrays and arrays["classes"].size:
        file.check("classes", arrays["classes"].size)
        names = file.column("classes", arrays["classes"].ravel().astype(str)).cells.to_pylist()
        options |= {"classes": names, "positive_class": names[1] if len(names) == 2 else None}
        models = [_with_classes(model, names) for model in models]
        if "label" in roles:
            roles["label"] = _named(roles["label"], names)
    return Table(file.name, models, keyed=True, roles=roles, options=options)


def _levels(file: InputFile, levels: Array) -> list[float]:
    file.check("classes", levels.size)
    return [float(level) for level in file.column("quantiles", levels.ravel()).finite()]


def _with_classes(model: Column, classes: list[str]) -> Column:
    if model.width == len(classes):
        return replace(model, classes=tuple(classes))
    if model.width == 1 and len(classes) == 2 and not model.is_text:
        return replace(model, classes=(classes[1],))
    return _named(model, classes)


def _named(column: Column, classes: list[str]) -> Column:
    """Integers, which are positions in `classes`, as names."""
    if column.is_text or column.cells.dtype.kind not in "biu" or column.cells.ndim > 1:
        return column
    if (outside := (column.cells < 0) | (column.cells >= len(classes))).any():
        row = int(outside.argmax())
        raise InputError(
            f"{column.place(row)}: {column.cells[row]} is not a valid position in 'classes', which "
            f"has {len(classes)} entries. Count from 0, or save the classes' names as text."
        )
    return replace(column, cells=text_cells(classes).take(column.cells.astype(np.int64)))


def _fields(array: Array) -> dict[str, Array]:
    return {name: array[name] for name in array.dtype.names or ()} or {"": array}


def _load(file: InputFile, stream: BinaryIO, size: int) -> Array:
    """An array whose header is checked before anything is allocated for it."""
    stream.seek(0)
    with reporting_damage(file.name):
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        if dtype.hasobject:
            raise InputError(
                f"{file.name} holds pickled objects, which are never opened because they can run "
                "code. Convert it with `.astype(str)` or `.astype(float)` before saving."
            )
        kinds = [dtype[name] for name in dtype.names or ()] or [dtype]
        if any(kind.base.kind not in "biufUSM" for kind in kinds):
            raise InputError(f"{file.name} has the type {dtype}. Save real numbers or text.")
        width = sum(max(1, math.prod(kind.shape)) for kind in kinds)
        file.spend("cells", width * math.prod(max(1, side) for side in shape))
        if spare := size - stream.tell() - math.prod(shape) * max(1, dtype.itemsize):
            raise ValueError(f"it is {'longer' if spare > 0 else 'shorter'} than its header says")
        stream.seek(0)
        array: Array = npy.read_array(stream, allow_pickle=False)
        for field in (field for field in _fields(array).values() if field.dtype.kind == "U"):
            codes = np.ascontiguousarray(field).ravel().view(field.dtype.str[0] + "u4")
            if codes.max(initial=0) > sys.maxunicode:
                raise ValueError("it holds text that is not Unicode")
    return array
