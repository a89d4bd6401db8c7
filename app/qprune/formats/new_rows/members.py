"""Which columns of new rows hold which of an ensemble's members."""

from collections.abc import Callable
from dataclasses import replace

from qprune.engine.recipe.inputs import Classes, normalise_name, parse_decimal
from qprune.errors import InputError, listing
from qprune.formats.layouts.class_columns import (
    class_groups,
    gather_numbered,
    mark_class,
    split_header,
    stack,
)
from qprune.formats.layouts.columns import find_column
from qprune.formats.layouts.predicted_classes import (
    is_confidence_header,
    model_stem,
    without_predicted_classes,
)
from qprune.formats.layouts.roles import find_id, is_index, named_columns
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, LibraryPart, Table
from qprune.formats.tables.vocabulary import (
    is_bookkeeping,
    is_id_header,
    is_label_header,
    names_no_model,
)


def header_test(members: list[str], classes: Classes, *, loose: bool) -> Callable[[str], bool]:
    """Whether a header is one of these names, with or without a class.

    A `loose` test also passes a member's other columns, such as the class that its score is for.
    """
    names = set(map(normalise_name, members))
    starts, stems = tuple(names), {model_stem(m, classes) for m in members if classes and loose}

    def test(header: str) -> bool:
        if (name := normalise_name(header)) in names or (loose and name.startswith(starts)):
            return True
        if stems and model_stem(header, classes) in stems:
            return True
        return any(normalise_name(model) in names for model, _ in split_header(header, classes))

    return test


def id_column(table: Table, columns: list[Column], options: Options) -> Column | None:
    """The rows' ids: as the options or the table say, or else among these columns."""
    others = [*table.roles.values(), *columns]
    named = None if options.id_column is None else find_column(others, options.id_column)
    ids = named if named is not None else table.roles.get("id", find_id(others))
    return ids if ids is not None and ids.width == 1 else None


def members_in(
    table: Table,
    members: list[str],
    owned: list[str],
    classes: Classes,
    options: Options,
    report: Report,
) -> LibraryPart:
    """The members that a table's columns name, and those that it `owned` by its own name."""
    columns = table.columns
    if classes and not table.keyed:
        columns = gather_numbered(columns, classes)
        aside = [c for c in columns if is_label_header(c.name) or _is_saved_index(c)]
        outputs = [column for column in columns if column not in aside]
        columns = aside + without_predicted_classes(outputs, classes, options, report)[0]
    groups, part, used = class_groups(columns, classes), LibraryPart(table.source), set()
    nameless = max((g for name, g in groups.items() if names_no_model(name)), key=len, default={})
    for member in owned if table.whole and table.model is not None else members:
        single, group = find_column(columns, member), groups.get(normalise_name(member), {})
        if member in owned and single is None and len(group) < 2:
            group = nameless
            single = _sole_values(columns, members, options) if len(group) < 2 else None
        if single is None and not table.keyed and len(group) == 1 and len(classes) == 2:
            ((column, name),) = group.items()  # `no_rf` for `rf`, or `rf_prob_0` for `rf_prob`
            if parse_decimal(name) is None or mark_class([column], classes)[0].name == member:
                single = replace(column, classes=(name,))
        if single is not None:
            marked = single if table.keyed else _marked(single, member, classes, options)
            part.models.append(replace(marked, name=member))
            used.add(single)
        elif len(group) > 1:
            part.models.append(stack(member, group))
        elif options.missing == "keep" and classes:
            _refuse_numbered(columns, member, classes)
    if (ids := id_column(table, [c for c in columns if c not in used], options)) is not None:
        part.roles["id"] = ids
    return part


def numbered(classes: Classes) -> Classes:
    """The classes as columns that count them from 0 name them."""
    return Classes([str(i) for i in range(len(classes))])


def _refuse_numbered(columns: list[Column], member: str, classes: Classes) -> None:
    """A member whose numbered columns hold no probabilities must not pass for absent."""
    group = class_groups(columns, numbered(classes)).get(normalise_name(member), {})
    if len(group) == len(classes) and any(any(column.spellings[0]) for column in group):
        raise InputError(
            f"The columns {listing(column.name for column in group)} are not probabilities that "
            f"sum to 1. Correct them, or leave the cells empty where {member!r} has no prediction."
        )


def _is_saved_index(column: Column) -> bool:
    return is_index(column) and column.width == 1 and not column.has_fractions


def _marked(column: Column, member: str, classes: Classes, options: Options) -> Column:
    """A member's one column, with the class that it is for."""
    if column.classes or column.width > 1:
        return column
    if options.score_of == "predicted_class" and is_confidence_header(column.name):
        raise InputError(
            f"{column.place()} is the probability of the predicted class, as in the upload. "
            "Add the column of predicted classes, or set the option `score_of`."
        )
    marked = mark_class([column], classes)[0]
    # A member that kept a number in its name was not read as that class's.
    is_number = marked.classes and parse_decimal(marked.classes[0]) is not None
    return column if column.name == member and is_number else marked


def _sole_values(columns: list[Column], members: list[str], options: Options) -> Column | None:
    """The predictions in a table of one model."""
    taken = {*named_columns(options).values(), *members}
    rest = [
        c
        for c in columns
        if len(columns) == 1
        or c.width > 1
        or not (is_id_header(c.name) or is_bookkeeping(c.name) or c.name in taken)
    ]
    rest = [c for c in rest if not is_label_header(c.name)] or rest
    rest = [c for c in rest if names_no_model(c.name)] or rest
    return rest[0] if len(rest) == 1 else None
