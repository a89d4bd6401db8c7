"""A checkpoint as bytes: arrays and JSON in an `.npz`, never a pickle."""

import io
import json
from typing import Any, TypeAlias

import numpy as np

CHECKPOINT_FORMAT = 3
"""Raise it when a search or its state changes. Every format has the same Q-table."""

State: TypeAlias = dict[str, Any]
"""Arrays, JSON values and further states, under keys without a slash."""

_JSON = "json"


def pack(state: State) -> bytes:
    arrays: dict[str, Any] = {}

    def without_arrays(part: State, path: str) -> State:
        rest = {}
        for key, value in part.items():
            if isinstance(value, np.ndarray):
                arrays[f"{path}/{key}"] = value
            elif isinstance(value, dict):
                rest[key] = without_arrays(value, f"{path}/{key}")
            else:
                rest[key] = value
        return rest

    header = {"format": CHECKPOINT_FORMAT, "state": without_arrays(state, "state")}
    arrays[_JSON] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def is_resumable(data: bytes) -> bool:
    """If not, a search starts again."""
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return bool(json.loads(arrays[_JSON].tobytes())["format"] == CHECKPOINT_FORMAT)


def unpack(data: bytes, only: str = "") -> State:
    """The state again. Arrays outside the path `only` are left out."""
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        header = json.loads(arrays[_JSON].tobytes())
        for path in arrays.files:
            if path.startswith(f"state/{only}"):
                *folders, key = path.split("/")
                part = header
                for folder in folders:
                    part = part[folder]
                part[key] = arrays[path]
    state: State = header["state"]
    return state
