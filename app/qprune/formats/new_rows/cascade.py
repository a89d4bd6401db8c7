"""New rows for a cascade: each member is found and read on the rows that need it, and no others.

So no other value takes part in a guess or a check.
"""

from bisect import bisect
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints, Predictions, on_rows
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import follow
from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.errors import InputError
from qprune.formats.layouts.class_columns import parse_lists
from qprune.formats.layouts.joining import is_counter, join, row_keys
from qprune.formats.layouts.predicted_classes import model_stem
from qprune.formats.new_rows import (
    NewRows,
    find_members,
    id_column,
    id_texts,
    members_in,
    owned_members,
    read_member,
)
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, LibraryPart, Table


def follow_cascade(
    tables: list[Table], recipe: Recipe, options: Options, report: Report, caps: Caps
) -> NewRows:
    """The rows are those of the first model, which every row needs."""
    reader = _Reader(tables, recipe, options, report, caps)
    rows = reader.first.rows
    cells = rows * len(recipe.members) * int(np.prod(recipe.row_shape))
    caps.check("cells", cells, f"The answer to {reader.first.source}")
    return NewRows(id_texts(reader.first), {}, report, follow(recipe, rows, reader.read))


class _Reader:
    def __init__(
        self, tables: list[Table], recipe: Recipe, options: Options, report: Report, caps: Caps
    ) -> None:
        assert recipe.stages
        self.recipe, self.options, self.report = recipe, options, report
        self.classes = Classes(recipe.classes or ())
        self.members = [member.model for member in recipe.members]
        self.owned = owned_members(tables, self.members)
        self.ids = {
            table: id_column(
                table, [c for c in table.columns if c.name not in self.members], options
            )
            for table in tables
        }
        start = recipe.stages[0].after[0]
        own = {self._of(table, start): self.owned[table] for table in tables}
        owned = {table: [start] * (start in names) for table, names in own.items()}
        self.first = find_members(owned, [start], recipe, options, report, caps)

    def read(self, member: str, rows: Ints) -> Predictions:
        """A member's predictions on these rows, from whichever tables hold them."""
        if member == self.first.models[0].name:
            return on_rows(self._values(self.first.models[0]), rows)
        values, found = np.empty((len(rows), *self.recipe.row_shape)), np.zeros(len(rows), int)
        for table in self.ids:
            if not self._may_hold(own := self._of(table, member), table, member):
                continue
            lines = self._lines(table)[rows]
            if (held := ~np.isnan(lines)).any():
                for model in self._models(_take(own, lines[held].astype(np.intp)), table, member):
                    values[held] = np.asarray(self._values(model))
                    found += held
        if (found != 1).any():
            at = int((found != 1).argmax())
            ids = id_texts(self.first)
            row = f"Row {rows[at] + 1}" + (f" (id {ids[rows[at]]!r})" if ids else "")
            if found[at]:
                raise InputError(f"{row} has {found[at]} predictions from {member!r}. Keep one.")
            raise InputError(f"{row} needs a prediction from {member!r}. Add it under that name.")
        return values

    def _of(self, table: Table, member: str) -> Table:
        """A table without the columns that cannot be this member's, or its ids."""
        if member in self.owned[table]:
            return table
        name, stem = normalise_name(member), model_stem(member, self.classes)
        others = {normalise_name(other) for other in self.members} - {name}
        columns = [
            c
            for c in table.columns
            if c is self.ids[table]
            or (
                (
                    normalise_name(c.name).startswith(name)
                    or model_stem(c.name, self.classes) == stem
                )
                and normalise_name(c.name) not in others
            )
        ]
        return replace(table, columns=columns)

    def _models(self, own: Table, table: Table, member: str) -> list[Column]:
        owned = [member] * (member in self.owned[table])
        return members_in(own, [member], owned, self.classes, self.options, self.report).models

    def _may_hold(self, own: Table, table: Table, member: str) -> bool:
        """Whether the table's headers, or its own name, say that it has this member."""
        if member in self.owned[table]:
            return True
        name = normalise_name(member)
        return not table.whole and any(normalise_name(c.name).startswith(name) for c in own.columns)

    def _lines(self, table: Table) -> Floats:
        """The table's line for each row, or NaN. With ids, it may lack some rows."""
        ids, first_ids = self.ids[table], self.first.roles.get("id")
        lines = Column(table.source, "", np.arange(len(table.columns[0]), dtype=np.float64))
        if ids is not None and ids is first_ids:
            return np.asarray(lines.cells)
        parts = [
            replace(self.first, roles=dict(self.first.roles)),
            LibraryPart(table.source, [lines], {} if ids is None else {"id": ids}),
        ]
        # A saved index that counts a shorter file's lines says nothing about which rows they are.
        may_lack = (
            ids is not None
            and first_ids is not None
            and not is_counter(ids)
            and set(row_keys(ids)) < set(row_keys(first_ids))
        )
        joined = join(parts, self.report, "drop_rows" if may_lack else None)
        return np.asarray(joined.models[-1].cells)

    def _values(self, model: Column) -> Predictions:
        model = parse_lists(model)
        if model.is_text and model.numbers is None:
            _check_lists(model, self.classes)
        return read_member(model, self.recipe, self.options, self.report)


def _take(table: Table, lines: Ints) -> Table:
    columns = [parse_lists(column.take(lines)) for column in table.columns]
    return replace(table, columns=columns, roles={})


def _check_lists(model: Column, classes: Classes) -> None:
    """Name the row that keeps a column of lists from being read as numbers."""
    names, codes = model.spellings
    if not any(name.startswith("[") and classes.find(name) is None for name in names):
        return

    def fails_by(row: int) -> bool:
        return parse_lists(model.take(np.arange(row + 1))).width != len(classes)

    row = bisect(range(len(model) - 1), False, key=fails_by)
    raise InputError(
        f"{model.place(row)}: {names[codes[row]][:60]!r} is not a list of {len(classes)} "
        "numbers. This row needs the model, so give one value for each class."
    )
