"""A library as one run of bytes that can be memory-mapped, and a JSON manifest of it."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qprune.engine.arrays import OneHot, Predictions, as_codes, by_model, stored
from qprune.engine.library import Library

Manifest: TypeAlias = dict[str, Any]

# The matrix comes first, where a map is page-aligned. The other arrays are copied out.
_ARRAYS = ("predictions", "labels", "weights", "groups", "times", "known_at")


class Piece(NamedTuple):
    """Where one model's predictions, or one of the other arrays, are stored."""

    blob_id: str
    offset: int
    size: int
    dtype: str

    @property
    def holds_codes(self) -> bool:
        """Of a model: whether it is stored as hard labels, one small integer a row."""
        return np.dtype(self.dtype).kind == "u"


def split(library: Library) -> dict[tuple[str, str], Predictions]:
    """The values of each piece, in their order, by the array's name and the model's."""
    models = library.columns.items()
    others = {(name, ""): getattr(library, name) for name in _ARRAYS[1:]}
    return {("predictions", model): values for model, values in models} | {
        name: array for name, array in others.items() if array is not None
    }


def pieces_of(dataset_id: str, manifest: Manifest) -> list[Piece]:
    """A dataset's pieces, in the order of `split`."""
    if "pieces" in manifest:
        return [Piece(*piece) for piece in manifest["pieces"]]
    pieces = []
    for name in _ARRAYS:
        if place := manifest["arrays"].get(name):
            count = len(manifest["models"]) if name == "predictions" else 1
            size = math.prod(place["shape"]) * np.dtype(place["dtype"]).itemsize // count
            offsets = range(place["offset"], place["offset"] + count * size, size)
            pieces += [Piece(dataset_id, offset, size, place["dtype"]) for offset in offsets]
    return pieces


def serialize(library: Library) -> tuple[Manifest, list[memoryview]]:
    """The manifest, and views of the bytes in their order."""
    arrays, parts, size = {}, [], 0
    for name in _ARRAYS:
        if (values := getattr(library, name)) is not None:
            array = stored(values)
            arrays[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": size}
            parts.append(np.ascontiguousarray(array).data.cast("B"))
            size += array.nbytes
    manifest = {
        "bytes": size,
        "arrays": arrays,
        "task": library.task,
        "models": library.models,
        "classes": library.classes,
        "values": library.values,
        "costs": dict(library.costs),
        "requires": dict(library.requires),
        "withheld": sorted(library.withheld),
        "quantiles": library.quantiles,
        "group_names": library.group_names,
    }
    return manifest, parts


def deserialize(manifest: Manifest, data: bytes | memoryview) -> Library:
    """The library, whose predictions are a read-only view of `data`, or codes made from it."""
    arrays: dict[str, Any] = {}
    for name, place in manifest["arrays"].items():
        flat = np.frombuffer(data, place["dtype"], math.prod(place["shape"]), place["offset"])
        arrays[name] = flat.reshape(place["shape"]) if name == "predictions" else flat.copy()
    predictions = arrays["predictions"]
    if predictions.dtype.kind == "u":
        arrays["predictions"] = OneHot(predictions, len(manifest["classes"]))
    elif manifest["values"] == "labels":  # Stored blobs may hold these one-hot.
        arrays["predictions"] = as_codes(by_model(predictions)) or predictions
    return Library(
        task=manifest["task"],
        models=tuple(manifest["models"]),
        classes=tuple(manifest["classes"]),
        values=manifest["values"],
        costs=manifest["costs"],
        requires={name: tuple(inputs) for name, inputs in manifest["requires"].items()},
        withheld=frozenset(manifest["withheld"]),
        quantiles=tuple(manifest.get("quantiles", ())),
        group_names=tuple(manifest.get("group_names", ())),
        **arrays,
    )
