"""Cells in which Weka and mljar write codes, spelled out."""

import re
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
_MLJAR_PAIR = re.compile(r"prediction_0_for_(.+)_1_for_(.+)")


def decode_weka(table: Table, options: Options, report: Report) -> Table:
    """`2:yes` is the class `yes`, whose probability is the second of the distribution."""
    named = {normalise_name(column.name): column for column in table.columns}
    if named["predicted"].numbers is not None:
        return table
    known: dict[int, str] = {}
    plain: dict[str, Column] = {
        header: _weka_classes(named[header], known)
        for header in ("actual", "predicted")
        if header in named
    }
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
            "classes were read as labels. Save with `-distribution` to use probabilities."
        )
    others = [c for c in table.columns if normalise_name(c.name) not in plain and c not in spread]
    return replace(table, columns=[*others, *plain.values()])


def _weka_classes(column: Column, known: dict[int, str]) -> Column:
    spellings, codes = column.distinct
    names = []
    for spelling in spellings:
        match = _WEKA_CLASS.fullmatch(spelling)
        names.append(name := match[2].strip("'") if match else spelling)
        if match and name != "?" and known.setdefault(int(match[1]), name) != name:
            raise InputError(
                f"{column.place()}: class {match[1]} is both {known[int(match[1])]!r} and "
                f"{name!r}. Save each run to a file of its own."
            )
    return replace(column, cells=text_cells(names).take(codes))


def _weka_order(
    table: Table, known: dict[int, str], width: int, options: Options
) -> tuple[str, ...]:
    seen = Classes(list(known.values()))
    spare = [name for name in options.classes or () if seen.find(name) is None]
    unnamed = [i for i in range(1, width + 1) if i not in known]
    if len(spare) < len(unnamed):
        raise InputError(
            f"{table.source}: no row names class {unnamed[0]} of the distribution. List the "
            "classes in Weka's order in the option `classes`."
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
        "headers name, as mljar writes them. Send `labels` and ignore 'target' to change that."
    )
    decoded = replace(target, cells=text_cells(names).take(codes.astype(np.int64).ravel()))
    return replace(table, columns=[decoded if c is target else c for c in table.columns])
