"""Keyword arguments from Python, as a job's spec and a dataset's options."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from qprune.engine.spec import Spec
from qprune.errors import InputError, unknown
from qprune.formats import Options

Model = TypeVar("Model", Spec, Options)


def split_arguments(arguments: Mapping[str, Any]) -> tuple[Spec, Options]:
    """Give each argument to the one that has a field of its name; `name` goes to both."""
    fields = Spec.model_fields | Options.model_fields
    _check_names(arguments, fields)
    return (
        parse(Spec, {k: v for k, v in arguments.items() if k in Spec.model_fields}),
        parse(Options, {k: v for k, v in arguments.items() if k in Options.model_fields}),
    )


def parse(model: type[Model], arguments: Mapping[str, Any]) -> Model:
    """The arguments as a spec alone, or as options alone."""
    _check_names(arguments, model.model_fields)
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        raise InputError.of(error) from None


def _check_names(names: Iterable[str], fields: Collection[str]) -> None:
    for name in names:
        if name not in fields:
            raise unknown("Arguments", "argument", name, fields)
