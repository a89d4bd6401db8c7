"""Which column of a table is the id, the label, a weight and so on, and which are left."""

import re
from collections.abc import Iterable

import numpy as np

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError, listing, unknown
from qprune.formats.layouts.sample import FEWEST_ROWS
from qprune.formats.layouts.side_columns import is_predicted
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, LibraryPart, Role, Table
from qprune.formats.tables.vocabulary import (
    BOOKKEEPING_HEADER,
    FOLD_HEADER,
    ID_HEADERS,
    INDEX_HEADER,
    OPTIONAL_HEADERS,
    is_id_header,
    is_label_header,
    may_be_label_header,
    names_no_model,
    says_prediction,
)

_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ]\d.*)?")


def named_columns(options: Options) -> dict[Role, str]:
    """The columns that the options give a role."""
    given: dict[Role, str | None] = {
        "id": options.id_column,
        "label": options.label_column,
        "weight": options.weight_column,
        "group": options.group_column,
        "time": options.time_column,
        "target_time": options.target_time_column,
    }
    return {role: name for role, name in given.items() if name is not None}


def find_column(columns: list[Column], name: str) -> Column | None:
    """The column of that name or, if there is none, of that name in another case."""
    found = [c for c in columns if c.name == name] or [
        c for c in columns if normalise_name(c.name) == normalise_name(name)
    ]
    if len(found) > 1:
        raise InputError(f"{found[0].source} has {len(found)} columns named {name!r}. Keep one.")
    return found[0] if found else None


def stated_roles(table: Table, options: Options) -> dict[Role, Column]:
    """The columns whose roles the file or the options state."""
    named = {role: find_column(table.columns, n) for role, n in named_columns(options).items()}
    return table.roles | {role: column for role, column in named.items() if column is not None}


def check_named_columns(tables: list[Table], options: Options) -> None:
    """Refuse an option that names a column which no table has."""
    headers = dict.fromkeys(column.name for table in tables for column in table.columns)
    folded = set(map(normalise_name, headers))
    named = [(f"{role}_column", name) for role, name in named_columns(options).items()]
    named += [("ignore_columns", name) for name in options.ignore_columns]
    named += [("keep_columns", name) for name in options.keep_columns]
    named += [("model_column", options.model_column)] if options.model_column is not None else []
    for option, name in named:
        if normalise_name(name) not in folded:
            raise unknown(f"options.{option}", "column", name, headers)


def assign_roles(table: Table, options: Options, report: Report, *, labelled: bool) -> LibraryPart:
    """Give columns their roles; the rest are the part's models, still a column each.

    `labelled` says that the labels came separately.
    """
    ignored = set(map(normalise_name, options.ignore_columns))
    rest = [column for column in table.columns if normalise_name(column.name) not in ignored]
    part = LibraryPart(table.source, roles=stated_roles(table, options))
    rest = _without(rest, part.roles.values())
    # A mapping's keys are models, whatever they are called, once the labels are known.
    if table.keyed and (labelled or "label" in table.roles):
        part.models = [
            c for c in rest if header_key(c.name) not in ID_HEADERS or not _could_be_id(c)
        ]
        if ids := _without(rest, part.models):
            part.roles.setdefault("id", ids[0])
            report.note(f"{ids[0].name!r} was read as the row id.")
        return part

    everything, vouched = rest, set(map(normalise_name, options.keep_columns))
    rest = [column for column in rest if normalise_name(column.name) not in vouched]
    kept = _without(everything, rest)
    horizons = [c for c in rest if header_key(c.name) == "horizon" and _could_be_id(c)]
    if horizons and "time" in part.roles and "target_time" not in part.roles:
        part.roles["horizon"] = horizons[0]
    elif "time" in part.roles:
        rest = _set_aside(rest, horizons, "is not a model", report)
    labels = [column for column in rest if is_label_header(column.name)]
    if any(header_key(column.name) == "false" for column in rest):
        labels = [c for c in labels if header_key(c.name) != "true"]  # It is a class.
    if options.label_column is not None:
        if "label" in part.roles:
            rest = _set_aside(rest, labels, "is named like labels", report)
    elif not all(_are_equal(labels[0], other) for other in labels[1:]):
        raise InputError(
            f"{table.source} has several columns that could hold the labels: "
            f"{listing(c.name for c in labels)}. Name the right one in the option `label_column`."
        )
    elif labels:
        part.roles["label"] = labels[0]
        report.note(f"Column {labels[0].name!r} was read as the labels.")
        rest = _set_aside(rest, labels[1:], "repeats the labels", report)
    rest = _without(rest, part.roles.values())
    rest = _set_aside(rest, list(filter(_is_bookkeeping, rest)), "is not a model", report)
    groups = [
        c for c in rest if header_key(c.name) in OPTIONAL_HEADERS["group"] and _could_be_id(c)
    ]
    if groups and "group" not in part.roles and len(groups[0].spellings[0]) > 1:
        part.roles["group"], rest = groups[0], _without(rest, groups[:1])
        report.note(
            f"Column {groups[0].name!r} was read as each row's group. To leave it out, list it in "
            "`ignore_columns`."
        )
    for role, headers in OPTIONAL_HEADERS.items():
        lookalikes = [column for column in rest if header_key(column.name) in headers]
        rest = _set_aside(
            rest,
            lookalikes,
            f"is not a model. To use it as the {role}, name it in `{role}_column`",
            report,
        )

    ids = [c for c in rest if is_id_header(c.name) and _could_be_id(c) and len(table.columns) > 1]
    if "id" not in part.roles and (best := find_id(ids)) is not None:
        part.roles["id"] = best
        shown = f"Column {best.name!r}" if best.name else "The column with no header"
        report.note(f"{shown} was read as the row id.")
    rest = _without(rest, part.roles.values())
    if "id" not in part.roles and (key := next(filter(_is_key, rest), None)) is not None:
        part.roles["id"] = key
        report.note(f"Column {key.name!r} differs on every row, so it was read as the row id.")
    rest = _without(rest, part.roles.values())
    rest = _set_aside(rest, _without(ids, part.roles.values()), "is an id", report)
    if len(dates := list(filter(is_time, rest))) < len(rest):
        rest = _set_aside(
            rest, dates, "holds dates. To use it as the time, name it in `time_column`", report
        )
    models = {*rest, *kept}
    part.models = [column for column in everything if column in models]
    return part


def labels_part(table: Table, options: Options, report: Report) -> LibraryPart:
    """The roles in a table that was sent as the labels."""
    if len(table.columns) == 1:
        return LibraryPart(table.source, roles=table.roles | {"label": table.columns[0]})
    part = assign_roles(table, options, report, labelled=False)
    if "label" not in part.roles:
        guess_labels_by_name(part, report)
    if "label" not in part.roles:
        if len(part.models) != 1:
            raise InputError(
                f"{table.source} has the columns {listing(c.name for c in table.columns)}. "
                "Name the one with the labels in the option `label_column`."
            )
        part.roles["label"] = part.models.pop()
        report.note(f"Column {part.roles['label'].name!r} was read as the labels.")
    _set_aside(part.models, part.models, "is an extra column in the table of labels", report)
    part.models = []
    return part


def find_id(columns: list[Column]) -> Column | None:
    """The column most likely to identify the rows."""
    ids = [c for c in columns if is_id_header(c.name) and _could_be_id(c)]
    return min(
        ids,
        key=lambda c: (is_index(c), not c.is_unique, header_key(c.name) not in ID_HEADERS),
        default=None,
    )


def guess_labels(part: LibraryPart, report: Report) -> None:
    """Take the one column of classes among columns of fractions for the labels."""
    discrete = [column for column in part.models if _could_be_id(column)]
    if len(discrete) != 1 or len(part.models) < 2 or len(discrete[0].spellings[0]) > part.rows / 2:
        return
    if says_prediction(discrete[0].name):
        return
    # A fold number is such a column too, but no model predicts it.
    if discrete[0].numbers is None or is_predicted(discrete[0], _without(part.models, discrete)):
        part.roles["label"] = discrete[0]
        part.models.remove(discrete[0])
        report.note(
            f"Column {discrete[0].name!r} is the only one that holds classes, so it was read as "
            "the labels. Set `label_column` to change that."
        )


def guess_labels_by_name(part: LibraryPart, report: Report) -> None:
    """Take a column such as `True Values` for the labels, if all such columns are equal."""
    found = [column for column in part.models if may_be_label_header(column.name)]
    if found and all(_are_equal(found[0], other) for other in found[1:]):
        part.roles["label"], part.models = found[0], _without(part.models, found)
        report.note(
            f"Column {found[0].name!r} was read as the labels. Set `label_column` to change that."
        )


def drop_shared_columns(parts: list[LibraryPart], options: Options, report: Report) -> None:
    """Leave out features: columns that several tables have with the same header and values."""
    alike: dict[str, list[tuple[LibraryPart, Column]]] = {}
    for part in (part for part in parts if len(part.models) > 1):
        for column in part.models:
            alike.setdefault(column.name, []).append((part, column))
    vouched = set(map(normalise_name, options.keep_columns))
    for name, held in alike.items():
        if len({part for part, _ in held}) < 2 or names_no_model(name) or says_prediction(name):
            continue
        cells = (np.asarray(c.cells, str) if c.numbers is None else c.numbers for _, c in held)
        first, *others = (np.sort(own, None) for own in cells)
        # A class that is never predicted has the same column in every file too.
        if len(first) < FEWEST_ROWS or first[0] == first[-1]:
            continue
        if len({own.tobytes() for own in (first, *others)}) == 1 and all(
            len(p.models) > 1 for p, _ in held
        ):
            why = "is the same in several files. If it is a model, list it in `keep_columns`"
            for part, column in held:
                if normalise_name(name) not in vouched:
                    part.models = _set_aside(part.models, [column], why, report)
                elif part is not held[0][0]:
                    part.models.remove(column)


def _are_equal(one: Column, other: Column) -> bool:
    if one.numbers is not None and other.numbers is not None:
        return bool(np.array_equal(one.numbers, other.numbers, equal_nan=True))
    return one.is_text and other.is_text and bool(one.cells.equals(other.cells))


def _is_bookkeeping(column: Column) -> bool:
    key = header_key(column.name)
    is_fold = FOLD_HEADER.fullmatch(key) and _could_be_id(column)
    return bool(is_fold or BOOKKEEPING_HEADER.fullmatch(key)) and not is_index(column)


def is_time(column: Column) -> bool:
    """Whether a column is named like times, or starts with a date."""
    if header_key(column.name) in OPTIONAL_HEADERS["time"]:
        return True
    return bool(column.is_text and len(column) and _DATE.fullmatch(str(column.cells[0])))


def _is_key(column: Column) -> bool:
    """Whether every row has a word of its own, which no model's classes would be."""
    if len(column) < FEWEST_ROWS or column.numbers is not None or not column.is_unique:
        return False
    return (
        column.take(np.arange(1)).numbers is None and column.take(np.arange(1, 2)).numbers is None
    )


def is_index(column: Column) -> bool:
    """Whether this is a data frame's saved index, which may be no more than a counter."""
    return bool(INDEX_HEADER.fullmatch(header_key(column.name)))


def _could_be_id(column: Column) -> bool:
    return column.width == 1 and not column.has_fractions


def _without(columns: list[Column], taken: Iterable[Column]) -> list[Column]:
    gone = set(taken)
    return [column for column in columns if column not in gone]


def _set_aside(
    columns: list[Column], unused: list[Column], why: str, report: Report
) -> list[Column]:
    report.record_role("ignored", *(column.name for column in unused))
    for column in unused:
        report.note(f"Column {column.name!r} was left out: it {why}.")
    return _without(columns, unused)
