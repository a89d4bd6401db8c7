"""Columns end to end, whatever type each file gave them: shards, folds and batches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import parse_decimal
from qprune.formats.tables.table import Column, text_cells


def concatenate(columns: Sequence[Column], source: str) -> Column:
    """One column under the first one's name. Beside text, a number is the text that spells it."""
    texts = [column.cells.cast(pa.string()) for column in columns if column.is_text]
    marks = {column.decimal for column in columns}
    if len(texts) == len(columns) and len(marks) == 1:
        cells = pa.concat_arrays(texts)
    elif not texts and len({column.cells.dtype.kind for column in columns}) == 1:
        cells = np.concatenate([column.cells for column in columns])
    elif _are_quantities(columns):
        cells = np.concatenate([column.numbers for column in columns])
    else:
        spelled = _unusual_numerals(pa.chunked_array(texts, pa.string()))
        cells = pa.concat_arrays([_as_text(column, spelled) for column in columns])
    mark = "," if "," in marks else "."  # A file that has only whole numbers does not show it.
    return replace(columns[0], source=source, cells=cells, decimal=mark, origins=None)


def _are_quantities(columns: Sequence[Column]) -> bool:
    """Whether all are numbers, and no ids or classes, whose digits a float could lose."""
    are_numbers = all(column.numbers is not None for column in columns)
    return are_numbers and any(column.has_fractions or column.width > 1 for column in columns)


def _unusual_numerals(texts: Any) -> dict[object, str]:
    """By their values, the texts that spell a number otherwise than as a plain integer."""
    numerals = texts.filter(pc.match_substring_regex(texts, r"^\s*[-+.\d][-+.\deE]*\s*$"))
    unusual = numerals.filter(pc.invert(pc.match_substring_regex(numerals, r"^-?[1-9]\d*$|^0$")))
    names = unusual.unique().to_pylist()
    return {value: name for name in names if (value := parse_decimal(name.strip())) is not None}


def _as_text(column: Column, spelled: dict[object, str]) -> Any:
    if column.is_text or (column.cells.dtype.kind in "iu" and not spelled):
        return column.to_arrow().cast(pa.string())
    names, codes = column.spellings
    texts = text_cells([spelled.get(parse_decimal(name), name) for name in names])
    return texts.take(codes.ravel())
