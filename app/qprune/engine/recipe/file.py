"""A recipe's JSON, written and read back with each field checked. It needs no pydantic."""

import json
import math
import os
import reprlib
from collections.abc import Mapping
from dataclasses import MISSING, field, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, get_args, get_origin

from qprune.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]

REMEDY = "Use a file from `save`, or a snapshot's `ensemble` unchanged."


def unwritten(default: Any) -> Any:
    """A field that JSON lacks while it has its default. pydantic reads `exclude_if` too."""
    return field(default=default, metadata={"exclude_if": lambda value: value == default})


def to_fields(value: Any) -> Any:
    """A recipe, or a part of one, as plain values."""
    if isinstance(value, tuple):
        return tuple(map(to_fields, value))
    if not is_dataclass(value):
        return value
    return {
        own.name: to_fields(getattr(value, own.name))
        for own in fields(value)
        if "exclude_if" not in own.metadata or getattr(value, own.name) != own.default
    }


def to_json(recipe: Any) -> str:
    """Python writes each float with the digits that give it back exactly."""
    return json.dumps(to_fields(recipe), indent=2, ensure_ascii=False) + "\n"


def read_fields(source: FilePath | Mapping[str, Any]) -> Mapping[str, Any]:
    """The recipe in a file or a mapping, which may be a snapshot, a job or a result."""
    try:
        found = source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes())
    except OSError as error:
        fix = "Give the path of a recipe."
        raise InputError(f"{str(source)!r} cannot be opened ({error.strerror}). {fix}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{str(source)!r} is not JSON ({error}). {REMEDY}") from None
    for key in ("best", "ensemble"):
        if isinstance(found, Mapping) and key in found:
            found = found[key]
    if not isinstance(found, Mapping):
        raise InputError(f"{reprlib.repr(source)} holds no recipe. {REMEDY}")
    return found


def decode(kind: Any, value: Any, place: str) -> Any:
    """A JSON value as the annotated type `kind`. Fields that it does not know are passed over."""
    origin, within = get_origin(kind), get_args(kind)
    if origin is UnionType:
        if value is None and NoneType in within:
            return None
        try:
            return decode(within[0], value, place)
        except InputError:
            if within[1] is NoneType:
                raise
            return decode(within[1], value, place)
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(decode(within[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if origin is dict and isinstance(value, Mapping):
        return dict(value)
    if is_dataclass(kind) and isinstance(value, Mapping):
        return _decode_fields(kind, value, f"{place}." if place else "")
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if (origin is Literal and value in within) or (kind in (int, str) and type(value) is kind):
        return value
    raise InputError(f"The recipe's `{place}` cannot be {reprlib.repr(value)}. {REMEDY}")


def _decode_fields(kind: Any, given: Mapping[str, Any], prefix: str) -> Any:
    values = {}
    for own in fields(kind):
        if own.name in given:
            values[own.name] = decode(own.type, given[own.name], prefix + own.name)
        elif own.default is MISSING:
            raise InputError(f"The recipe has no `{prefix}{own.name}`. {REMEDY}")
    return kind(**values)
