"""Rows that a column such as `split` marks as those that the models were trained on."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Bools
from qprune.engine.recipe.inputs import Classes, class_key, normalise_name
from qprune.errors import InputError
from qprune.formats.layouts.joining import is_counter, row_keys
from qprune.formats.layouts.roles import find_id, stated_roles
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, Table
from qprune.formats.tables.vocabulary import HELD_OUT, TRAINING, is_bookkeeping, is_label_header

_FLAG = re.compile(f"(i[sn]_?)?(?:({TRAINING})|{HELD_OUT})(_?(?:flag|mask|rows?))?")


def without_training_rows(tables: list[Table], options: Options, report: Report) -> list[Table]:
    """The tables without such rows. One that has no such column follows the first that has."""
    marks = {table: found for table in tables if (found := _find_mark(table, options))}
    if not marks:
        return tables
    first, kept = next(iter(marks)), []
    for table in tables:
        mark, training = marks.get(table) or (None, _follow(table, first, marks[first][1], options))
        if mark is not None:
            if training.all():
                raise InputError(
                    f"{mark.place()} marks every row as a training row. Send held-out rows or, if "
                    "these are out-of-fold predictions, list the column in `ignore_columns`."
                )
            report.record_role("ignored", mark.name)
            report.note(
                f"Column {mark.name!r} marks {training.sum():,} training rows, which were left "
                "out. If their predictions are out-of-fold, list it in `ignore_columns`."
            )
        columns = [column for column in table.columns if column is not mark]
        roles = table.roles
        if training.any():
            rows = np.flatnonzero(~training)
            both = (*columns, *roles.values())
            cut = {c: c.take(rows) if len(c) == len(training) else c for c in both}
            columns, roles = [cut[c] for c in columns], {r: cut[c] for r, c in roles.items()}
        kept.append(replace(table, columns=columns, roles=roles))
    return kept


def _find_mark(table: Table, options: Options) -> tuple[Column, Bools] | None:
    """A column of words such as `train` and `test`, or a flag such as `is_train`."""
    barred = set(map(normalise_name, [*options.ignore_columns, *options.keep_columns]))
    for column in table.columns if len(table.columns) > 1 else []:
        is_flag = _FLAG.fullmatch(header_key(column.name))
        if not (is_flag or column.is_text) or normalise_name(column.name) in barred:
            continue
        if column.width > 1 or column.has_fractions or is_label_header(column.name):
            continue
        if is_flag and {class_key(name) for name in column.spellings[0]} <= {0, 1}:
            # A model may be called `test`, but `is_test` is none.
            if (
                is_flag[1]
                or is_flag[3]
                or ((is_flag[2] or "out" in is_flag[0]) and not table.keyed)
            ):
                return column, column.find_classes(Classes(["0", "1"])) == bool(is_flag[2])
        elif column.numbers is None:
            first = header_key(str(column.cells[0]))
            if not (is_bookkeeping(column.name) or re.fullmatch(f"{TRAINING}|{HELD_OUT}", first)):
                continue
            names, codes = column.spellings
            training = np.array([bool(re.fullmatch(TRAINING, header_key(n))) for n in names])
            held_out = np.array([bool(re.fullmatch(HELD_OUT, header_key(n))) for n in names])
            is_split = is_bookkeeping(column.name) or (held_out.any() and all(training | held_out))
            if training.any() and is_split and column not in stated_roles(table, options).values():
                return column, training[codes]
    return None


def _follow(table: Table, marked: Table, training: Bools, options: Options) -> Bools:
    """The same rows in another table, by id or else by position."""
    own, other = (stated_roles(t, options).get("id") or find_id(t.columns) for t in (table, marked))
    if own and other and not (is_counter(own) or is_counter(other)):
        keys = np.array(row_keys(other), object)
        gone = set(keys[training]) - set(keys[~training])
        return np.array([key in gone for key in row_keys(own)])
    return training & any(len(column) == len(training) for column in table.columns)
