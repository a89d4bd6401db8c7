"""Cells and headers as text, and which text can be stored."""

import re

import numpy as np

from qprune.engine.recipe.inputs import normalise_name

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def is_storable(text: str) -> bool:
    """Whether a database and UTF-8 can both hold the text."""
    return not _UNSTORABLE.search(text)


def printable(text: str) -> str:
    """The text with whatever cannot be stored replaced, for file names in messages."""
    return _UNSTORABLE.sub("\ufffd", text)


def cell_text(value: object) -> str:
    """A cell as text. A missing one is empty."""
    if isinstance(value, float | np.floating):
        if value != value:
            return ""
        return (
            str(int(value))
            if float(value).is_integer() and abs(float(value)) < 1e18
            else str(value)
        )
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else str(value).strip()


def header_key(name: str) -> str:
    """A header as the lists of usual headers have it: 'Y True' is 'y_true'."""
    return re.sub(r"[\s_-]+", "_", normalise_name(name))
