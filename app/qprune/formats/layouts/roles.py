"""Which column of a table is the id, the label, a weight and so on, and which are left."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError, listing, unknown
from qprune.formats.layouts.cells import agree, group_codes, is_discrete
from qprune.formats.layouts.columns import FEWEST_ROWS, find_column, leave_out, not_named, without
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables import vocabulary
from qprune.formats.tables.table import Column, LibraryPart, Role, Table

_NAMED_ROLES: tuple[Role, ...] = ("id", "label", "weight", "group", "time", "target_time")
_AS_LABELS = "was read as the labels. Set `label_column` to change that"
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ]\d.*)?")


def named_columns(options: Options) -> dict[Role, str]:
    """The columns that the options give a role."""
    given = {role: getattr(options, f"{role}_column") for role in _NAMED_ROLES}
    return {role: name for role, name in given.items() if name is not None}


def stated_roles(table: Table, options: Options) -> dict[Role, Column]:
    """The columns whose roles the file or the options state."""
    found = {role: find_column(table.columns, n) for role, n in named_columns(options).items()}
    return table.roles | {role: column for role, column in found.items() if column is not None}


def check_named_columns(tables: list[Table], options: Options) -> None:
    """Refuse an option that names a column which no table has."""
    headers = dict.fromkeys(column.name for table in tables for column in table.columns)
    folded = set(map(normalise_name, headers))
    given = {f"{r}_column": [getattr(options, f"{r}_column")] for r in (*_NAMED_ROLES, "model")}
    given |= {"ignore_columns": options.ignore_columns, "keep_columns": options.keep_columns}
    for option, names in given.items():
        if absent := [n for n in names if n is not None and normalise_name(n) not in folded]:
            raise unknown(f"options.{option}", "column", absent[0], headers)


def assign_roles(table: Table, options: Options, report: Report, *, labelled: bool) -> LibraryPart:
    """Give columns their roles; the rest are the part's models, still a column each.

    `labelled` says that the labels came separately.
    """
    roles = stated_roles(table, options)
    columns = without(not_named(table.columns, options.ignore_columns), roles.values())
    # A mapping's keys are models, whatever they are called, once the labels are known.
    if table.keyed and (labelled or "label" in table.roles):
        ids = list(filter(is_discrete, _headed(columns, vocabulary.ID_HEADERS)))
        part = LibraryPart(table.source, without(columns, ids), roles)
        _guess(part, "id", ids, "was read as the row id", report)
        return part

    part = LibraryPart(table.source, not_named(columns, options.keep_columns), roles)
    rest, unvouched = part.models, set(part.models)
    horizons = list(filter(is_discrete, _headed(rest, ["horizon"]))) if "time" in roles else []
    if horizons and "target_time" not in roles:
        roles["horizon"] = rest.pop(rest.index(horizons.pop(0)))
    _find_labels(part, options, report)
    leave_out(rest, [*horizons, *filter(_is_bookkeeping, rest)], "is not a model", report)
    groups = list(filter(is_discrete, _headed(rest, vocabulary.OPTIONAL_HEADERS["group"])))
    if groups and len(groups[0].spellings[0]) > 1:
        how = "was read as each row's group. To leave it out, list it in `ignore_columns`"
        _guess(part, "group", groups, how, report)
    for role, headers in vocabulary.OPTIONAL_HEADERS.items():
        why = f"is not a model. To use it as the {role}, name it in `{role}_column`"
        leave_out(rest, _headed(rest, headers), why, report)
    ids = _likely_ids(rest) if len(table.columns) > 1 else []
    _guess(part, "id", ids, "was read as the row id", report)
    leave_out(rest, without(ids, roles.values()), "is an id", report)
    if "id" not in roles:
        how = "differs on every row, so it was read as the row id"
        _guess(part, "id", list(filter(_is_key, rest)), how, report)
    if len(dates := list(filter(is_time, rest))) < len(rest):
        why = "holds dates. To use it as the time, name it in `time_column`"
        leave_out(rest, dates, why, report)
    part.models = without(columns, unvouched - set(rest))
    return part


def _guess(part: LibraryPart, role: Role, found: list[Column], how: str, report: Report) -> None:
    """Give a role that is still open to the first column found, which then is no model."""
    if found and role not in part.roles:
        part.roles[role], part.models[:] = found[0], without(part.models, found[:1])
        shown = f"Column {found[0].name!r}" if found[0].name else "The column with no header"
        report.note(f"{shown} {how}.")


def _find_labels(part: LibraryPart, options: Options, report: Report) -> None:
    """By the usual headers, unless an option names the column."""
    labels = [column for column in part.models if vocabulary.is_label_header(column.name)]
    if _headed(part.models, ["false"]):
        labels = without(labels, _headed(labels, ["true"]))  # It is a class.
    if options.label_column is not None:
        if "label" in part.roles:
            leave_out(part.models, labels, "is named like labels", report)
    elif not all(agree(labels[0], other).all() for other in labels[1:]):
        raise unclear_labels(part.source, labels)
    elif labels:
        part.roles.pop("label", None)
        _guess(part, "label", labels, "was read as the labels", report)
        leave_out(part.models, labels[1:], "repeats the labels", report)


def unclear_labels(source: str, columns: list[Column]) -> InputError:
    return InputError(
        f"{source}: it is not clear which of {listing(c.name for c in columns)} holds the labels. "
        "Name that column in the option `label_column`."
    )


def labels_part(table: Table, options: Options, report: Report) -> LibraryPart:
    """The roles in a table that was sent as the labels."""
    if len(table.columns) == 1:
        return LibraryPart(table.source, roles=table.roles | {"label": table.columns[0]})
    part = assign_roles(table, options, report, labelled=False)
    guess_labels_by_name(part, report)
    if "label" not in part.roles and len(part.models) != 1:
        raise unclear_labels(table.source, table.columns)
    _guess(part, "label", part.models[:], "was read as the labels", report)
    leave_out(part.models, part.models, "is an extra column in the table of labels", report)
    return part


def guess_labels_by_name(part: LibraryPart, report: Report) -> None:
    """Take a column such as `True Values` for the labels, if all such columns are equal."""
    found = [column for column in part.models if vocabulary.may_be_label_header(column.name)]
    if "label" not in part.roles and all(agree(found[0], other).all() for other in found[1:]):
        _guess(part, "label", found, _AS_LABELS, report)
        part.models = without(part.models, found)


def guess_labels_by_values(part: LibraryPart, report: Report) -> None:
    """Take the one column of classes among columns of fractions for the labels."""
    found = list(filter(is_discrete, part.models))
    if len(found) != 1 or len(part.models) < 2 or vocabulary.says_prediction(found[0].name):
        return
    if len(found[0].spellings[0]) <= part.rows / 2 and _is_predicted(found[0], part.models):
        how = f"is the only one that holds classes, so it {_AS_LABELS}"
        _guess(part, "label", found, how, report)


def _is_predicted(labels: Column, columns: list[Column]) -> bool:
    """Whether some model differs clearly between the classes, as none does between folds."""
    if (own := labels.numbers) is None:
        return True
    models = [c.numbers for c in columns if c is not labels and c.numbers is not None]
    # Beside quantities in the same units, whole numbers are as likely to be one more model's.
    errors = (np.nanmean((model - own) ** 2) for model in models if model.shape == own.shape)
    if len(labels.spellings[0]) > 2 and any(error < np.nanvar(own) for error in errors):
        return False
    if len(labels) < 3 * FEWEST_ROWS:
        return True  # too few rows to tell
    rows = np.arange(len(labels))[:: len(labels) // 5000 + 1]
    codes = group_codes(labels.take(rows))
    counts = np.bincount(codes)
    for model in models:
        values = np.nan_to_num(model[rows].reshape(len(rows), -1)[:, 0]).astype(np.float64)
        between = (np.bincount(codes, values - values.mean()) ** 2 / counts).sum()
        # Without any link, this is χ² with one degree of freedom fewer than there are classes.
        if between > (len(counts) - 1 + 4 * np.sqrt(2 * len(counts) - 2)) * values.var() > 0:
            return True
    return False


def drop_shared_columns(parts: list[LibraryPart], options: Options, report: Report) -> None:
    """Leave out features: columns that several tables have with the same header and values."""
    alike: dict[str, dict[LibraryPart, Column]] = defaultdict(dict)
    for part in parts:
        for column in part.models if len(part.models) > 1 and len(parts) > 1 else []:
            alike[column.name][part] = column
    why = "is the same in several files. If it is a model, list it in `keep_columns`"
    for name, held in alike.items():
        is_output = vocabulary.names_no_model(name) or vocabulary.says_prediction(name)
        have_others = len(held) > 1 and all(len(part.models) > 1 for part in held)
        if is_output or not have_others or not _have_the_same_values(list(held.values())):
            continue
        for i, (part, column) in enumerate(held.items()):
            if not_named([column], options.keep_columns):
                leave_out(part.models, [column], why, report)
            elif i > 0:
                part.models.remove(column)


def _have_the_same_values(columns: list[Column]) -> bool:
    """In any order. A constant does not count, as a class that is never predicted has one."""
    cells = (np.asarray(c.cells, str) if c.numbers is None else c.numbers for c in columns)
    first, *others = (np.sort(own, None) for own in cells)
    varies = len(first) >= FEWEST_ROWS and first[0] != first[-1]
    return varies and all(own.tobytes() == first.tobytes() for own in others)


def id_of(table: Table, options: Options) -> Column | None:
    """The column that is stated to identify the rows, or else is most likely to."""
    return stated_roles(table, options).get("id") or find_id(table.columns)


def find_id(columns: list[Column]) -> Column | None:
    """The column most likely to identify the rows."""
    return next(iter(_likely_ids(columns)), None)


def _likely_ids(columns: list[Column]) -> list[Column]:
    ids = [c for c in columns if vocabulary.is_id_header(c.name) and is_discrete(c)]
    usual = _headed(ids, vocabulary.ID_HEADERS)
    return sorted(ids, key=lambda c: (is_index(c), not c.is_unique, c not in usual))


def _headed(columns: list[Column], headers: Collection[str]) -> list[Column]:
    return [column for column in columns if column.header_key in headers]


def _is_bookkeeping(column: Column) -> bool:
    key = column.header_key
    is_fold = vocabulary.FOLD_HEADER.fullmatch(key) and is_discrete(column)
    return bool(is_fold or vocabulary.BOOKKEEPING_HEADER.fullmatch(key)) and not is_index(column)


def is_time(column: Column) -> bool:
    """Whether a column is named like times, or starts with a date."""
    starts_with_date = column.is_text and len(column) and _DATE.fullmatch(str(column.cells[0]))
    return bool(starts_with_date) or column.header_key in vocabulary.OPTIONAL_HEADERS["time"]


def _is_key(column: Column) -> bool:
    """Whether every row has a word of its own, which no model's classes would be."""
    if len(column) < FEWEST_ROWS or column.numbers is not None or not column.is_unique:
        return False
    return all(column.take(np.array([row])).numbers is None for row in (0, 1))


def is_index(column: Column) -> bool:
    """Whether this is a data frame's saved index, which may be no more than a counter."""
    return bool(vocabulary.INDEX_HEADER.fullmatch(column.header_key))
