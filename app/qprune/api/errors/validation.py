"""JSON into typed values, with errors that name the place and the fix."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, get_args, get_origin

import jiter
from pydantic import BaseModel, ValidationError
from typing_extensions import is_typeddict

from qprune.errors import InputError, unknown
from qprune.text import check_text

Model = TypeVar("Model", bound=BaseModel)

_SHOWN = 5


def parse_object(data: bytes, place: str) -> dict[str, Any]:
    """Parse a JSON object. NaN passes, for whatever reads the value to refuse at its place."""
    try:
        # Windows tools write UTF-16, or UTF-8 with a byte order mark.
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        value = jiter.from_json(data, catch_duplicate_keys=True)
    except ValueError as error:
        raise InputError(f"{place} is not valid JSON: {error}. Correct it there.") from error
    if not isinstance(value, dict):
        raise InputError(f'{place} must be a JSON object, such as {{"field": "value"}}.')
    # The parser refuses lone surrogates, and a NUL can only be spelled like this.
    if rb"\u0000" in data:
        for key, item in value.items():
            check_text(place, key)
            check_text(key, item)
    return value


def validate(model: type[Model], value: object) -> Model:
    """Check a parsed value."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InputError(explain(error.errors(), model)) from error


def explain(errors: Sequence[Mapping[str, Any]], model: type[BaseModel] | None = None) -> str:
    """Put pydantic's errors into words."""
    sentences = [_sentence(error, model) for error in errors[:_SHOWN]]
    if len(errors) > _SHOWN:
        sentences.append(f"There are {len(errors) - _SHOWN:,} more errors.")
    return " ".join(sentences)


def _sentence(error: Mapping[str, Any], model: type[BaseModel] | None) -> str:
    path = error["loc"]
    place = _dotted(path)
    if error["type"] == "missing":
        return f"{place} is missing. Add it."
    if error["type"] == "extra_forbidden":
        fields = _fields_of(model)
        for step in path[:-1]:
            fields = _fields_of(fields.get(step))
        if fields:
            return str(unknown(_dotted(path[:-1]), "field", path[-1], fields))
        return f"{place} is not a field or parameter of this request. Leave it out."
    got = repr(error["input"])
    got = got if len(got) <= 60 else f"{got[:60]}…"
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {message}; got {got}."


def _dotted(path: Iterable[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".") or "The body"


def _fields_of(kind: Any) -> dict[str, Any]:
    """The fields, with their types, of the first model or typed dictionary in an annotation."""
    if is_typeddict(kind):
        return dict(kind.__annotations__)
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return next(filter(None, map(_fields_of, get_args(kind))), {})
