"""Options whose text has a form of its own: JSON, and NAME=VALUE."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from qprune.errors import InputError


def parse_options(text: str | None) -> dict[str, Any]:
    """The fields of `Options` that --options sets."""
    from pydantic import ValidationError

    from qprune.formats.options import Options

    try:
        options = Options() if text is None else Options.model_validate_json(text)
    except ValidationError as error:
        raise InputError.of(error, "--options") from None
    return options.model_dump(exclude_unset=True)


def parse_operating_point(text: str) -> Any:
    """The text of --operating-point: JSON, or one NAME=VALUE."""
    example = "--operating-point min_precision=0.9"
    try:
        return json.loads(text) if text.lstrip().startswith("{") else parse_params([text], example)
    except json.JSONDecodeError as error:
        raise InputError(f"{text!r} is not valid JSON: {error}. Try `{example}`.") from None


def parse_pairs(texts: Iterable[str], example: str) -> dict[str, str]:
    """NAME=VALUE pairs. An error shows `example`, which names the flag."""
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not (name and value) or name in pairs:
            raise InputError(f"cannot read {text!r}. Give each name once, as in `{example}`.")
        pairs[name] = value
    return pairs


def parse_params(texts: Iterable[str], example: str) -> dict[str, Any]:
    """NAME=VALUE pairs, in which a value is JSON, or else plain text."""
    params: dict[str, Any] = parse_pairs(texts, example)
    for name, value in params.items():
        with suppress(ValueError):
            params[name] = json.loads(value)
    return params
