"""Several parts become one, their rows matched by id or else by position."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.recipe.inputs import class_key, parse_decimal
from qprune.errors import InputError
from qprune.formats.layouts.roles import is_index
from qprune.formats.readers.objects import check_lengths
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, LibraryPart, text_cells

MISSING_ADVICE = "or set the option `missing` to 'keep', 'drop_models' or 'drop_rows'"
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00:00(\.0+)?")


def join(parts: list[LibraryPart], report: Report, missing: str | None = None) -> LibraryPart:
    """One part with every model, in the row order of the first.

    `missing` is the option of that name. New rows have none, as each must be answered.
    """
    for part in parts:
        check_lengths(part.columns)
    _drop_counters(parts, report)
    first = parts[0]
    with_ids = [part for part in parts if "id" in part.roles]
    if len(parts) > 1 and len(with_ids) == len(parts):
        report.note("Rows were matched by id.")
        parts = _by_id(parts, missing)
    elif len(parts) > 1:
        for part in parts[1:]:
            if part.rows != first.rows:
                raise InputError(
                    f"{part.source} has {part.rows:,} rows but {first.source} has {first.rows:,}. "
                    "Give both the same rows. Put them in the same order, or add an id column to "
                    "each."
                )
        if with_ids:
            _check_one_order(with_ids)
            report.note(
                "Not every table in the upload has an id column, so rows were matched by position."
            )
    sources = list(dict.fromkeys(part.source for part in parts if part.models))
    joined = LibraryPart(sources[0] if len(sources) == 1 else "predictions")
    for part in parts:
        joined.models += part.models
        for role, column in part.roles.items():
            if (kept := joined.roles.setdefault(role, column)) is not column and role != "id":
                _check_agree(role, kept, column)
    return joined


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
    for first, *others in groups.values():
        if not others or "id" not in first.roles:
            continue
        parts = [first, *others]
        keys = [key for part in parts for key in row_keys(part.roles["id"])]
        if len(set(keys)) < len(keys):
            continue
        report.note(
            "Files with the same models and no id in common were read as cross-validation folds "
            "and concatenated."
        )
        chained[first] = LibraryPart(
            f"{first.source} and its other folds",
            [chain(list(own)) for own in zip(*(part.models for part in parts), strict=True)],
            {role: chain([part.roles[role] for part in parts]) for role in first.roles},
        )
        for part in others:
            del chained[part]
    return chained


def chain(columns: list[Column]) -> Column:
    """The columns, end to end."""
    source = f"{columns[0].source} and its other folds"
    if any(c.width > 1 or c.has_fractions for c in columns):
        cells = np.concatenate([c.finite() if c.numbers is None else c.numbers for c in columns])
    else:
        spelled = [column.spellings for column in columns]
        cells = text_cells([names[code] for names, codes in spelled for code in codes])
    return replace(columns[0], source=source, cells=cells, origins=None)


def _drop_counters(parts: list[LibraryPart], report: Report) -> None:
    """A saved index that only counts lines says nothing about another file's real ids."""
    ids = [part.roles["id"] for part in parts if "id" in part.roles]
    real = next((column for column in ids if not is_counter(column)), None)
    for part in parts:
        if real is None or "id" not in part.roles or not is_counter(part.roles["id"]):
            continue
        counted, keys = row_keys(part.roles["id"]), row_keys(real)
        if set(counted) != set(keys):
            del part.roles["id"]
        elif counted != keys and not is_index(real):
            report.warn(
                "misread",
                f"The index of {part.source} was matched with {real.place()}. If that index only "
                "numbers the file's lines, the match is wrong: list the index in `ignore_columns`.",
            )


def is_counter(ids: Column) -> bool:
    if not is_index(ids) or ids.numbers is None or not len(ids):
        return False
    return bool(ids.numbers.flat[0] in (0, 1) and (np.diff(ids.numbers) == 1).all())


def row_keys(ids: Column) -> list[object]:
    """Each row's id, with 7 and 7.0 alike, unless that would make two ids one."""
    names, codes = ids.distinct
    values = [
        without_midnight(name) if (value := parse_decimal(name)) is None else value
        for name in names
    ]
    keys = values if len(set(values)) == len(values) else names
    return [keys[code] for code in codes.tolist()]


def without_midnight(name: str) -> str:
    """A date alone: pandas writes its time of 00:00:00 to Parquet, but not to CSV."""
    return found[1] if (found := _MIDNIGHT.fullmatch(name)) else name


def _rows_by_id(ids: Column) -> dict[object, int]:
    rows: dict[object, int] = {}
    for row, key in enumerate(row_keys(ids)):
        if rows.setdefault(key, row) != row:
            raise InputError(
                f"{ids.place(row)}: the id {str(key)!r} appears twice. Keep one row for each id, "
                "or name another column in the option `id_column`."
            )
    return rows


def _by_id(parts: list[LibraryPart], missing: str | None) -> list[LibraryPart]:
    first = parts[0]
    wanted = _rows_by_id(first.roles["id"])
    matched = [first]
    for part in parts[1:]:
        rows = _rows_by_id(part.roles["id"])
        if rows.keys() != wanted.keys():
            if missing not in (None, "refuse"):
                return [_on_all_ids(parts)]
            lacking = [key for key in wanted if key not in rows]
            has, lacks = (first, part) if lacking else (part, first)
            lacking = lacking or [key for key in rows if key not in wanted]
            advice = f", {MISSING_ADVICE}" if missing else ""
            raise InputError(
                f"{lacks.source} lacks {len(lacking):,} of the ids in {has.source}, such as "
                f"{str(lacking[0])!r}. Give both the same rows{advice}."
            )
        order: Ints = np.array([rows[key] for key in wanted], np.int64)
        roles = {role: column.take(order) for role, column in part.roles.items()}
        matched.append(
            LibraryPart(part.source, [model.take(order) for model in part.models], roles)
        )
    return matched


def _on_all_ids(parts: list[LibraryPart]) -> LibraryPart:
    """A row for every id that any part has, with missing cells where a part lacks it."""
    rows: dict[object, int] = {}
    places = [
        np.array([rows.setdefault(key, len(rows)) for key in _rows_by_id(p.roles["id"])], np.int64)
        for p in parts
    ]
    whole = LibraryPart("predictions")
    for part, own in zip(parts, places, strict=True):
        whole.models += [placed(model, own, len(rows)) for model in part.models]
    for role in dict.fromkeys(role for part in parts for role in part.roles):
        held = [
            (p.roles[role], own) for p, own in zip(parts, places, strict=True) if role in p.roles
        ]
        chained = replace(chain([column for column, _ in held]), source=held[0][0].source)
        known, first = np.unique(np.concatenate([own for _, own in held]), return_index=True)
        whole.roles[role] = placed(replace(chained.take(first), origins=None), known, len(rows))
        for column, own in held if role != "id" else []:
            _check_agree(role, whole.roles[role].take(own), column)
    return whole


def placed(column: Column, places: Ints, rows: int) -> Column:
    """A column of `rows` rows, with these cells at `places` and the others missing."""
    order = np.full(rows, len(column))
    order[places] = np.arange(len(column))
    if column.is_text:
        cells = text_cells([*column.cells.to_pylist(), ""])
    else:
        numbers = column.cells if column.cells.dtype.kind == "f" else column.cells.astype(float)
        cells = np.insert(numbers, len(column), np.nan, axis=0)
    origins = None if column.origins is None else np.append(column.origins, len(column))
    return replace(column, cells=cells, origins=origins).take(order)


def _check_one_order(parts: list[LibraryPart]) -> None:
    expected = row_keys(parts[0].roles["id"])
    for part in parts[1:]:
        if row_keys(part.roles["id"]) != expected:
            raise InputError(
                f"{part.source} and {parts[0].source} differ in their ids or their order, and "
                "another table in the upload has no ids. Add the id column to every file."
            )


def _check_agree(role: str, kept: Column, other: Column) -> None:
    (names, codes), (other_names, other_codes) = kept.spellings, other.spellings
    keys = np.array([class_key(name) for name in names], object)[codes]
    same = keys == np.array([class_key(name) for name in other_names], object)[other_codes]
    if kept.numbers is not None and other.numbers is not None:
        same |= np.isclose(kept.numbers, other.numbers, rtol=1e-6, atol=0, equal_nan=True)
    if not same.all():
        row = int(same.argmin())
        raise InputError(
            f"{other.place(row)} has the {role} {other_names[other_codes[row]]!r}, but "
            f"{kept.place(row)} has {names[codes[row]]!r}. Put the rows in the same order, add an "
            "id column to each, or list the wrong column in the option `ignore_columns`."
        )
