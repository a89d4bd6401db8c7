"""Make each table a part of the library: split it by model, gather class columns, name models."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing
from qprune.formats.layouts.class_columns import (
    are_probabilities,
    gather_class_columns,
    mark_class,
    parse_lists,
    stack,
)
from qprune.formats.layouts.joining import chain_folds, join
from qprune.formats.layouts.levels import gather_levels
from qprune.formats.layouts.long_tables import (
    average_repeats,
    group_codes,
    split_long_table,
    spread_classes,
)
from qprune.formats.layouts.model_names import (
    candidate_names,
    distinct_names,
    without_fold,
)
from qprune.formats.layouts.predicted_classes import without_predicted_classes
from qprune.formats.layouts.roles import (
    assign_roles,
    drop_shared_columns,
    find_column,
    find_id,
    guess_labels,
    guess_labels_by_name,
    labels_part,
)
from qprune.formats.layouts.side_columns import without_side_columns
from qprune.formats.layouts.tool_codes import decode_mljar
from qprune.formats.layouts.tools import (
    apply_conventions,
    find_tool,
    is_side_table,
    to_plain_tables,
)
from qprune.formats.options import LABELS_ADVICE, Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import USUAL_MOST_CLASSES, Caps
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, LibraryPart, Table
from qprune.formats.tables.vocabulary import (
    REPEATS,
    is_labels_file,
    names_no_model,
)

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
    if is_side_table(table):
        report.note(f"{table.source} was left out: it describes models and holds no predictions.")
        return []
    ignored = set(map(normalise_name, options.ignore_columns))
    kept = [parse_lists(c) for c in table.columns if normalise_name(c.name) not in ignored]
    table = replace(table, columns=_name_levels(kept, options, report))
    table = apply_conventions(table, options, report)
    if tool := find_tool(table):
        return to_plain_tables(table, tool, options, report, caps)
    table = decode_mljar(table, report)
    if (by := _model_column(table, options)) is None:
        return [_one_line_a_row(table, options, report)]
    report.record_role("model_name", by.name)
    if options.model_column is None:
        report.note(f"Column {by.name!r} was read as the name of each row's model.")
    report.layout = "long"
    # An index that never repeats counts the lines, so it matches no row across models.
    rest = [
        c for c in table.columns if c is not by and (c.name or len(kept) == 2 or not c.is_unique)
    ]
    if not rest:
        raise InputError(f"{table.source} names models but has no predictions. Add them.")
    split = split_long_table(replace(table, columns=rest), [by], [], [], report, caps, headed=True)
    return [_one_line_a_row(own, options, report) for own, _ in split]


def _name_levels(columns: list[Column], options: Options, report: Report) -> list[Column]:
    """Name the two index levels of `pd.concat({model: frame})`: a few names, each with every id."""
    if len(columns) < 3 or not all(_UNNAMED_LEVEL.fullmatch(c.name) for c in columns[:2]):
        return columns
    outer, inner, *rest = columns
    if outer.numbers is not None or any(is_model_header(c.name, options) for c in rest):
        return columns
    # In a workbook each name is one merged cell, with its text in the first row.
    named = np.array([bool(name) for name in outer.cells.to_pylist()])
    outer = outer.take(np.maximum.accumulate(np.where(named, np.arange(len(named)), 0)))
    models, rows = len(outer.distinct[0]), len(inner.distinct[0])
    if options.model_column is not None or not 1 < models < rows < len(inner):
        return columns
    report.note("The two index columns with no names were read as `model` and the row id.")
    return [replace(outer, name="model"), replace(inner, name=""), *rest]


def _model_column(table: Table, options: Options) -> Column | None:
    if options.model_column is not None:
        return find_column(table.columns, options.model_column)
    usual = [c for c in table.columns if is_model_header(c.name, options) and c.width == 1]
    usual.sort(key=lambda column: not header_key(column.name).startswith("model"))
    ids = find_id([column for column in table.columns if column not in usual])
    repeated = ids is not None and not ids.is_unique
    for column in usual:
        # `classifier` may as well be a model's own column, of predicted classes.
        plain = (
            header_key(column.name).startswith("model")
            or repeated
            or not group_codes([column]).any()
        )
        if (plain and column.numbers is None) or (
            ids is not None
            and repeated
            and column.numbers is not None
            and (column.numbers == column.numbers.round()).all()
            and group_codes([column, ids]).max() + 1 == len(ids)
        ):
            return column
    return None


def _one_line_a_row(table: Table, options: Options, report: Report) -> Table:
    """Merge the lines of one id, if a column of repeats or of classes explains them."""
    repeats = [c for c in table.columns if REPEATS.fullmatch(header_key(c.name))]
    classes = [c for c in table.columns if _CLASS.fullmatch(header_key(c.name)) and c.width == 1]
    if not repeats and not classes:
        return table
    named = options.id_column and find_column(table.columns, options.id_column)
    if not (ids := named or find_id(table.columns)) or ids.is_unique:
        return table
    rows = group_codes([ids]).max() + 1
    by = next((c for c in classes if group_codes([ids, c]).max() + 1 > rows), None)
    if by is None and not repeats:
        return table
    others = replace(table, columns=[c for c in table.columns if c is not by])
    part = assign_roles(others, options, report, labelled=False)
    if by is None:
        plain = replace(table, columns=part.models, roles=part.roles)
        return average_repeats(plain, repeats, report)
    full = group_codes([ids, by]).max() + 1 == len(ids) == rows * len(by.distinct[0])
    if not full or len(part.models) != 1 or part.models[0].width > 1 or "id" not in part.roles:
        return table
    return spread_classes(replace(table, columns=[by, *part.models], roles=part.roles), by, report)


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
    label_tables = [t for t in tables if len(tables) > 1 and _is_named_labels(t) and _is_narrow(t)]
    tables = [table for table in tables if table not in label_tables] or tables
    given = [labels_part(table, options, report) for table in label_tables]
    for table in label_tables:
        report.note(f"By its name, {table.source} was read as the labels.")
    labelled = labels is not None or bool(given)
    parts = [assign_roles(t, options, report, labelled=labelled) for t in tables]
    if not labelled and len(parts) == 1 and "label" not in parts[0].roles and not tables[0].keyed:
        guess_labels(parts[0], report)
    if not labelled and not any("label" in part.roles for part in parts):
        for part in parts:
            guess_labels_by_name(part, report)
    for part in parts:
        if labelled and not part.models and "label" in part.roles:
            part.models = [replace(part.roles.pop("label"), name="prediction")]
            report.note(
                "A file's only column of values is named like the labels. It was read as a model, "
                "because the labels were sent separately."
            )
    drop_shared_columns(parts, options, report)
    apart = [*([labels] if labels else []), *given]
    for part in (*apart, *parts):
        for role, column in part.roles.items():
            report.record_role(role, column.name)
    classes = _class_names([*apart, *parts], options, caps)
    for table, part in zip(tables, parts, strict=True):
        if not table.whole:  # Otherwise its one column may have been made from others.
            report.record_role("model", *(column.name for column in part.models))
        if not part.models:
            raise InputError(
                f"{table.source} holds no model. Add each model's predictions by name."
            )
        if options.task == "quantile" and not table.keyed:
            part.models = gather_levels(part.models)
        if classes and not table.keyed:
            part.models = gather_class_columns(part.models, classes, report)
        if "label" in part.roles:
            labels_here, keyed = part.roles["label"], table.keyed and "label" in table.roles
            part.models = without_side_columns(
                part.models, labels_here, options, report, keyed=keyed
            )
        elif apart and not table.keyed and (table.whole or len(tables) > 1):
            part.models = _judged_by_labels(part, apart[0], options, report)
        if classes and not table.keyed:
            _settle_classes(part, classes, options, report, alone=table.whole or len(tables) > 1)
    try:
        return [*given, *_name_models(tables, parts, report)]
    except InputError:
        # Only the labels tell a model's class columns from several models, so they come first.
        if needs_labels and not any("label" in part.roles for part in (*apart, *parts)):
            raise InputError(f"There are no labels. {LABELS_ADVICE}") from None
        raise


def _judged_by_labels(
    part: LibraryPart, labels: LibraryPart, options: Options, report: Report
) -> list[Column]:
    """A part's models without its side columns, where the labels are in another table."""
    if len(part.models) < 2:
        return part.models
    try:
        both = join(
            [replace(p, roles=dict(p.roles)) for p in (part, labels)], Report(), "drop_rows"
        )
    except InputError:  # It is raised again when all the parts are joined.
        return part.models
    own = np.arange(part.rows)  # Rows that only the labels have come last.
    lined_up = {model.take(own): old for model, old in zip(both.models, part.models, strict=True)}
    truth = both.roles["label"].take(own)
    kept = without_side_columns(list(lined_up), truth, options, report, keyed=False)
    return [lined_up[model] for model in kept]


def _is_named_labels(table: Table) -> bool:
    return is_labels_file(table.model or "") and not table.whole


def _is_narrow(table: Table) -> bool:
    return sum(c.has_fractions for c in table.columns) < 3


def _settle_classes(
    part: LibraryPart, classes: Classes, options: Options, report: Report, *, alone: bool
) -> None:
    models, part.scores_of = without_predicted_classes(part.models, classes, options, report)
    if (
        alone
        and len(models) > 1
        and all(m.width == 1 for m in models)
        and are_probabilities(models)
    ):
        # One model's columns, for classes that the labels lack: refused when they are matched.
        models = [stack("", {m: m.name.removeprefix("prediction_") for m in models})]
    part.models = mark_class(models, classes)


def _class_names(parts: list[LibraryPart], options: Options, caps: Caps) -> Classes | None:
    if options.classes:
        return Classes(options.classes)
    labels = next((part.roles["label"] for part in parts if "label" in part.roles), None)
    if labels is None or labels.width > 1 or (options.task and not TASKS[options.task].has_classes):
        return None
    if labels.has_fractions:
        return None
    names = [name for name in labels.spellings[0] if name]
    most = max(USUAL_MOST_CLASSES, *(len(part.models) for part in parts))
    return Classes(sorted(names)) if len(names) <= min(most, caps.classes) else None


def _name_models(
    tables: list[Table], parts: list[LibraryPart], report: Report
) -> list[LibraryPart]:
    several = len(tables) > 1
    headers = Counter(part.models[0].name for part in parts if len(part.models) == 1)
    choices: dict[LibraryPart, list[str]] = {}
    for table, part in zip(tables, parts, strict=True):
        if table.model is None and not table.variant:
            continue
        nameless = [model for model in part.models if names_no_model(model.name)]
        header = part.models[0].name
        unnamed = (
            headers[header] > 1
            or not header
            or (nameless and (several or part.models[0].width > 1))
        )
        if len(part.models) == 1 and (table.whole or unnamed):
            choices[part] = candidate_names(table)
            if not table.headed:
                report.note("A model whose columns do not name it was named after its file.")
            if report.layout == "wide":
                report.layout = "file per model"
        elif table.whole or (nameless and (several or any(m.width > 1 for m in nameless))):
            raise InputError(
                f"{table.source} seems to hold one model, but has the columns "
                f"{listing(m.name or ', '.join(m.classes or ()) for m in part.models)}. List "
                "those that are not its predictions in the option `ignore_columns`."
            )
    keys = {
        part: (without_fold(choices[part][0]), table.alias)
        if part in choices
        else tuple(model.name for model in part.models)
        for table, part in zip(tables, parts, strict=True)
    }
    chained = chain_folds(keys, report)
    for first, part in chained.items():
        if part is not first and first in choices:
            choices[first] = [without_fold(name) for name in choices[first]]
    named = [first for first in chained if first in choices]
    for first, name in zip(named, distinct_names([choices[p] for p in named]), strict=True):
        if name not in choices[first]:
            report.note(
                "Several files have the same name, so their models were numbered in order. To name "
                "the models after their folders, send the folders in a zip."
            )
        chained[first].models = [replace(chained[first].models[0], name=name)]
    return list(chained.values())
