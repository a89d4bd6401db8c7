"""Rows that a column such as `split` marks as those that the models were trained on."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Bools
from qprune.engine.recipe.inputs import class_key
from qprune.errors import InputError, listing
from qprune.formats.layouts.cells import cell, cells_where, is_discrete
from qprune.formats.layouts.columns import not_named, on_lines, without
from qprune.formats.layouts.joining import is_counter, row_keys
from qprune.formats.layouts.roles import id_of, stated_roles
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.names import header_key
from qprune.formats.tables.table import Column, Table
from qprune.formats.tables.vocabulary import HELD_OUT, TRAINING, is_bookkeeping, is_label_header

_FLAG = re.compile(f"(i[sn]_?)?(?:({TRAINING})|{HELD_OUT})(_?(?:flag|mask|rows?))?")
_SPLIT = re.compile(
    rf"(data_?|train_?{HELD_OUT}_?)?(split|(sub)?set|partition)|is_?({TRAINING}|{HELD_OUT})"
)
_YES, _NO = {1, "yes", "y", "t"}, {0, "no", "n", "f", ""}


def without_training_rows(tables: list[Table], options: Options, report: Report) -> list[Table]:
    """The tables without such rows. One that has no such column follows the first that has."""
    if not (marks := {table: found for table in tables if (found := _find_mark(table, options))}):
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
        rest = replace(table, columns=without(table.columns, [mark]))
        kept.append(on_lines(rest, np.flatnonzero(~training)) if training.any() else rest)
    return kept


def _find_mark(table: Table, options: Options) -> tuple[Column, Bools] | None:
    """A column of words such as `train` and `test`, or a flag such as `is_train`."""
    free = not_named(table.columns, [*options.ignore_columns, *options.keep_columns])
    free = without(free, stated_roles(table, options).values()) if len(table.columns) > 1 else []
    free = [c for c in free if len(c) and is_discrete(c) and not is_label_header(c.name)]
    for column in free:
        key = column.header_key
        flag = _FLAG.fullmatch(key)
        # A model may be called `test`, but `is_test` is none.
        is_flag = flag and (flag[1] or flag[3] or ((flag[2] or "out" in key) and not table.keyed))
        if flag and is_flag and _is_boolean(column):
            is_set = cells_where(column, lambda name: class_key(name) in _YES)
            return column, is_set if flag[2] else ~is_set
        is_named_so = _SPLIT.fullmatch(key) or is_bookkeeping(key) or key in ("usage", "phase")
        # Under any other header, cells such as `train_17` and `val_3` are ids.
        first = cell(column, 0) if column.is_text else ""
        if column.is_text and (is_named_so or (_side(first) and not re.search(r"\d", first))):
            sides = set(map(_side, column.spellings[0]))
            if "training" in sides and (is_named_so or sides == {"training", "held out"}):
                return column, cells_where(column, lambda name: _side(name) == "training")
    if split := next(filter(_may_hide_training_rows, free), None):
        raise InputError(
            f"{split.place()} splits the rows into {listing(split.spellings[0])}, and it is not "
            "clear which the models were trained on. Write 'train' and 'test' in it, or rename a "
            "flag to 'is_train' or 'is_test'. If all are held out, list it in `ignore_columns`."
        )
    return None


def _side(name: str) -> str | None:
    """The side of a split that a cell such as `Training` or `PublicTest` names, if any."""
    words = header_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    if re.fullmatch(rf"{TRAINING}_?\d*", words):
        return "training"
    return "held out" if re.fullmatch(rf"(.+_)?{HELD_OUT}(_.+|\d+)?", words) else None


def _is_boolean(column: Column) -> bool:
    return set(map(class_key, column.spellings[0])) <= _YES | _NO


def _may_hide_training_rows(split: Column) -> bool:
    """Whether a code, or an unknown word beside `test`, has half the rows. A fold has fewer."""
    if not _SPLIT.fullmatch(split.header_key):
        return False
    names, codes = split.spellings
    unnamed = [n for name, n in zip(names, np.bincount(codes), strict=True) if not _side(name)]
    is_unclear = split.numbers is not None or _is_boolean(split) or len(unnamed) < len(names)
    return is_unclear and len(names) > 1 and max(unnamed, default=0) >= len(split) / 2


def _follow(table: Table, marked: Table, training: Bools, options: Options) -> Bools:
    """The same rows in another table, by id or else by position."""
    own, other = id_of(table, options), id_of(marked, options)
    if own and other and not (is_counter(own) or is_counter(other)):
        keys = np.array(row_keys(other), object)
        gone = set(keys[training]) - set(keys[~training])
        return np.array([key in gone for key in row_keys(own)])
    return training & any(len(column) == len(training) for column in table.columns)
