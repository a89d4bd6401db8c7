"""Several parts become one, their rows matched by id or else by position."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.recipe.inputs import parse_decimal
from qprune.errors import InputError
from qprune.formats.layouts.cells import agree, cell, repeated_lines
from qprune.formats.layouts.roles import is_index
from qprune.formats.options import MISSING_ADVICE
from qprune.formats.report import Report
from qprune.formats.tables.concatenation import concatenate
from qprune.formats.tables.table import Column, LibraryPart, Role, check_lengths, text_cells

_ORDER_ADVICE = (
    "Put the rows in the same order, add an id column to each, or list the wrong column in the "
    "option `ignore_columns`."
)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00:00(\.0+)?")

Placed = tuple[Column, Ints]
"""Cells, and the row that each is for."""


def join(parts: list[LibraryPart], report: Report, missing: str | None = None) -> LibraryPart:
    """One part with every model, in the row order of the first.

    `missing` is the option of that name. New rows have none, as each must be answered.
    """
    for part in parts:
        check_lengths(part.columns)
    if len(parts) == 1:
        return LibraryPart(parts[0].source, list(parts[0].models), dict(parts[0].roles))
    _drop_counters(parts, report)
    by_id = all("id" in part.roles for part in parts)
    places = _match_ids(parts, report, missing) if by_id else _match_positions(parts, report)
    rows = max(own.max(initial=-1) for own in places) + 1
    sources = list(dict.fromkeys(part.source for part in parts if part.models))
    joined = LibraryPart(sources[0] if len(sources) == 1 else "predictions")
    held: dict[Role, list[Placed]] = defaultdict(list)
    for part, own in zip(parts, places, strict=True):
        joined.models += _on_rows(part.models, own, rows)
        for role, column in part.roles.items():
            held[role].append((column, own))
    joined.roles = {role: merge(role, own, rows, _ORDER_ADVICE) for role, own in held.items()}
    return joined


def _match_ids(parts: list[LibraryPart], report: Report, missing: str | None) -> list[Ints]:
    """The row of each line of each part. Every id that any part has makes a row."""
    report.note("Rows were matched by id.")
    rows: dict[object, int] = {}
    places = []
    for ids in (part.roles["id"] for part in parts):
        places.append(np.array([rows.setdefault(key, len(rows)) for key in row_keys(ids)], int))
        if len(twice := repeated_lines(places[-1])):
            raise InputError(
                f"{ids.place(twice[0])}: the id {cell(ids, twice[0])!r} appears twice. Keep one "
                "row for each id, or name another column in the option `id_column`."
            )
        if missing in (None, "refuse") and min(len(places[0]), len(ids)) < len(rows):
            has, lacks = (0, len(places) - 1) if len(ids) < len(rows) else (len(places) - 1, 0)
            lacking = np.setdiff1d(places[has], places[lacks])
            advice = f", {MISSING_ADVICE}" if missing else ""
            raise InputError(
                f"{parts[lacks].source} lacks {len(lacking):,} of the ids in {parts[has].source}, "
                f"such as {str(list(rows)[lacking[0]])!r}. Give both the same rows{advice}."
            )
    return places


def _match_positions(parts: list[LibraryPart], report: Report) -> list[Ints]:
    first, with_ids = parts[0], [part for part in parts if "id" in part.roles]
    if odd := next((part for part in parts if part.rows != first.rows), None):
        raise InputError(
            f"{odd.source} has {odd.rows:,} rows but {first.source} has {first.rows:,}. Give "
            "both the same rows. Put them in the same order, or add an id column to each."
        )
    if with_ids:
        report.note("Not every table has an id column, so rows were matched by position.")
        expected = row_keys(with_ids[0].roles["id"])
        if odd := next((p for p in with_ids[1:] if row_keys(p.roles["id"]) != expected), None):
            raise InputError(
                f"{odd.source} and {with_ids[0].source} differ in their ids or their order, and "
                "another table in the upload has no ids. Add the id column to every file."
            )
    return [np.arange(first.rows)] * len(parts)


def _on_rows(columns: list[Column], places: Ints, rows: int) -> list[Column]:
    """The columns with each row's first cell, or a missing one if `places` lacks that row."""
    order = np.full(rows, len(places))
    np.minimum.at(order, places, np.arange(len(places)))
    if (order == len(places)).any():
        return [_with_missing_cell(column).take(order) for column in columns]
    is_in_place = np.array_equal(order, np.arange(len(places)))
    return columns if is_in_place else [column.take(order) for column in columns]


def _with_missing_cell(column: Column) -> Column:
    if column.is_text:
        cells = text_cells([*column.cells.to_pylist(), ""])
    else:
        numbers = column.cells if column.cells.dtype.kind == "f" else column.cells.astype(float)
        cells = np.insert(numbers, len(column), np.nan, axis=0)
    origins = None if column.origins is None else np.append(column.origins, len(column))
    return replace(column, cells=cells, origins=origins)


def merge(role: Role, held: list[Placed], rows: int, advice: str) -> Column:
    """A cell for each row, which is missing if no column has one. A row's cells must agree."""
    (first, places), everywhere = held[0], np.concatenate([own for _, own in held])
    if len(held) > 1 and not np.bincount(places, minlength=rows).all():
        first, places = concatenate([column for column, _ in held], first.source), everywhere
    [merged] = _on_rows([first], places, rows)
    if role == "id" or np.bincount(everywhere).max(initial=0) < 2:
        return merged
    for column, own in held:
        if len(wrong := np.flatnonzero(~agree(merged.take(own), column))):
            line, row = wrong[0], own[wrong[0]]
            kept, at = next((c, int(np.argmax(its == row))) for c, its in held if row in its)
            raise InputError(
                f"{column.place(line)} has the {role} {cell(column, line)!r}, but {kept.place(at)} "
                f"has {cell(kept, at)!r}. {advice}"
            )
    return merged


def chain_folds(
    models: dict[LibraryPart, tuple[str, ...]], report: Report
) -> dict[LibraryPart, LibraryPart]:
    """Put end to end the parts that have the same models and no id in common.

    Each result stands under its first part.
    """
    groups: dict[object, list[LibraryPart]] = defaultdict(list)
    for part, names in models.items():
        shape = tuple((m.width, m.classes) for m in part.models)
        groups[names, shape, frozenset(part.roles)].append(part)
    chained = {part: part for part in models}
    for parts in groups.values():
        ids = [part.roles["id"] for part in parts if len(parts) > 1 and "id" in part.roles]
        keys = [key for column in ids for key in row_keys(column)]
        if not ids or len(set(keys)) < len(keys):
            continue
        report.note("Files with the same models and no id in common were concatenated as folds.")
        source = f"{parts[0].source} and its other folds"
        chained[parts[0]] = LibraryPart(
            source,
            [concatenate(own, source) for own in zip(*(p.models for p in parts), strict=True)],
            {role: concatenate([p.roles[role] for p in parts], source) for role in parts[0].roles},
        )
        for part in parts[1:]:
            del chained[part]
    return chained


def _drop_counters(parts: list[LibraryPart], report: Report) -> None:
    """A saved index that only counts lines says nothing about another file's real ids."""
    counters = [part for part in parts if "id" in part.roles and is_counter(part.roles["id"])]
    real = [part.roles["id"] for part in parts if "id" in part.roles and part not in counters]
    for part in counters if real else ():
        counted, keys = row_keys(part.roles["id"]), row_keys(real[0])
        if set(counted) != set(keys):
            del part.roles["id"]
        elif counted != keys and not is_index(real[0]):
            report.warn(
                "misread",
                f"The index of {part.source} was matched with {real[0].place()}. If that index "
                "only numbers the file's lines, the match is wrong: list it in `ignore_columns`.",
            )


def is_counter(ids: Column) -> bool:
    """Whether this is a saved index that counts the lines, from 0 or 1."""
    if not is_index(ids) or ids.numbers is None or not len(ids):
        return False
    return bool(ids.numbers.flat[0] in (0, 1) and (np.diff(ids.numbers) == 1).all())


def row_keys(ids: Column) -> list[object]:
    """Each row's id, with 7 and 7.0 alike, unless that would make two ids one."""
    names, codes = ids.distinct
    values = [without_midnight(n) if (value := parse_decimal(n)) is None else value for n in names]
    keys = values if len(set(values)) == len(values) else names
    return [keys[code] for code in codes.tolist()]


def without_midnight(name: str) -> str:
    """A date alone: pandas writes its time of 00:00:00 to Parquet, but not to CSV."""
    return found[1] if (found := _MIDNIGHT.fullmatch(name)) else name
