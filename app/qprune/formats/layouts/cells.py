"""Testing and respelling a column's cells, and grouping lines by them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from qprune.engine.arrays import Bools, Ints
from qprune.engine.recipe.inputs import class_key
from qprune.formats.tables.table import Column, text_cells


def is_discrete(column: Column) -> bool:
    """Whether each row has one word or whole number, as ids and classes do."""
    return column.width == 1 and not column.has_fractions


def cell(column: Column, line: int) -> str:
    """One cell as text."""
    return column.take(np.array([line])).spellings[0][0]


def cells_where(column: Column, holds: Callable[[str], object]) -> Bools:
    """The rows for whose cell, as text, a condition holds."""
    names, codes = column.spellings
    return np.array([bool(holds(name)) for name in names], bool)[codes]


def agree(one: Column, other: Column) -> Bools:
    """The rows on which two columns hold the same number or class."""
    if one.numbers is not None and other.numbers is not None and one.width == other.width == 1:
        return np.isclose(one.numbers.flat, other.numbers.flat, rtol=1e-6, atol=0, equal_nan=True)
    spelled = (one.spellings, other.spellings)
    keys = [np.array(list(map(class_key, names)), object)[codes] for names, codes in spelled]
    return np.asarray(keys[0] == keys[1])


def respelled(column: Column, spell: Callable[[str], str] = str) -> Column:
    """The column as text, with each cell put through `spell`."""
    names, codes = column.spellings
    return replace(column, cells=text_cells([spell(name) for name in names]).take(codes))


def group_codes(*columns: Column) -> Ints:
    """A code for each line, equal where all the columns are, from 0 in order of appearance."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        column.check_single()
        if column.is_text:
            own = pc.dictionary_encode(column.cells, "encode").indices.to_numpy()
        else:
            own = np.unique(column.cells.ravel(), return_inverse=True)[1]
        codes = pc.dictionary_encode(codes * len(codes) + own).indices.to_numpy().astype(np.int64)
    return codes


def count_distinct(*columns: Column) -> int:
    """How many combinations of cells occur."""
    return int(group_codes(*columns).max(initial=-1)) + 1


def lines_by_code(codes: Ints) -> list[Ints]:
    """The lines of each code that occurs."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def first_lines(codes: Ints) -> Ints:
    """The first line of each code that occurs."""
    return np.unique(codes, return_index=True)[1]


def repeated_lines(codes: Ints) -> Ints:
    """The lines whose code an earlier line has."""
    return np.delete(np.arange(len(codes)), first_lines(codes))


def join_cells(*columns: Column, allow_missing: bool = False) -> Column:
    """A column with no name, whose cells are those of several: `north / 2024-01-31`."""
    codes = group_codes(*columns)
    spelled = (column.spellings if allow_missing else column.distinct for column in columns)
    first = first_lines(codes)
    rows = zip(*(np.array(names, object)[own[first]] for names, own in spelled), strict=True)
    return replace(columns[0], name="", cells=text_cells(list(map(" / ".join, rows))).take(codes))
