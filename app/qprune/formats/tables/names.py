"""Cells and headers as text, and which text can be stored."""

import re

import numpy as np

from qprune.engine.recipe.inputs import normalise_name

_SEPARATORS = re.compile(r"[\s_-]+")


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
    return _SEPARATORS.sub("_", normalise_name(name))
