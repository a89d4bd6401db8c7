"""A library as one run of bytes that can be memory-mapped, and a JSON manifest of it."""

import math
from typing import Any, TypeAlias

import numpy as np

from qprune.engine.library import Library

Manifest: TypeAlias = dict[str, Any]

# The matrix comes first, where a map is page-aligned. The other arrays are copied out.
_ARRAYS = ("predictions", "labels", "weights", "groups", "times")


def serialize(library: Library) -> tuple[Manifest, list[memoryview]]:
    """The manifest, and views of the bytes in their order."""
    arrays, parts, size = {}, [], 0
    for name in _ARRAYS:
        if (array := getattr(library, name)) is not None:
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
    }
    return manifest, parts


def deserialize(manifest: Manifest, data: bytes | memoryview) -> Library:
    """The library, whose predictions are a read-only view of `data`."""
    arrays: dict[str, Any] = {}
    for name, place in manifest["arrays"].items():
        flat = np.frombuffer(data, place["dtype"], math.prod(place["shape"]), place["offset"])
        arrays[name] = flat.reshape(place["shape"]) if name == "predictions" else flat.copy()
    return Library(
        task=manifest["task"],
        models=tuple(manifest["models"]),
        classes=tuple(manifest["classes"]),
        values=manifest["values"],
        costs=manifest["costs"],
        requires={name: tuple(inputs) for name, inputs in manifest["requires"].items()},
        withheld=frozenset(manifest["withheld"]),
        **arrays,
    )
