"""An ensemble's members, picked from tables of new rows and read as the upload was."""

from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np

from qprune.engine.arrays import Ints, Predictions, stored, with_gaps
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import follow
from qprune.engine.recipe.inputs import WIDEST_SUM_TOLERANCE, Classes, are_labels, normalise_name
from qprune.engine.recipe.stand_ins import Outcome
from qprune.errors import InputError, listing
from qprune.formats.assembly.library import check_names
from qprune.formats.assembly.missing import rows_without_prediction
from qprune.formats.assembly.plan import Plan
from qprune.formats.assembly.stored_options import with_planned_columns
from qprune.formats.layouts.class_columns import gather_levels, parse_lists
from qprune.formats.layouts.forecasts import read_new_forecasts
from qprune.formats.layouts.interpret import is_model_header, split_by_model
from qprune.formats.layouts.joining import chain_folds, is_counter, join
from qprune.formats.layouts.keys import with_shared_key
from qprune.formats.layouts.model_names import find_owners
from qprune.formats.new_rows.members import header_test, id_column, members_in, numbered
from qprune.formats.options import Options, Scale
from qprune.formats.readers.array_axes import orient_new
from qprune.formats.readers.grid import without_blank_rows
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import find_forecaster
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column, LibraryPart, Table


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
        self.report = Report()

    def read(self, tables: list[Table]) -> NewRows:
        """Read the members from these tables."""
        with np.errstate(invalid="ignore"):
            owned = self._owned(self._plain(tables))
            return self._follow_cascade(owned) if self.recipe.stages else self._read_all(owned)

    def _plain(self, tables: list[Table]) -> list[Table]:
        """The tables with a line for each row, whatever their layouts."""
        recipe, options, report, caps = self.recipe, self.options, self.report, self.caps
        tables = orient_new(tables, self.members, caps)
        if self.keeps_gaps:
            tables = [_with_blank_rows(table, options) for table in tables]
        needed = options.changed(task=recipe.task, quantiles=recipe.quantiles)
        tables = read_new_forecasts(tables, self.members, needed, report, caps)
        tables = [own for t in tables for own in split_by_model(t, options, report, caps)]
        tables = [
            with_planned_columns(t, self.members, self.classes.names, options) for t in tables
        ]
        tables = with_shared_key(tables, options, report)
        if recipe.quantiles:
            return [t if t.keyed else replace(t, columns=gather_levels(t.columns)) for t in tables]
        return tables

    def _owned(self, tables: list[Table]) -> dict[Table, list[str]]:
        """Each table, with the members that it is named for and that no column names."""
        headers = {normalise_name(c.name) for t in tables if not t.whole for c in t.columns}
        owned: dict[Table, list[str]] = {table: [] for table in tables}
        for member, owners in find_owners(tables, self.members).items():
            for table in owners if normalise_name(member) not in headers else []:
                owned[table].append(member)
        return owned

    def _find(self, table: Table, members: list[str], owned: list[str]) -> LibraryPart:
        return members_in(table, members, owned, self.classes, self.options, self.report)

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
        tables, lines = self._match_lines(owned)
        shape, ids = self.recipe.row_shape, _id_texts(lines)
        cells = lines.rows * len(self.members) * int(np.prod(shape))
        self.caps.check("cells", cells, f"The answer to {lines.source}")

        def read(member: str, rows: Ints) -> Predictions:
            values, found = np.full((len(rows), *shape), np.nan), np.zeros(len(rows), int)
            concerns = header_test([member], self.classes, loose=True)
            for table, own in zip(tables, lines.models, strict=True):
                columns = [c for c in table.columns if member in owned[table] or concerns(c.name)]
                if not (held := ~np.isnan(own.cells[rows])).any():
                    continue
                at = own.cells[rows[held]].astype(np.intp)
                some = replace(table, columns=[parse_lists(c.take(at)) for c in columns], roles={})
                for model in self._find(
                    some, [member], [m for m in owned[table] if m == member]
                ).models:
                    values[held], found = np.asarray(self._values(model)), found + held
            if (is_wrong := found > 1 if self.keeps_gaps else found != 1).any():
                row, count = rows[is_wrong][0], found[is_wrong][0]
                raise InputError(
                    f"Row {row + 1}{f' (id {ids[row]!r})' if ids else ''} needs one prediction "
                    f"from {member!r}, but has {count}. Send exactly one, under that name."
                )
            return values

        return NewRows(ids, {}, self.report, self.keeps_gaps, follow(self.recipe, lines.rows, read))

    def _match_lines(self, owned: dict[Table, list[str]]) -> tuple[list[Table], LibraryPart]:
        """The tables that name a member, and a column for each: every row's line, or NaN."""
        assert self.recipe.stages

        def naming(members: list[str]) -> list[Table]:
            tests = [
                header_test(members, c, loose=False) for c in (self.classes, numbered(self.classes))
            ]
            return [
                table
                for table, own in owned.items()
                if set(own) & set(members)
                or (not table.whole and any(test(c.name) for c in table.columns for test in tests))
            ]

        # Unless gaps are kept, the rows are those of the first model, which every row needs.
        first = self.members if self.keeps_gaps else [self.recipe.stages[0].after[0]]
        tables, parts = list(dict.fromkeys(naming(first) + naming(self.members))), []
        for table in tables:
            lines = Column(table.source, "", np.arange(len(table.columns[0]), dtype=np.float64))
            others = [column for column in table.columns if column.name not in self.members]
            ids = id_column(table, others, self.options)
            parts.append(LibraryPart(table.source, [lines], {} if ids is None else {"id": ids}))
        # A saved index that counts a shorter file's lines says nothing about which rows they are.
        are_counted = any(is_counter(ids) for part in parts[1:] for ids in part.roles.values())
        lacking = [] if naming(first) else first
        return tables, self._join(parts, lacking, self.keeps_gaps or not are_counted)

    def _values(self, model: Column) -> Predictions:
        """A member's column as `Recipe.combine` takes it."""
        model = parse_lists(model)
        if (
            self.keeps_gaps
            and (gaps := rows_without_prediction(model, {*self.classes.names})).any()
        ):
            if gaps.all():
                return np.full((len(model), *self.recipe.row_shape), np.nan)
            return with_gaps(self._values(model.take(np.flatnonzero(~gaps))), gaps)
        plan = Plan.of(self.recipe, [model.name], self.options)
        if plan.scales:
            plan.scales[model.name] = _possible_scale(model, self.classes, plan.scales[model.name])
        return plan.read(model, self.report, WIDEST_SUM_TOLERANCE)


def _with_blank_rows(table: Table, options: Options) -> Table:
    """The table keeps its rows of empty cells if only their place says which row is which."""
    if table.keyed or table.roles or not table.columns:
        return table
    filled = replace(table, columns=without_blank_rows(table.columns))
    names = [column.name for column in table.columns]
    is_long = find_forecaster(names) or any(is_model_header(name, options) for name in names)
    return filled if is_long or id_column(filled, filled.columns, options) is not None else table


def _id_texts(part: LibraryPart) -> list[str] | None:
    if (ids := part.roles.get("id")) is None:
        return None
    return [cell_text(c) for c in (ids.cells.to_pylist() if ids.is_text else ids.cells)]


def _possible_scale(model: Column, classes: Classes, scale: Scale) -> Scale:
    """The scale at upload, unless the values cannot have it. A few rows are too few to guess."""
    if model.width > 1 or (model.classes and scale != "labels"):
        return scale
    if model.numbers is None or np.isnan(model.numbers).any():
        names, codes = model.distinct
        if all(classes.find(name) is not None for name in names):
            return "labels"
        if any(name.startswith("[") for name in names):  # Name the row that spoils the lists.

            def is_spoilt_by(row: int) -> bool:
                return parse_lists(model.take(np.arange(row + 1))).width != len(classes)

            row = bisect(range(len(model) - 1), False, key=is_spoilt_by)
            raise InputError(
                f"{model.place(row)}: {names[codes[row]][:60]!r} is not a list of {len(classes)} "
                "numbers. Give one value for each class."
            )
        return scale
    if are_labels(model.numbers, scale, classes):
        return "labels"
    return "probabilities" if scale == "labels" else scale
