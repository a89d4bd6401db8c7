"""Validation of an answer from a server that may be newer than this client."""

import dataclasses
from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError

Model = TypeVar("Model", bound=BaseModel)

_adapter = cache(TypeAdapter[Any])


def validate_leniently(model: type[Model], value: Any) -> Model:
    """Drop unknown fields and keep unknown values of an enumeration, at any depth.

    A missing field or a value of the wrong type still raises `ValidationError`.
    """
    return cast(Model, _validate(model, value))


def _validate(kind: Any, value: Any) -> Any:
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError:
        origin, within = get_origin(kind), get_args(kind)
        if origin is Literal and isinstance(value, str):
            return value
        if origin in (Union, UnionType):
            for choice in within:
                with suppress(ValidationError):
                    return _validate(choice, value)
        if isinstance(value, list) and (origin is list or within[1:] == (...,)):
            return origin(_validate(within[0], item) for item in value)
        if isinstance(value, dict):
            if origin is dict:
                return {key: _validate(within[1], item) for key, item in value.items()}
            if (built := _build(kind, value)) is not None:
                return built
        raise


def _build(kind: Any, given: dict[str, Any]) -> Any:
    """A model or a dataclass, a field at a time. None for another type, or a missing field."""
    if dataclasses.is_dataclass(kind):
        types, construct = get_type_hints(kind), cast(Any, kind)
        required = {
            f.name
            for f in dataclasses.fields(kind)
            if f.default is f.default_factory is dataclasses.MISSING
        }
    elif hasattr(kind, "model_fields"):
        types = {name: field.annotation for name, field in kind.model_fields.items()}
        required = {name for name, field in kind.model_fields.items() if field.is_required()}
        construct = kind.model_construct
    else:
        return None
    if not required <= given.keys():
        return None
    return construct(**{k: _validate(types[k], v) for k, v in given.items() if k in types})
