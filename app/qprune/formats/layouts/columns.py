"""Picking columns, leaving them out, and grouping or respelling their cells."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from qprune.engine.arrays import Bools, Ints
from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, Table, text_cells

FEWEST_ROWS = 10
"""On fewer rows, columns can fit a pattern by chance."""


def find_column(columns: list[Column], name: str) -> Column | None:
    """The column of that name or, if there is none, of that name in another case."""
    found = [c for c in columns if c.name == name] or named(columns, [name])
    if len(found) > 1:
        raise InputError(f"{found[0].source} has {len(found)} columns named {name!r}. Keep one.")
    return found[0] if found else None


def named(columns: list[Column], names: Iterable[str]) -> list[Column]:
    """The columns that have one of these names, in any case."""
    listed = set(map(normalise_name, names))
    return [column for column in columns if listed and normalise_name(column.name) in listed]


def not_named(columns: list[Column], names: Iterable[str]) -> list[Column]:
    return without(columns, named(columns, names))


def matching(columns: list[Column], pattern: str) -> list[Column]:
    """The columns whose whole headers match, in any case."""
    compiled = re.compile(pattern, re.IGNORECASE)
    return [column for column in columns if compiled.fullmatch(column.name)]


def without(columns: list[Column], unwanted: Iterable[Column | None]) -> list[Column]:
    gone = set(unwanted)
    return [column for column in columns if column not in gone]


def replaced(columns: list[Column], changes: Mapping[Column, Column]) -> list[Column]:
    """The columns with some exchanged. One that replaces several stands in the first's place."""
    return list(dict.fromkeys(changes.get(column, column) for column in columns))


def leave_out(columns: list[Column], unused: list[Column], why: str, report: Report) -> None:
    """Remove some columns from the list, and tell the sender."""
    for column in unused:
        report.record_role("ignored", column.name)
        report.note(f"Column {column.name!r} was left out: it {why}.")
    columns[:] = without(columns, unused)


def on_lines(table: Table, lines: Ints) -> Table:
    """The table on some of its lines."""
    taken = {column: column.take(lines) for column in (*table.columns, *table.roles.values())}
    roles = {role: taken[column] for role, column in table.roles.items()}
    return replace(table, columns=[taken[column] for column in table.columns], roles=roles)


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


def respelled(column: Column, spell: Callable[[str], str] = str) -> Column:
    """The column as text, with each cell put through `spell`."""
    names, codes = column.spellings
    return replace(column, cells=text_cells([spell(name) for name in names]).take(codes))


def group_codes(*columns: Column) -> Ints:
    """A code for each line, equal where all the columns are, from 0 in order of appearance."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.width > 1:
            raise InputError(f"{column.place()} has several values per row. Give each row one.")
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
