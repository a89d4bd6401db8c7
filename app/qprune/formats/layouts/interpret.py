"""Make each table a part of the library: split it by model, gather class columns, name models."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.engine.tasks import TASKS
from qprune.errors import InputError
from qprune.formats.layouts import long_tables, roles, tools
from qprune.formats.layouts.cells import cells_where, count_distinct, is_discrete
from qprune.formats.layouts.class_columns import gather_class_columns, gather_levels, parse_lists
from qprune.formats.layouts.columns import find_column, not_named, without
from qprune.formats.layouts.joining import join
from qprune.formats.layouts.model_names import name_models
from qprune.formats.layouts.predicted_classes import settle_classes
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.layouts.tool_codes import decode, decode_mljar
from qprune.formats.options import LABELS_ADVICE, Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import USUAL_MOST_CLASSES, Caps
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, LibraryPart, Table
from qprune.formats.tables.vocabulary import REPEATS, is_labels_file

_MODEL = re.compile(r"(model|learner|algorithm|classifier|estimator|method)(_name|_id)?")
_CLASS = re.compile(r"class|class_name|level|category")
_UNNAMED_LEVEL = re.compile(r"|Unnamed: [01]|level_[01]|__index_level_1__")


def is_model_header(name: str, options: Options) -> bool:
    """Whether a column of this name would say which model each row is from."""
    if options.model_column is not None:
        return normalise_name(name) == normalise_name(options.model_column)
    return bool(_MODEL.fullmatch(header_key(name))) and name not in options.ignore_columns


def split_by_model(table: Table, options: Options, report: Report, caps: Caps) -> list[Table]:
    """A tool's or a long table as a plain table for each model; any other table as it is."""
    if table.keyed:
        return [table]
    if tools.is_side_table(table):
        report.note(f"{table.source} was left out: it describes models and holds no predictions.")
        return []
    columns = list(map(parse_lists, not_named(table.columns, options.ignore_columns)))
    columns = decode(_name_levels(columns, options, report), options, report)
    table = replace(table, columns=columns)
    if tool := tools.find_tool(table):
        return tools.to_plain_tables(table, tool, options, report, caps)
    table = replace(table, columns=(columns := decode_mljar(columns, report)))
    if (by := _model_column(columns, options)) is None:
        return [_one_line_a_row(table, options, report)]
    report.record_role("model_name", by.name)
    if options.model_column is None:
        report.note(f"Column {by.name!r} was read as the name of each row's model.")
    report.layout = "long"
    # An index that never repeats counts the lines, so it matches no row across models.
    counters = [c for c in columns if not c.name and len(columns) > 2 and c.is_unique]
    if not (rest := without(columns, [by, *counters])):
        raise InputError(f"{table.source} names models but has no predictions. Add them.")
    split = long_tables.split(replace(table, columns=rest, headed=True), [by], [], report, caps)
    return [_one_line_a_row(own, options, report) for own in split]


def _name_levels(columns: list[Column], options: Options, report: Report) -> list[Column]:
    """Name the two index levels of `pd.concat({model: frame})`: a few names, each with every id."""
    if len(columns) < 3 or not all(_UNNAMED_LEVEL.fullmatch(c.name) for c in columns[:2]):
        return columns
    outer, inner, *rest = columns
    is_named = options.model_column or any(is_model_header(c.name, options) for c in rest)
    if is_named or outer.numbers is not None:
        return columns
    # In a workbook each name is one merged cell, with its text in the first row.
    outer = outer.take(np.maximum.accumulate(np.arange(len(outer)) * cells_where(outer, bool)))
    if not 1 < len(outer.distinct[0]) < len(inner.distinct[0]) < len(inner):
        return columns
    report.note("The two index columns with no names were read as `model` and the row id.")
    return [replace(outer, name="model"), replace(inner, name=""), *rest]


def _model_column(columns: list[Column], options: Options) -> Column | None:
    if options.model_column is not None:
        return find_column(columns, options.model_column)
    usual = [c for c in columns if is_model_header(c.name, options) and c.width == 1]
    # `classifier` may as well be a model's own column, of predicted classes.
    plain = [column for column in usual if column.header_key.startswith("model")]
    ids = roles.find_id(without(columns, usual))
    repeats = ids is not None and not ids.is_unique
    for column in (*plain, *without(usual, plain)):
        if column.numbers is None and (column in plain or repeats or count_distinct(column) == 1):
            return column
        if ids and repeats and not column.has_fractions and count_distinct(column, ids) == len(ids):
            return column
    return None


def _one_line_a_row(table: Table, options: Options, report: Report) -> Table:
    """Merge the lines of one id, if a column of repeats or of classes explains them."""
    repeats = [c for c in table.columns if REPEATS.fullmatch(c.header_key)]
    classes = [c for c in table.columns if _CLASS.fullmatch(c.header_key) and c.width == 1]
    if not (repeats or classes) or not (ids := roles.id_of(table, options)) or ids.is_unique:
        return table
    rows = count_distinct(ids)
    by = next((column for column in classes if count_distinct(ids, column) > rows), None)
    if by is None and not repeats:
        return table
    others = replace(table, columns=without(table.columns, [by]))
    part = roles.assign_roles(others, options, report, labelled=False)
    plain = replace(table, columns=part.models, roles=part.roles)
    if by is None:
        return long_tables.average_repeats(plain, repeats, report)
    is_full = count_distinct(ids, by) == len(ids) == rows * len(by.distinct[0])
    is_by_class = is_full and [model.width for model in part.models] == [1] and "id" in part.roles
    return long_tables.spread_classes(plain, by, report) if is_by_class else table


def to_parts(
    tables: list[Table],
    labels: LibraryPart | None,
    options: Options,
    report: Report,
    caps: Caps,
    *,
    needs_labels: bool,
) -> list[LibraryPart]:
    """The part that each table of predictions holds."""
    if not tables:
        raise InputError("The upload holds no predictions. Add each model's predictions by name.")
    label_tables = list(filter(_is_labels, tables)) if len(tables) > 1 else []
    tables = [table for table in tables if table not in label_tables] or tables
    given = [roles.labels_part(table, options, report) for table in label_tables]
    for table in label_tables:
        report.note(f"By its name, {table.source} was read as the labels.")
    apart = [labels, *given] if labels else given
    parts = _with_roles(tables, options, report, labelled=bool(apart))
    for role, column in (own for part in (*apart, *parts) for own in part.roles.items()):
        report.record_role(role, column.name)
    truth = next((p.roles["label"] for p in (*apart, *parts) if "label" in p.roles), None)
    classes = _class_names(truth, parts, options, caps)
    for table, part in zip(tables, parts, strict=True):
        if not table.whole:  # Otherwise its one column may have been made from others.
            report.record_role("model", *(column.name for column in part.models))
        if not part.models:
            raise InputError(f"{part.source} holds no model. Add each model's predictions by name.")
        if options.task == "quantile" and not table.keyed:
            part.models = gather_levels(part.models)
        if classes and not table.keyed:
            part.models = gather_class_columns(part.models, classes, report)
        may_be_one_model = not table.keyed and (table.whole or len(tables) > 1)
        own = part.roles.get("label")
        if own is None and apart and may_be_one_model and len(part.models) > 1:
            own = _labels_on_rows_of(part, apart[0])
        if own is not None:
            keyed = table.keyed and "label" in table.roles
            part.models = without_side_columns(part.models, own, options, report, keyed=keyed)
        if classes and not table.keyed:
            settle_classes(part, classes, options, report, may_be_one_model=may_be_one_model)
    try:
        return [*given, *name_models(dict(zip(parts, tables, strict=True)), report)]
    except InputError:
        # Only the labels tell a model's class columns from several models, so they come first.
        if needs_labels and truth is None:
            raise InputError(f"There are no labels. {LABELS_ADVICE}") from None
        raise


def _is_labels(table: Table) -> bool:
    is_named_so = is_labels_file(table.model or "") and not table.whole
    return is_named_so and sum(column.has_fractions for column in table.columns) < 3


def _with_roles(
    tables: list[Table], options: Options, report: Report, *, labelled: bool
) -> list[LibraryPart]:
    """Each table's roles, as far as they depend on the other tables too."""
    parts = [roles.assign_roles(table, options, report, labelled=labelled) for table in tables]
    if not labelled and not any("label" in part.roles for part in parts):
        if len(parts) == 1 and not tables[0].keyed:
            roles.guess_labels_by_values(parts[0], report)
        for part in parts:
            roles.guess_labels_by_name(part, report)
    for part in (part for part in parts if labelled and not part.models and "label" in part.roles):
        part.models = [replace(part.roles.pop("label"), name="prediction")]
        report.note(
            "A file's only column of values is named like the labels. It was read as a model, "
            "because the labels were sent separately."
        )
    roles.drop_shared_columns(parts, options, report)
    return parts


def _labels_on_rows_of(part: LibraryPart, labels: LibraryPart) -> Column | None:
    copies = [LibraryPart(p.source, p.models[:1], dict(p.roles)) for p in (part, labels)]
    try:  # Rows that only the labels have come last.
        return join(copies, Report(), "drop_rows").roles["label"].take(np.arange(part.rows))
    except InputError:  # It is raised again when all the parts are joined.
        return None


def _class_names(
    labels: Column | None, parts: list[LibraryPart], options: Options, caps: Caps
) -> Classes | None:
    if options.classes:
        return Classes(options.classes)
    may_have_classes = options.task is None or TASKS[options.task].has_classes
    if labels is None or not may_have_classes or not is_discrete(labels):
        return None
    names = [name for name in labels.spellings[0] if name]
    most = max(USUAL_MOST_CLASSES, *(len(part.models) for part in parts))
    return Classes(sorted(names)) if len(names) <= min(most, caps.classes) else None
