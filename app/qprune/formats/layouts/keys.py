"""A key that several tables share, under any name, by which their rows are matched."""

from dataclasses import replace

import numpy as np

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError, listing
from qprune.formats.layouts.joining import is_counter, row_keys
from qprune.formats.layouts.long_tables import group_codes
from qprune.formats.layouts.roles import find_id, is_index, is_time, stated_roles
from qprune.formats.layouts.sample import FEWEST_ROWS
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, Table, text_cells
from qprune.formats.tables.vocabulary import (
    OPTIONAL_HEADERS,
    is_id_header,
    is_label_header,
    names_no_model,
)


def with_shared_key(tables: list[Table], options: Options, report: Report) -> list[Table]:
    """The tables, with that key as their id unless each already has an id of its own."""
    wide = [table for table in tables if len(table.columns) > 1]
    if len(wide) < 2 or all(_has_own_id(table, options) for table in wide):
        return tables
    columns = {table: _could_identify(table, options) for table in wide}
    keys = _one_column(columns, report) or _several_columns(columns)
    keys = {table: key for table, key in keys.items() if "id" not in stated_roles(table, options)}
    if names := list(dict.fromkeys(key.name for key in keys.values())):
        report.note(
            f"The tables share the key {listing(names)}, so it was read as the row id. "
            "Set `id_column` to change that."
        )
    return [replace(t, roles=t.roles | {"id": keys[t]}) if t in keys else t for t in tables]


def _has_own_id(table: Table, options: Options) -> bool:
    if "id" in stated_roles(table, options):
        return True
    ids = find_id(table.columns)
    return ids is not None and ids.is_unique and not is_counter(ids)


def _could_identify(table: Table, options: Options) -> list[Column]:
    taken = [c for role, c in stated_roles(table, options).items() if role in ("label", "weight")]
    barred = set(map(normalise_name, [*options.ignore_columns, *options.keep_columns]))
    return [
        column
        for column in table.columns
        if column.width == 1 and not column.has_fractions and column not in taken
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
                    report.warn(
                        f"{key.place()} and {column.place()} have few values in common, so rows "
                        "were not matched by them. Write the dates alike in both."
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


def _several_columns(columns: dict[Table, list[Column]]) -> dict[Table, Column]:
    """Columns such as a series and a date, which every table has and which are a key together."""
    named = {
        table: {header_key(c.name): c for c in own if _places_a_row(c)}
        for table, own in columns.items()
    }
    shared = sorted(set.intersection(*map(set, named.values())))
    if len(shared) < 2:
        return {}
    parts = {table: [own[name] for name in shared] for table, own in named.items()}
    if any(group_codes(own).max(initial=0) + 1 < len(own[0]) for own in parts.values()):
        return {}
    return {table: _joined(own) for table, own in parts.items()}


def _places_a_row(column: Column) -> bool:
    is_group = header_key(column.name) in OPTIONAL_HEADERS["group"]
    return is_group or is_id_header(column.name) or is_time(column)


def _joined(columns: list[Column]) -> Column:
    spelled = [np.array(names, object)[codes] for names, codes in (c.distinct for c in columns)]
    cells = text_cells([" / ".join(row) for row in zip(*spelled, strict=True)])
    name = " / ".join(column.name for column in columns)
    return replace(columns[0], name=name, cells=cells)
