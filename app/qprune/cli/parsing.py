"""Options whose text has a form of its own: JSON, and NAME=VALUE."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from qprune.errors import InputError
from qprune.formats.options import Options


def parse_options(text: str) -> Options:
    """The text of --options."""
    try:
        return Options.model_validate_json(text)
    except ValidationError as error:
        raise InputError.of(error, "--options") from None


def parse_operating_point(text: str) -> Any:
    """The text of --operating-point: JSON, or one NAME=VALUE."""
    if not text.lstrip().startswith("{"):
        return parse_params([text], "--operating-point min_precision=0.9")
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(
            f"--operating-point is not valid JSON: {error}. Write it as in "
            """`--operating-point '{"min_precision": 0.9}'`."""
        ) from None


def parse_pairs(texts: Sequence[str], example: str) -> dict[str, str]:
    """NAME=VALUE pairs. An error shows `example`, which names the flag."""
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not (name and value) or name in pairs:
            raise InputError(f"cannot read {text!r}. Give each name once, as in `{example}`.")
        pairs[name] = value
    return pairs


def parse_params(texts: Sequence[str], example: str) -> dict[str, Any]:
    """A method's parameters. A value is JSON, or else plain text."""
    params = {}
    for name, value in parse_pairs(texts, example).items():
        try:
            params[name] = json.loads(value)
        except ValueError:
            params[name] = value
    return params
