"""An ensemble's members, picked from tables of new rows and read as the upload was."""

from dataclasses import dataclass, replace

import numpy as np

from qprune.engine.arrays import Ints, Predictions, stored, with_gaps
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import follow
from qprune.engine.recipe.inputs import (
    WIDEST_SUM_TOLERANCE,
    Classes,
    are_labels,
    normalise_name,
    parse_decimal,
)
from qprune.engine.recipe.stand_ins import Outcome
from qprune.errors import InputError, listing
from qprune.formats.assembly.library import check_names
from qprune.formats.assembly.missing import rows_without_prediction
from qprune.formats.assembly.plan import Plan
from qprune.formats.layouts.class_columns import (
    class_groups,
    gather_levels,
    gather_numbered,
    mark_class,
    parse_lists,
    stack,
)
from qprune.formats.layouts.columns import find_column
from qprune.formats.layouts.interpret import is_model_header
from qprune.formats.layouts.joining import chain_folds, join
from qprune.formats.layouts.model_names import find_owners
from qprune.formats.layouts.predicted_classes import is_confidence_header, without_predicted_classes
from qprune.formats.layouts.roles import find_id, is_index, named_columns
from qprune.formats.options import Options, Scale
from qprune.formats.readers.grid import without_blank_rows
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import find_forecaster
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column, LibraryPart, Table
from qprune.formats.tables.vocabulary import (
    is_bookkeeping,
    is_id_header,
    is_label_header,
    names_no_model,
)


@dataclass
class NewRows:
    """What `Recipe.combine` takes, the rows' ids if they have any, and how they were read."""

    ids: list[str] | None
    predictions: dict[str, Predictions]
    report: Report
    outcome: Outcome | None = None
    """In place of `predictions`, for a cascade, which is followed while it is read."""
    keeps_gaps: bool = False

    def apply(self, recipe: Recipe) -> Outcome:
        """The answers of the recipe that the rows were read for."""
        if self.outcome is not None:
            return self.outcome
        return recipe.outcome(self.predictions, missing="keep")


def wanted_models(recipe: Recipe, options: Options) -> list[str]:
    """The members, and their stand-ins if gaps are kept."""
    return [m.model for m in (recipe.lineup if options.missing == "keep" else recipe.members)]


def with_blank_rows(table: Table, options: Options) -> Table:
    """The table keeps its rows of empty cells if only their place says which row is which."""
    if table.keyed or not table.columns:
        return table
    filled = replace(table, columns=without_blank_rows(table.columns))
    names = [column.name for column in table.columns]
    is_long = find_forecaster(names) or any(is_model_header(name, options) for name in names)
    has_ids = id_column(filled, filled.columns, options) is not None
    return filled if (is_long or has_ids) and not table.roles else table


def pick_members(
    tables: list[Table], recipe: Recipe, options: Options, report: Report, caps: Caps
) -> NewRows:
    """Find and check the members. No other model is looked at."""
    members = wanted_models(recipe, options)
    if recipe.quantiles:
        tables = [t if t.keyed else replace(t, columns=gather_levels(t.columns)) for t in tables]
    part = find_members(owned_members(tables, members), members, recipe, options, report, caps)
    if recipe.stages:  # It reads a member only on the rows that need it.
        models = {model.name: model for model in part.models}

        def read(member: str, rows: Ints) -> Predictions:
            if member not in models:
                return np.full((len(rows), *recipe.row_shape), np.nan)
            return read_member(models[member].take(rows), recipe, options, report)

        cells = part.rows * len(members) * int(np.prod(recipe.row_shape))
        caps.check("cells", cells, f"The answer to {part.source}")
        return NewRows(id_texts(part), {}, report, follow(recipe, part.rows, read), keeps_gaps=True)
    predictions = {model.name: read_member(model, recipe, options, report) for model in part.models}
    caps.check("cells", sum(stored(own).size for own in predictions.values()), part.source)
    return NewRows(id_texts(part), predictions, report, keeps_gaps=options.missing == "keep")


def owned_members(tables: list[Table], members: list[str]) -> dict[Table, list[str]]:
    """Each table, with the members that it is named for and that no column names."""
    headers = {
        normalise_name(column.name)
        for table in tables
        if not table.whole
        for column in table.columns
    }
    owned: dict[Table, list[str]] = {table: [] for table in tables}
    for member, owners in find_owners(tables, members).items():
        for table in owners if normalise_name(member) not in headers else []:
            owned[table].append(member)
    return owned


def find_members(
    owned: dict[Table, list[str]],
    members: list[str],
    recipe: Recipe,
    options: Options,
    report: Report,
    caps: Caps,
) -> LibraryPart:
    """A column for each of these members, with their rows matched."""
    classes = Classes(recipe.classes or ())
    parts = [members_in(t, members, own, classes, options, report) for t, own in owned.items()]
    held = {part: tuple(model.name for model in part.models) for part in parts if part.models}
    parts = list(chain_folds(held, report).values())
    found = {model.name for part in parts for model in part.models}
    keeps_gaps = options.missing == "keep"
    if (missing := [name for name in members if name not in found]) and not (found and keeps_gaps):
        raise InputError(
            f"The ensemble needs predictions from {listing(missing)}. Add them under that name."
        )
    part = join(parts, report, "keep" if keeps_gaps else None)
    check_names(part.models, caps)
    if not part.rows:
        raise InputError(f"{part.source} has no rows. Send one or more.")
    width = max(1, len(classes), len(recipe.quantiles or ()))
    caps.check("cells", part.rows * width, f"The answer to {part.source}")
    return part


def read_member(model: Column, recipe: Recipe, options: Options, report: Report) -> Predictions:
    """A member's column as `Recipe.combine` takes it."""
    if options.missing == "keep":
        model = parse_lists(model)
        if (gaps := rows_without_prediction(model, set(recipe.classes or ()))).all():
            return np.full((len(model), *recipe.row_shape), np.nan)
        if gaps.any():
            present = model.take(np.flatnonzero(~gaps))
            return with_gaps(read_member(present, recipe, options, report), gaps)
    plan = Plan.of(recipe, [model.name], options)
    if plan.scales:
        scale = _possible_scale(model, plan.classes, plan.scales[model.name])
        plan = replace(plan, scales={model.name: scale})
    return plan.read(model, report, WIDEST_SUM_TOLERANCE)


def id_texts(part: LibraryPart) -> list[str] | None:
    """The rows' ids, if they have any."""
    if (ids := part.roles.get("id")) is None:
        return None
    return [cell_text(c) for c in (ids.cells.to_pylist() if ids.is_text else ids.cells)]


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
    """The members that a table's columns name, and those that the table itself is named for."""
    columns = table.columns if table.keyed else gather_numbered(table.columns, classes)
    if len(classes) and not table.keyed:
        aside = [c for c in columns if is_label_header(c.name) or _is_saved_index(c)]
        outputs = [column for column in columns if column not in aside]
        columns = aside + without_predicted_classes(outputs, classes, options, report)[0]
    groups = class_groups(columns, classes)
    part = LibraryPart(table.source)
    used: set[Column] = set()
    for member in owned if table.whole and table.model is not None else members:
        single = find_column(columns, member)
        group = groups.get(normalise_name(member), {})
        if member in owned and single is None and len(group) < 2:
            group = max(
                (g for name, g in groups.items() if names_no_model(name)), key=len, default={}
            )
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
        elif options.missing == "keep" and len(classes) > 1:
            _refuse_numbered(columns, member, len(classes))
    if (ids := id_column(table, [c for c in columns if c not in used], options)) is not None:
        part.roles["id"] = ids
    return part


def _refuse_numbered(columns: list[Column], member: str, count: int) -> None:
    """A member whose numbered columns hold no probabilities must not pass for absent."""
    groups = class_groups(columns, Classes([str(i) for i in range(count)]))
    if len(group := groups.get(normalise_name(member), {})) == count:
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


def _possible_scale(model: Column, classes: Classes, scale: Scale) -> Scale:
    """The scale at upload, unless the values cannot have it. A few rows are too few to guess."""
    if model.width > 1 or (model.classes and scale != "labels"):
        return scale
    if model.numbers is None or np.isnan(model.numbers).any():
        named = all(classes.find(name) is not None for name in model.distinct[0])
        return "labels" if named else scale
    if are_labels(model.numbers, scale, classes):
        return "labels"
    return "probabilities" if scale == "labels" else scale
