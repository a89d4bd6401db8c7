"""Numbers as people and spreadsheets write them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.arrays import Floats
from qprune.engine.recipe.inputs import parse_decimal

_MISSING = r"^(|na|#?n/a|<na>|null|none|\?|-)$"
_PLAIN_POINT = r"^[+-]?0?\.\d|\.(\d{1,2}|\d{4,})$"
"""A point that marks no thousands. In a column that has one, 1.234 is not 1234."""
_PROBE = 32
COMMA_NUMBER = re.compile(r"[(+\-−]?[\d.' \u00a0\u202f]*\d,\d+(e[+-]?\d+)?\s*[%)]?", re.IGNORECASE)
DOT_NUMBER = re.compile(r"[(+\-−]?[\d,' \u00a0\u202f]*\.\d+(e[+-]?\d+)?\s*[%)]?", re.IGNORECASE)


def has_decimals(cell: str) -> bool:
    """Whether a cell is a number written with decimals, be they zeros."""
    return bool(DOT_NUMBER.fullmatch(cell) or COMMA_NUMBER.fullmatch(cell))


def is_numeric(cell: str) -> bool:
    """Whether a cell is a number in any usual spelling."""
    return parse_decimal(cell.rstrip("% ")) is not None or has_decimals(cell)


def is_fraction(cell: str) -> bool:
    """Whether a cell is a number that is not whole, and so no id and hardly a class."""
    if (value := parse_decimal(cell)) is not None:
        return value != value.to_integral_value()
    return is_numeric(cell) and (cell.endswith("%") or not re.search(r"[.,]0+\)?$", cell))


def is_missing(cell: str) -> bool:
    """Whether a cell stands for a missing or infinite number."""
    return bool(re.match(_MISSING, cell.lower())) or cell.lower().lstrip("+-") in {"nan", "inf"}


def parse_numbers(cells: Any, decimal: str) -> Floats | None:
    """Arrow text as float64, with NaN for a missing value; None if a cell is no number."""
    try:
        if decimal == ".":
            return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        pass
    try:
        _tidy_and_parse(cells[:_PROBE], decimal)  # A column of words fails here, cheaply.
        return _tidy_and_parse(cells, decimal)
    except pa.ArrowInvalid:
        return None


def first_unparsed(cells: Any, decimal: str) -> int:
    """The position of the first cell that is no number, given that there is one."""
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        if parse_numbers(cells[low:middle], decimal) is None:
            high = middle
        else:
            low = middle
    return low


def _tidy_and_parse(cells: Any, decimal: str) -> Floats:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    percent = pc.ends_with(text, "%").to_numpy(zero_copy_only=False)
    text = pc.replace_substring(pc.utf8_rtrim(text, "% \u00a0\u202f"), "\u2212", "-")
    text = pc.replace_substring_regex(text, r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2")
    if decimal == "," and pc.any(pc.match_substring_regex(text, _PLAIN_POINT)).as_py():
        decimal = "," if pc.any(pc.match_substring(text, ",")).as_py() else "."
    # A thousands mark is dropped only between groups of three digits, so "1,5" is never 15.
    mark = "[" + ("," if decimal == "." else ".") + " '\u2019\u00a0\u202f]"
    grouped = pc.match_substring_regex(
        text, rf"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?$"
    )
    text = pc.if_else(grouped, pc.replace_substring_regex(text, mark, ""), text)
    text = pc.replace_substring(text, decimal, ".")
    text = pc.if_else(pc.match_substring_regex(text, _MISSING), "nan", text)
    numbers = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    return np.asarray(np.where(percent, numbers / 100, numbers))
