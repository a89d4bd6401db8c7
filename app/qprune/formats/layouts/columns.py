"""Picking a table's columns by name, and leaving them out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from qprune.engine.arrays import Ints
from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, Table, check_lengths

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
    check_lengths([*table.columns, *table.roles.values()])
    taken = {column: column.take(lines) for column in (*table.columns, *table.roles.values())}
    roles = {role: taken[column] for role, column in table.roles.items()}
    return replace(table, columns=[taken[column] for column in table.columns], roles=roles)
