"""Cells in which Weka and mljar write codes, spelled out."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.errors import InputError
from qprune.formats.layouts.class_columns import are_probabilities
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, Table, text_cells

_WEKA_CLASS = re.compile(r"(\d{1,6}):(.+)", re.DOTALL)
_WEKA_WIDTH = 10
"""Plain text cuts a cell such as `1:Iris-setosa` to this length, which may end in a space."""
_MLJAR_PAIR = re.compile(r"prediction_0_for_(.+)_1_for_(.+)")


def decode_weka(table: Table, options: Options, report: Report) -> Table:
    """`2:yes` is the class `yes`, whose probability is the second of the distribution."""
    named = {normalise_name(column.name): column for column in table.columns}
    if named["predicted"].numbers is not None:
        return table
    coded = {header: named[header] for header in ("actual", "predicted") if header in named}
    known = _whole_names(_weka_names(list(coded.values())), options, report)
    plain: dict[str, Column] = {header: _weka_classes(c, known) for header, c in coded.items()}
    predicted = plain["predicted"]
    spread = [
        c for c in table.columns if re.fullmatch(r"(distribution.*)?", normalise_name(c.name))
    ]
    if "distribution" in named:
        spread = spread[spread.index(named["distribution"]) :]
        order = _weka_order(table, known, len(spread), options)
        cells = np.column_stack([_unstarred(column).finite() for column in spread])
        plain["distribution"] = replace(spread[0], cells=cells, classes=order)
        if "actual" in plain:
            plain["actual"] = replace(plain["actual"], classes=order)
    elif "prediction" in named and known and max(*known, len(options.classes or ())) <= 2:
        report.note("Weka's `prediction` was read as the probability of the predicted class.")
        name, sure = known[max(known)], named["prediction"].finite()
        chosen = pc.equal(predicted.cells, name).to_numpy(zero_copy_only=False)
        cells = np.where(chosen, sure, 1 - sure)
        plain["predicted"] = replace(predicted, cells=cells, classes=(name,))
    else:
        report.note(
            "Weka saved no probability for the classes it did not predict, so its predicted "
            "classes were read as hard labels. Save with `-distribution` to use probabilities."
        )
    others = [c for c in table.columns if normalise_name(c.name) not in plain and c not in spread]
    return replace(table, columns=[*others, *plain.values()])


def _weka_class(spelling: str) -> tuple[int | None, str]:
    """A class's number and name. Weka quotes and escapes them in some columns only."""
    match = _WEKA_CLASS.fullmatch(_unquoted(re.sub(r"""\\([%'"\\])""", r"\1", spelling)))
    if not match:
        return None, spelling
    name = _unquoted(match[2])
    return None if name == "?" else int(match[1]), name


def _unquoted(text: str) -> str:
    while len(text) > 2 and text[0] == text[-1] == "'":
        text = text[1:-1]
    return text


def _weka_names(columns: list[Column]) -> dict[int, str]:
    known: dict[int, str] = {}
    for column in columns:
        for number, name in map(_weka_class, column.distinct[0]):
            if number is not None and known.setdefault(number, name) != name:
                raise InputError(
                    f"{column.place()}: class {number} is both {known[number]!r} and "
                    f"{name!r}. Save each run to a file of its own."
                )
    return known


def _whole_names(known: dict[int, str], options: Options, report: Report) -> dict[int, str]:
    """Names that plain text cut short, completed from `classes` or else kept apart by number."""
    listed, counts = options.classes or [], Counter(known.values())
    names = {}
    for number, name in known.items():
        cell = f"{number}:{name}"
        fits = [whole for whole in listed if whole.startswith(name)]
        if cell in listed:
            names[number] = cell
        elif counts[name] == 1 and (name in listed or len(cell) < _WEKA_WIDTH - 1):
            names[number] = name
        elif len(fits) == counts[name] == 1:
            names[number] = fits[0]
        elif number <= len(listed) and listed[number - 1] in fits:
            names[number] = listed[number - 1]
        else:
            names[number] = name if counts[name] == 1 else cell
    if (
        max((len(f"{n}:{name}") for n, name in known.items()), default=0) == _WEKA_WIDTH
        and not listed
    ):
        report.note(
            "Weka's plain text cuts long class names short. To restore them, list the classes in "
            "Weka's order in the option `classes`."
        )
    return names


def _weka_classes(column: Column, known: dict[int, str]) -> Column:
    spellings, codes = column.distinct
    names = [name if n is None else known[n] for n, name in map(_weka_class, spellings)]
    return replace(column, cells=text_cells(names).take(codes))


def _weka_order(
    table: Table, known: dict[int, str], width: int, options: Options
) -> tuple[str, ...]:
    seen = Classes(list(known.values()))
    spare = [name for name in options.classes or () if seen.find(name) is None]
    unnamed = [i for i in range(1, width + 1) if i not in known]
    if len(spare) < len(unnamed):
        raise InputError(
            f"{table.source}: class {unnamed[0]} of the distribution appears on no row, so its "
            "name is unknown. List the classes in Weka's order in the option `classes`."
        )
    names = known | dict(zip(unnamed, spare, strict=False))
    return tuple(names[i] for i in range(1, width + 1))


def _unstarred(column: Column) -> Column:
    return replace(column, cells=pc.utf8_ltrim(column.cells, "*")) if column.is_text else column


def decode_mljar(table: Table, report: Report) -> Table:
    """`target` counts the classes in the order in which the `prediction_` headers name them."""
    columns = [c for c in table.columns if c.name.startswith("prediction_") and c.width == 1]
    if len(columns) == 1 and (pair := _MLJAR_PAIR.fullmatch(columns[0].name)):
        names = list(pair.groups())
        own = replace(columns[0], name="prediction", classes=(names[1],))
        table = replace(table, columns=[own if c is columns[0] else c for c in table.columns])
    elif len(columns) > 1 and are_probabilities(columns):
        names = [column.name.removeprefix("prediction_") for column in columns]
    else:
        return table
    target = next((c for c in table.columns if c.name == "target" and c.width == 1), None)
    if target is None or (codes := target.numbers) is None:
        return table
    if not np.isin(codes, range(len(names))).all() or all(
        Classes(names).find(name) is not None for name in target.distinct[0]
    ):
        return table
    report.note(
        "The numbers in 'target' were read as positions among the classes that the 'prediction_' "
        "headers name, as mljar writes them. To change that, send `labels` and list 'target' in "
        "`ignore_columns`."
    )
    decoded = replace(target, cells=text_cells(names).take(codes.astype(np.int64).ravel()))
    return replace(table, columns=[decoded if c is target else c for c in table.columns])
