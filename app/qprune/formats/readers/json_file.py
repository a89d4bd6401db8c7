"""JSON and JSON Lines, parsed within the caps."""

import re
from itertools import pairwise
from typing import Any

import jiter

from qprune.errors import InputError
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.json_shapes import to_tables
from qprune.formats.readers.skipping import NotATableError
from qprune.formats.tables.caps import TooLargeError
from qprune.formats.tables.table import Table
from qprune.text import printable

JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*([\[\]{"\d-]|true|false|null|NaN))')
_DOCUMENT = re.compile(
    rb'(?:[^"\]}]++|"(?:[^"\\]++|\\.)*+"|[\]}](?!\s*[\[{]))*+(?:[\]}]\s*|.*)', re.DOTALL
)
"""Up to where, outside strings, one bracket closes and the next opens with no comma between."""
_VALUE_BYTES, _CONTAINER_BYTES = 32, 128
"""About what Python takes for a parsed value, and for a list or an object."""
_FEWEST_ROWS = 10


def read_json(file: InputFile) -> list[Table]:
    """The tables in a JSON document, or in several that follow one another."""
    data = file.stream.read()
    values, containers = data.count(b","), data.count(b"[") + data.count(b"{")
    file.check("cells", values)
    file.check("unpacked_bytes", values * _VALUE_BYTES + containers * _CONTAINER_BYTES)
    document = _parse(file.name, data)
    try:
        return to_tables(file, document)
    except RecursionError:
        raise InputError(f"{file.name} is nested too deeply. Save a list for each model.") from None
    except InputError as error:
        if isinstance(error, TooLargeError) or _has_rows(document):
            raise
        raise NotATableError(str(error)) from None


def _parse(name: str, data: bytes) -> Any:
    starts = [0, *(found.end() for found in _DOCUMENT.finditer(data) if found.end() < len(data))]
    documents = []
    for start, end in pairwise([*starts, len(data)]):
        try:
            documents.append(jiter.from_json(data[start:end], catch_duplicate_keys=True))
        except ValueError as error:
            line = data.count(b"\n", 0, start) + 1
            raise InputError(
                f"{name} is not valid JSON or JSON Lines. In the document that starts on line "
                f"{line:,}: {printable(str(error))}. Correct it, or send CSV."
            ) from None
    return documents[0] if len(documents) == 1 else documents


def _has_rows(value: Any, depth: int = 3) -> bool:
    """Whether something near the top is long and uniform, as a file of settings is not."""
    if not isinstance(value, list | dict):
        return False
    items = list(value.values()) if isinstance(value, dict) else value
    alike = isinstance(value, list) or len(set(map(type, items))) == 1
    if len(items) >= _FEWEST_ROWS and alike and not all(isinstance(item, str) for item in items):
        return True
    return depth > 0 and any(_has_rows(item, depth - 1) for item in items)
