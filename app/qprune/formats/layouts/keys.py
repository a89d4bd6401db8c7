"""A key that several tables share, under any name, by which their rows are matched."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError, listing
from qprune.formats.layouts.joining import is_counter, row_keys, without_midnight
from qprune.formats.layouts.long_tables import group_codes
from qprune.formats.layouts.roles import find_id, is_index, is_time, stated_roles
from qprune.formats.layouts.sample import FEWEST_ROWS
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, Table, text_cells
from qprune.formats.tables.times import check_zones
from qprune.formats.tables.vocabulary import (
    OPTIONAL_HEADERS,
    is_id_header,
    is_label_header,
    may_be_label_header,
    names_no_model,
)

_MOST_TRIED = 4
"""Every combination of this many shared columns with unknown names is tried as a key."""


def with_shared_key(tables: list[Table], options: Options, report: Report) -> list[Table]:
    """The tables, with that key as their id unless each already has an id of its own."""
    wide = [table for table in tables if len(table.columns) > 1]
    if len(wide) < 2 or all(_has_own_id(table, options) for table in wide):
        return tables
    shared = _shared_fractions(wide)
    columns = {table: _could_identify(table, shared, options) for table in wide}
    keys = _one_column(columns, report)
    several = {} if keys else _several_columns(columns)
    keys |= {table: _joined(own) for table, own in several.items()}
    keys = {table: key for table, key in keys.items() if "id" not in stated_roles(table, options)}
    if names := list(dict.fromkeys(key.name for key in keys.values())):
        report.note(
            f"The tables share the key {listing(names)}, so it was read as the row id. "
            "Set `id_column` to change that."
        )
    return [_with_id(t, keys[t], several.get(t, []), options) if t in keys else t for t in tables]


def _with_id(table: Table, ids: Column, made_of: list[Column], options: Options) -> Table:
    """The columns that the id is made of must not be taken for models."""
    stated = stated_roles(table, options).values()
    spent = [c for c in made_of if not _places_a_row(c) and c not in stated]
    columns = [column for column in table.columns if column not in spent]
    return replace(table, columns=columns, roles=table.roles | {"id": ids})


def _has_own_id(table: Table, options: Options) -> bool:
    if "id" in stated_roles(table, options):
        return True
    ids = find_id(table.columns)
    return ids is not None and ids.is_unique and not is_counter(ids)


def _shared_fractions(tables: list[Table]) -> set[str]:
    """Headers under which every table has fractions over one range, as times in years would be."""
    common = set.intersection(*({column.name for column in table.columns} for table in tables))
    ranges: dict[str, set[tuple[float, float]]] = {}
    for column in (c for table in tables for c in table.columns if c.name in common):
        if column.has_fractions and column.numbers is not None:
            ranges.setdefault(column.name, set()).add((column.numbers.min(), column.numbers.max()))
    found = {name for name, own in ranges.items() if len(own) == 1 and own != {(0, 1)}}
    others = OPTIONAL_HEADERS["weight"]
    return {n for n in found if not may_be_label_header(n) and header_key(n) not in others}


def _could_identify(table: Table, shared: set[str], options: Options) -> list[Column]:
    taken = [c for role, c in stated_roles(table, options).items() if role in ("label", "weight")]
    barred = set(map(normalise_name, [*options.ignore_columns, *options.keep_columns]))
    return [
        column
        for column in table.columns
        if column.width == 1
        and column not in taken
        and (column.name in shared or not column.has_fractions)
        if normalise_name(column.name) not in barred and not is_counter(column)
        if not is_label_header(column.name)
        and (is_index(column) or not names_no_model(column.name))
    ]


def _one_column(columns: dict[Table, list[Column]], report: Report) -> dict[Table, Column]:
    """Columns that differ on every row, and mostly hold the same values. Dates come first."""
    unique = {
        table: {c: set(row_keys(c)) for c in own if _is_key(c)} for table, own in columns.items()
    }
    tables = [table for table, own in unique.items() if own]
    best: dict[Table, Column] = {}
    for key in sorted(unique[tables[0]], key=lambda c: c.numbers is not None) if tables else []:
        wanted, found = unique[tables[0]][key], {tables[0]: key}
        for table in tables[1:]:
            for column, values in unique[table].items():
                same_name = header_key(column.name) == header_key(key.name)
                if values == wanted or (same_name and len(values & wanted) > len(wanted) / 2):
                    found[table] = column
                elif same_name and is_time(key) and len(values) == len(wanted):
                    check_zones([key, column])
                    report.warn(
                        "misread",
                        f"{key.place()} and {column.place()} have few values in common, so rows "
                        "were not matched by them. Write the dates alike in both.",
                    )
        best = found if len(found) > max(1, len(best)) else best
    return best


def _is_key(column: Column) -> bool:
    if len(column) < FEWEST_ROWS and not is_time(column):
        return False
    try:
        return column.is_unique and bool(column.distinct)
    except InputError:  # a cell is empty
        return False


def _several_columns(columns: dict[Table, list[Column]]) -> dict[Table, list[Column]]:
    """Columns such as a series and a date, which every table has and which are a key together."""
    named = {table: {header_key(c.name): c for c in own} for table, own in columns.items()}
    shared = sorted(set.intersection(*map(set, named.values())))
    usual = [name for name in shared if all(_places_a_row(own[name]) for own in named.values())]
    others = [name for name in shared if name not in usual][:_MOST_TRIED]
    for added in (own for size in range(len(others) + 1) for own in combinations(others, size)):
        names = [*usual, *added]
        parts = {table: [own[name] for name in names] for table, own in named.items()}
        if len(names) < 2 or not all(map(_are_key, parts.values())):
            continue
        if not added or _hold_the_same_series(list(parts.values())):
            return parts
    return {}


def _are_key(columns: list[Column]) -> bool:
    return bool(group_codes(columns).max(initial=0) + 1 >= len(columns[0]))


def _hold_the_same_series(keys: list[list[Column]]) -> bool:
    """Whether columns under unknown names, such as `store`, repeat and give each table one key."""
    if any(group_codes([c]).max(initial=0) >= len(c) / 2 for c in keys[0] if not _places_a_row(c)):
        return False
    try:
        return len({frozenset(row_keys(_joined(own))) for own in keys}) == 1
    except InputError:  # a cell is empty
        return False


def _places_a_row(column: Column) -> bool:
    is_group = header_key(column.name) in OPTIONAL_HEADERS["group"]
    return is_group or is_id_header(column.name) or is_time(column)


def _joined(columns: list[Column]) -> Column:
    spelled = [
        np.array([without_midnight(name) for name in names], object)[codes]
        for names, codes in (column.distinct for column in columns)
    ]
    cells = text_cells([" / ".join(row) for row in zip(*spelled, strict=True)])
    name = " / ".join(column.name for column in columns)
    return replace(columns[0], name=name, cells=cells)
