"""Predictions as JSON, or as a CSV table that a spreadsheet opens without running anything.

Both are written a block of rows at a time: as Python objects, a large answer would take many
times its arrays' memory, and making them would stall every other request.
"""

import csv
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic_core import to_json

from qprune.engine.arrays import Array, gap_rows
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import models_absent, models_run
from qprune.formats.new_rows import NewRows
from qprune.text import inert

_BLOCK_VALUES = 10_000


class Answer:
    """An ensemble's answer for each row: the API's `Predictions`, as arrays."""

    def __init__(self, recipe: Recipe, rows: NewRows) -> None:
        combined, ran, absent = rows.apply(recipe)
        self.predictions = recipe.decide(combined)
        self.probabilities = recipe.probabilities(combined) if recipe.classes else None
        self.classes, self.quantiles = recipe.classes or None, recipe.quantiles
        self.ids = None if rows.ids is None else np.array(rows.ids, object)
        self.report = rows.report
        self.model_lists: dict[str, Array] = {}
        """For each row, a tuple of the models that ran, and of those that were absent."""
        if recipe.stages or recipe.stand_ins:
            self.model_lists["ran"] = models_run(recipe, ran)
        if rows.keeps_gaps:
            self.model_lists["absent"] = models_absent(recipe, absent)
        step = max(1, _BLOCK_VALUES // len(self.classes or self.quantiles or [None]))
        self.blocks = [slice(at, at + step) for at in range(0, len(self.predictions), step)]


def json_pieces(answer: Answer) -> Iterator[bytes]:
    """One object, with a list for each field."""
    fields = {
        "predictions": answer.predictions,
        **({"quantiles": answer.quantiles} if answer.quantiles else {}),
        "classes": answer.classes,
        "probabilities": answer.probabilities,
        **answer.model_lists,
        "ids": answer.ids,
    }
    yield b"{"
    for name, value in fields.items():
        if not isinstance(value, np.ndarray):
            yield b'"%s":%s,' % (name.encode(), to_json(value))
            continue
        yield b'"%s":[' % name.encode()
        for block in answer.blocks:
            items = to_json(_listed(value[block]), inf_nan_mode="null")[1:-1]
            yield b"," + items if block.start else items
        yield b"],"
    yield b'"report":' + to_json(answer.report) + b"}"


def csv_pieces(answer: Answer) -> Iterator[bytes]:
    """One line a row: its id if it has one, the prediction, and each class's probability.

    Quantiles take a column each, in place of the prediction. `ran` and `absent` come last, as
    JSON lists, as a name may hold any separator.
    """
    header = [f"quantile_{level}" for level in answer.quantiles or ()] or ["prediction"]
    header += [f"probability_{name}" for name in answer.classes or ()]
    header += answer.model_lists
    yield _lines([header if answer.ids is None else ["id", *header]])
    for block in answer.blocks:
        values = answer.predictions[block]
        columns = [] if answer.ids is None else [list(map(inert, answer.ids[block]))]
        columns += [list(map(inert, values.tolist()))] if answer.classes else _columns(values)
        if answer.probabilities is not None:
            columns += _columns(answer.probabilities[block])
        for lists in answer.model_lists.values():
            columns.append([to_json(models).decode() for models in lists[block]])
        yield _lines(list(zip(*columns, strict=True)))


def _listed(values: Array) -> list[Any]:
    """An item for each row, which is None if the row has no answer."""
    items: list[Any] = values.tolist()
    for row in np.flatnonzero(gap_rows(values)) if values.dtype.kind == "f" else ():
        items[row] = None
    return items


def _columns(numbers: Array) -> list[list[Any]]:
    return [_listed(column) for column in numbers.reshape(len(numbers), -1).T]


def _lines(rows: list[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
