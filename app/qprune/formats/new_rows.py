"""An ensemble's members, picked from tables of new rows and read as the upload was."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from qprune.engine.arrays import Ints, Predictions, stored, with_gaps
from qprune.engine.recipe import Recipe, inputs
from qprune.engine.recipe.cascade import follow
from qprune.engine.recipe.inputs import Classes, normalise_name, parse_decimal
from qprune.engine.recipe.stand_ins import Outcome
from qprune.errors import InputError, listing
from qprune.formats.assembly.library import check_names
from qprune.formats.assembly.missing import rows_without_prediction
from qprune.formats.assembly.plan import Plan
from qprune.formats.assembly.stored_options import with_planned_columns
from qprune.formats.layouts.cells import is_discrete
from qprune.formats.layouts.class_columns import (
    class_groups,
    gather_levels,
    gather_numbered,
    mark_class,
    parse_lists,
    split_header,
    stack,
)
from qprune.formats.layouts.columns import find_column, without
from qprune.formats.layouts.forecasts import read_new_forecasts
from qprune.formats.layouts.interpret import is_model_header, split_by_model
from qprune.formats.layouts.joining import chain_folds, is_counter, join
from qprune.formats.layouts.keys import with_shared_key
from qprune.formats.layouts.model_names import find_owners
from qprune.formats.layouts.predicted_classes import (
    header_stem,
    is_confidence_header,
    without_predicted_classes,
)
from qprune.formats.layouts.roles import find_id, is_index, named_columns
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import orient_new
from qprune.formats.readers.grid import without_blank_rows
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys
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
    keeps_gaps: bool
    outcome: Outcome | None = None
    """In place of `predictions`, for a cascade, which is followed while it is read."""

    def apply(self, recipe: Recipe) -> Outcome:
        """The answers of the recipe that the rows were read for."""
        return self.outcome or recipe.outcome(self.predictions, missing="keep")


class NewRowsReader:
    """Finds and checks one recipe's members. No other model is looked at."""

    def __init__(self, recipe: Recipe, options: Options, caps: Caps) -> None:
        # New rows are never dropped, and nor are members.
        missing = options.missing if options.missing in ("keep", "refuse") else recipe.missing
        self.recipe, self.options = recipe, options.changed(missing=missing)
        self.keeps_gaps, self.classes = missing == "keep", Classes(recipe.classes or ())
        self.members = [m.model for m in (recipe.lineup if self.keeps_gaps else recipe.members)]
        is_partly_read = recipe.stages or self.keeps_gaps
        self.caps = replace(caps, partly_read=tuple(self.members)) if is_partly_read else caps
        self.numbered = Classes([str(i) for i in range(len(self.classes))])
        self.report = Report()

    def read(self, tables: list[Table]) -> NewRows:
        """Read the members from tables of any layout."""
        recipe, options, report, caps = self.recipe, self.options, self.report, self.caps
        tables = orient_new(tables, self.members, caps)
        tables = [self._with_blank_rows(table) for table in tables] if self.keeps_gaps else tables
        needed = options.changed(task=recipe.task, quantiles=recipe.quantiles)
        tables = read_new_forecasts(tables, self.members, needed, report, caps)
        tables = [own for t in tables for own in split_by_model(t, options, report, caps)]
        tables = with_planned_columns(tables, self.members, self.classes.names, options)
        tables = with_shared_key(tables, options, report)
        for i, table in enumerate(tables):
            if recipe.quantiles and not table.keyed:
                tables[i] = replace(table, columns=gather_levels(table.columns))
        # A table owns the members that it is named for, and that no column names.
        headers = {normalise_name(c.name) for t in tables if not t.whole for c in t.columns}
        owned: dict[Table, list[str]] = {table: [] for table in tables}
        for member, owners in find_owners(tables, self.members).items():
            for table in owners if normalise_name(member) not in headers else []:
                owned[table].append(member)
        return self._follow_cascade(owned) if recipe.stages else self._read_all(owned)

    def header_test(self, members: list[str], *, loose: bool) -> Callable[[str], bool]:
        """Whether a header is one of these names, with or without a class.

        A `loose` test also passes a member's other columns, such as its predicted classes.
        """
        classes, names = self.classes, set(map(normalise_name, members))
        starts = tuple(names) if loose else ()
        stems = {header_stem(member, classes) for member in members if classes and loose}
        return lambda header: (
            normalise_name(header) in names
            or normalise_name(header).startswith(starts)
            or (bool(stems) and header_stem(header, classes) in stems)
            or any(normalise_name(model) in names for model, _ in split_header(header, classes))
        )

    def _join(self, parts: list[LibraryPart], lacking: list[str], may_differ: bool) -> LibraryPart:
        """`may_differ` says whether the parts may have different ids."""
        if lacking and not (parts and self.keeps_gaps):
            raise InputError(
                f"The ensemble needs predictions from {listing(lacking)}. Add them under that name."
            )
        if not (part := join(parts, self.report, "keep" if may_differ else None)).rows:
            raise InputError(f"{part.source} has no rows. Send one or more.")
        width = max(1, len(self.classes), len(self.recipe.quantiles or ()))
        self.caps.check("cells", part.rows * width, f"The answer to {part.source}")
        return part

    def _read_all(self, owned: dict[Table, list[str]]) -> NewRows:
        parts = [self._find(table, self.members, own) for table, own in owned.items()]
        held = {part: tuple(model.name for model in part.models) for part in parts if part.models}
        found, parts = set().union(*held.values()), list(chain_folds(held, self.report).values())
        part = self._join(parts, [m for m in self.members if m not in found], self.keeps_gaps)
        check_names(part.models, self.caps)
        predictions = {model.name: self._values(model) for model in part.models}
        self.caps.check("cells", sum(stored(own).size for own in predictions.values()), part.source)
        return NewRows(_id_texts(part), predictions, self.report, self.keeps_gaps)

    def _follow_cascade(self, owned: dict[Table, list[str]]) -> NewRows:
        """Each member is found and read on the rows that need it, so no other value matters."""
        assert self.recipe.stages
        first, shape = self.recipe.stages[0].after[0], self.recipe.row_shape
        holds = {table: self._named_in(table).union(own) for table, own in owned.items()}
        tables = [table for table in holds if holds[table]]
        if not self.keeps_gaps:  # The rows are those of the first model, which every row needs.
            tables.sort(key=lambda table: first not in holds[table])
        parts = [self._line_numbers(table) for table in tables]
        # A saved index that counts a shorter file's lines says nothing about which rows they are.
        are_counted = any(is_counter(ids) for part in parts[1:] for ids in part.roles.values())
        lacking = [] if any(first in own for own in holds.values()) else [first]
        lines = self._join(parts, lacking, self.keeps_gaps or not are_counted)
        ids, cells = _id_texts(lines), lines.rows * len(self.members) * int(np.prod(shape))
        self.caps.check("cells", cells, f"The answer to {lines.source}")

        def read(member: str, rows: Ints) -> Predictions:
            values, found = np.full((len(rows), *shape), np.nan), np.zeros(len(rows), int)
            is_its = self.header_test([member], loose=True)
            for table, numbers in zip(tables, lines.models, strict=True):
                if member in holds[table] and (has := ~np.isnan(numbers.cells[rows])).any():
                    own = [member] if member in owned[table] else []
                    columns = [column for column in table.columns if own or is_its(column.name)]
                    at = numbers.cells[rows[has]].astype(np.intp)
                    some = replace(table, columns=[parse_lists(c.take(at)) for c in columns])
                    for model in self._find(some, [member], own).models:
                        values[has], found = np.asarray(self._values(model)), found + has
            if (is_wrong := found > 1 if self.keeps_gaps else found != 1).any():
                row, count = rows[is_wrong][0], found[is_wrong][0]
                raise InputError(
                    f"Row {row + 1}{f' (id {ids[row]!r})' if ids else ''} needs one prediction "
                    f"from {member!r}, but has {count}. Send exactly one, under that name."
                )
            return values

        return NewRows(ids, {}, self.report, self.keeps_gaps, follow(self.recipe, lines.rows, read))

    def _named_in(self, table: Table) -> set[str]:
        """The members that a table's headers name."""
        names = {normalise_name(column.name) for column in table.columns}
        names.update(*(class_groups(table.columns, own) for own in (self.classes, self.numbered)))
        return {m for m in self.members if normalise_name(m) in names and not table.whole}

    def _line_numbers(self, table: Table) -> LibraryPart:
        numbers = Column(table.source, "", np.arange(len(table.columns[0]), dtype=np.float64))
        ids = self._ids(table, [c for c in table.columns if c.name not in self.members])
        return LibraryPart(table.source, [numbers], ids)

    def _ids(self, table: Table, columns: list[Column]) -> Keys:
        """The rows' ids, if any: as the options or the table say, or else among these columns."""
        others, name = [*table.roles.values(), *columns], self.options.id_column
        named = None if name is None else find_column(others, name)
        ids = named if named is not None else table.roles.get("id", find_id(others))
        return {"id": ids} if ids is not None and ids.width == 1 else {}

    def _with_blank_rows(self, table: Table) -> Table:
        """The table keeps its rows of empty cells if only their place says which row is which."""
        if table.keyed or table.roles or not table.columns:
            return table
        columns, names = without_blank_rows(table.columns), [c.name for c in table.columns]
        is_long = find_forecaster(names) or any(is_model_header(n, self.options) for n in names)
        return replace(table, columns=columns) if is_long or self._ids(table, columns) else table

    def _find(self, table: Table, members: list[str], owned: list[str]) -> LibraryPart:
        """The members that a table's columns name, and those that it owns."""
        columns, classes = table.columns, self.classes
        if classes and not table.keyed:
            columns = gather_numbered(columns, classes)
            indexes = [c for c in columns if is_index(c) and is_discrete(c)]
            outputs = [c for c in without(columns, indexes) if not is_label_header(c.name)]
            merged = without_predicted_classes(outputs, classes, self.options, self.report)[0]
            columns = without(columns, outputs) + merged
        groups, models, used = class_groups(columns, classes), [], []
        nameless = [group for name, group in groups.items() if names_no_model(name)]
        for member in owned if table.whole and table.model is not None else members:
            single, group = find_column(columns, member), groups.get(normalise_name(member), {})
            if member in owned and single is None and len(group) < 2:
                group = max(nameless, key=len, default={})
                single = self._sole_values(columns, members) if len(group) < 2 else None
            if single is None and not table.keyed and len(group) == 1 and len(classes) == 2:
                ((column, name),) = group.items()  # `no_rf` for `rf`, or `rf_prob_0` for `rf_prob`
                if parse_decimal(name) is None or mark_class([column], classes)[0].name == member:
                    single = replace(column, classes=(name,))
            if single is not None:
                models.append(
                    replace(single if table.keyed else self._marked(single, member), name=member)
                )
                used.append(single)
            elif len(group) > 1:
                models.append(stack(member, group))
            elif self.keeps_gaps:
                self._refuse_numbered(columns, member)
        return LibraryPart(table.source, models, self._ids(table, without(columns, used)))

    def _sole_values(self, columns: list[Column], members: list[str]) -> Column | None:
        """The predictions in a table of one model."""
        taken = {*named_columns(self.options).values(), *members}
        taken |= {c.name for c in columns if is_id_header(c.name) or is_bookkeeping(c.name)}
        rest = [c for c in columns if len(columns) == 1 or c.width > 1 or c.name not in taken]
        rest = [c for c in rest if not is_label_header(c.name)] or rest
        rest = [c for c in rest if names_no_model(c.name)] or rest
        return rest[0] if len(rest) == 1 else None

    def _marked(self, column: Column, member: str) -> Column:
        """A member's one column, with the class that it is for."""
        if column.classes or column.width > 1:
            return column
        if self.options.score_of == "predicted_class" and is_confidence_header(column.name):
            raise InputError(
                f"{column.place()} is the probability of the predicted class, as in the upload. "
                "Add the column of predicted classes, or set the option `score_of`."
            )
        marked = mark_class([column], self.classes)[0]
        # A member that kept a number in its name was not read as that class's.
        is_number = marked.classes and parse_decimal(marked.classes[0]) is not None
        return column if column.name == member and is_number else marked

    def _refuse_numbered(self, columns: list[Column], member: str) -> None:
        """A member whose numbered columns hold no probabilities must not pass for absent."""
        group = class_groups(columns, self.numbered).get(normalise_name(member), {})
        if len(group) == len(self.classes) and any(any(c.spellings[0]) for c in group):
            raise InputError(
                f"The columns {listing(c.name for c in group)} are not probabilities that sum to "
                f"1. Correct them, or leave the cells empty where {member!r} has no prediction."
            )

    def _values(self, model: Column) -> Predictions:
        """A member's column as `Recipe.combine` takes it."""
        model, names = parse_lists(model), set(self.classes.names)
        if self.keeps_gaps and (gaps := rows_without_prediction(model, names)).any():
            if gaps.all():
                return np.full((len(model), *self.recipe.row_shape), np.nan)
            return with_gaps(self._values(model.take(np.flatnonzero(~gaps))), gaps)
        plan = Plan.of(self.recipe, [model.name], self.options)
        if plan.scales:
            plan.scales[model.name] = _possible_scale(model, self.classes, plan.scales[model.name])
        return plan.read(model, self.report, inputs.WIDEST_SUM_TOLERANCE)


def _id_texts(part: LibraryPart) -> list[str] | None:
    if (ids := part.roles.get("id")) is None:
        return None
    return [cell_text(c) for c in (ids.cells.to_pylist() if ids.is_text else ids.cells)]


def _possible_scale(model: Column, classes: Classes, scale: Scale) -> Scale:
    """The scale at upload, unless the values cannot have it. A few rows are too few to guess."""
    if model.width > 1 or (model.classes and scale != "labels"):
        return scale
    if model.numbers is not None and not np.isnan(model.numbers).any():
        if inputs.are_labels(model.numbers, scale, classes):
            return "labels"
        return "probabilities" if scale == "labels" else scale
    names, codes = model.distinct
    if all(classes.find(name) is not None for name in names):
        return "labels"
    if any(name.startswith("[") for name in names):  # Name the row that spoils the lists.
        rows, width = np.arange(len(model)), len(classes)
        row = bisect(
            rows[1:], False, key=lambda n: parse_lists(model.take(rows[:n])).width != width
        )
        raise InputError(
            f"{model.place(row)}: {names[codes[row]][:60]!r} is not a list of {width} numbers. "
            "Give one value for each class."
        )
    return scale
