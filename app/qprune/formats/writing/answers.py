"""Predictions as JSON, or as a CSV table that a spreadsheet opens without running anything.

Both are written a block of rows at a time: as Python objects, a large answer would take many
times its arrays' memory, and making them would stall every other request.
"""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic_core import to_json

from qprune.engine.arrays import Array, gap_rows
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import models_absent, models_run
from qprune.formats.new_rows import NewRows
from qprune.formats.report import Report
from qprune.text import inert

_BLOCK_VALUES = 10_000


@dataclass(frozen=True)
class Answer:
    """An ensemble's answer for each row: the API's `Predictions`, as arrays."""

    predictions: Array
    classes: list[str] | None
    probabilities: Array | None
    ids: list[str] | None
    report: Report
    quantiles: list[float] | None = None
    ran: Array | None = None
    """With stages or stand-ins: a tuple of models for each row."""
    absent: Array | None = None
    """Likewise, if gaps are kept."""

    @classmethod
    def of(cls, recipe: Recipe, rows: NewRows) -> Self:
        combined, ran, absent = rows.apply(recipe)
        return cls(
            recipe.decide(combined),
            list(recipe.classes) if recipe.classes else None,
            recipe.probabilities(combined) if recipe.classes else None,
            rows.ids,
            rows.report,
            list(recipe.quantiles) if recipe.quantiles else None,
            models_run(recipe, ran) if recipe.stages or recipe.stand_ins else None,
            models_absent(recipe, absent) if rows.keeps_gaps else None,
        )

    @property
    def model_lists(self) -> dict[str, Array]:
        """Those of `ran` and `absent` that it has."""
        both = {"ran": self.ran, "absent": self.absent}
        return {name: lists for name, lists in both.items() if lists is not None}

    @property
    def blocks(self) -> list[slice]:
        rows = max(1, _BLOCK_VALUES // len(self.classes or self.quantiles or [None]))
        return [slice(start, start + rows) for start in range(0, len(self.predictions), rows)]


def json_pieces(answer: Answer) -> Iterator[bytes]:
    """One object, with a list for each field."""

    def array(values: Array | list[str] | None) -> Iterator[bytes]:
        if values is None:
            yield b"null"
            return
        yield b"["
        for block in answer.blocks:
            part = values[block]
            items = _listed(part) if isinstance(part, np.ndarray) else part
            yield (b"," if block.start else b"") + to_json(items, inf_nan_mode="null")[1:-1]
        yield b"]"

    yield b'{"predictions":'
    yield from array(answer.predictions)
    if answer.quantiles:
        yield b',"quantiles":' + to_json(answer.quantiles)
    yield b',"classes":' + to_json(answer.classes) + b',"probabilities":'
    yield from array(answer.probabilities)
    for name, lists in answer.model_lists.items():
        yield f',"{name}":'.encode()
        yield from array(lists)
    yield b',"ids":'
    yield from array(answer.ids)
    yield b',"report":' + to_json(answer.report) + b"}"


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
        columns = (
            _columns(values) if answer.classes is None else [list(map(inert, values.tolist()))]
        )
        if answer.ids is not None:
            columns.insert(0, [inert(name) for name in answer.ids[block]])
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
