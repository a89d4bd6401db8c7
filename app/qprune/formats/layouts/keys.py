"""A key that several tables share, under any name, by which their rows are matched."""

from dataclasses import replace
from itertools import combinations

from qprune.errors import listing
from qprune.formats.layouts.cells import count_distinct, join_cells, respelled
from qprune.formats.layouts.columns import FEWEST_ROWS, not_named, without
from qprune.formats.layouts.joining import is_counter, row_keys, without_midnight
from qprune.formats.layouts.roles import find_id, is_index, is_time, stated_roles
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables import vocabulary
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, Table
from qprune.formats.tables.times import check_zones

_MOST_TRIED = 4
"""Every combination of this many shared columns with unknown names is tried as a key."""


def with_shared_key(tables: list[Table], options: Options, report: Report) -> list[Table]:
    """The tables, with that key as their id unless each already has an id of its own."""
    wide = [table for table in tables if len(table.columns) > 1]
    stated = {table: stated_roles(table, options) for table in wide}
    if len(wide) < 2 or all("id" in stated[table] or _has_own_id(table) for table in wide):
        return tables
    shared = _shared_fractions(wide)
    candidates = {}
    for table in wide:
        free = not_named(table.columns, [*options.ignore_columns, *options.keep_columns])
        free = without(free, [stated[table].get("label"), stated[table].get("weight")])
        candidates[table] = [column for column in free if _could_identify(column, shared)]
    keyed = {}
    for table, key in (_one_column(candidates, report) or _several_columns(candidates)).items():
        if "id" not in stated[table]:
            # The columns that the id is made of must not be taken for models.
            spent = without([c for c in key if not _places_a_row(c)], stated[table].values())
            columns = without(table.columns, spent if len(key) > 1 else [])
            keyed[table] = replace(table, columns=columns, roles=table.roles | {"id": _as_id(key)})
    if names := dict.fromkeys(table.roles["id"].name for table in keyed.values()):
        report.note(
            f"The tables share the key {listing(names)}, so it was read as the row id. "
            "Set `id_column` to change that."
        )
    return [keyed.get(table, table) for table in tables]


def _has_own_id(table: Table) -> bool:
    ids = find_id(table.columns)
    return ids is not None and ids.is_unique and not is_counter(ids)


def _shared_fractions(tables: list[Table]) -> set[str]:
    """Headers under which every table has fractions over one range, as times in years would be."""
    common = set.intersection(*({column.name for column in table.columns} for table in tables))
    ranges: dict[str, set[tuple[float, float]]] = {}
    for column in (c for t in tables for c in t.columns if c.name in common and c.has_fractions):
        ranges.setdefault(column.name, set()).add(column.extremes)
    found = {name for name, own in ranges.items() if len(own) == 1 and own != {(0, 1)}}
    found = {name for name in found if not vocabulary.may_be_label_header(name)}
    return {name for name in found if header_key(name) not in vocabulary.OPTIONAL_HEADERS["weight"]}


def _could_identify(column: Column, shared_fractions: set[str]) -> bool:
    if column.width > 1 or vocabulary.is_label_header(column.name) or is_counter(column):
        return False
    is_output = vocabulary.names_no_model(column.name) and not is_index(column)
    return not is_output and (column.name in shared_fractions or not column.has_fractions)


def _one_column(columns: dict[Table, list[Column]], report: Report) -> dict[Table, list[Column]]:
    """Columns that differ on every row, and mostly hold the same values. Dates come first."""
    unique = [(t, c, set(row_keys(c))) for t, own in columns.items() for c in own if _is_key(c)]
    best: dict[Table, list[Column]] = {}
    tried = [own for own in unique if own[0] is unique[0][0]]
    for first, key, wanted in sorted(tried, key=lambda own: own[1].numbers is not None):
        found = {first: [key]}
        for table, column, values in unique[len(tried) :]:
            same_name = column.header_key == key.header_key
            if values == wanted or (same_name and len(values & wanted) > len(wanted) / 2):
                found[table] = [column]
            elif same_name and is_time(key) and len(values) == len(wanted):
                check_zones([key, column])
                report.warn(
                    "misread",
                    f"{key.place()} and {column.place()} have few values in common, so rows were "
                    "not matched by them. Write the dates alike in both.",
                )
        best = found if len(found) > max(1, len(best)) else best
    return best


def _is_key(column: Column) -> bool:
    is_long_enough = len(column) >= FEWEST_ROWS or is_time(column)
    return is_long_enough and column.is_unique and all(column.spellings[0])


def _several_columns(columns: dict[Table, list[Column]]) -> dict[Table, list[Column]]:
    """Columns such as a series and a date, which every table has and which are a key together."""
    named = {table: {c.header_key: c for c in own} for table, own in columns.items()}
    shared = sorted(set.intersection(*map(set, named.values())))
    usual = [name for name in shared if all(_places_a_row(own[name]) for own in named.values())]
    others = [name for name in shared if name not in usual][:_MOST_TRIED]
    for added in (own for size in range(len(others) + 1) for own in combinations(others, size)):
        keys = {table: [own[name] for name in (*usual, *added)] for table, own in named.items()}
        unique = all(len(key) > 1 and count_distinct(*key) == len(key[0]) for key in keys.values())
        if unique and (not added or _hold_the_same_series(list(keys.values()))):
            return keys
    return {}


def _hold_the_same_series(keys: list[list[Column]]) -> bool:
    """Whether columns under unknown names, such as `store`, repeat and give each table one key."""
    if any(count_distinct(c) - 1 >= len(c) / 2 for c in keys[0] if not _places_a_row(c)):
        return False
    is_complete = all(all(column.spellings[0]) for key in keys for column in key)
    return is_complete and len({frozenset(row_keys(_as_id(key))) for key in keys}) == 1


def _places_a_row(column: Column) -> bool:
    is_group = column.header_key in vocabulary.OPTIONAL_HEADERS["group"]
    return is_group or vocabulary.is_id_header(column.name) or is_time(column)


def _as_id(key: list[Column]) -> Column:
    if len(key) == 1:
        return key[0]
    joined = join_cells(*(respelled(column, without_midnight) for column in key))
    return replace(joined, name=" / ".join(column.name for column in key))
