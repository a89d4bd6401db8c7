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

from qprune.engine.arrays import Array
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import models_run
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
    """Of a cascade: a tuple of models for each row."""

    @classmethod
    def of(cls, recipe: Recipe, rows: NewRows) -> Self:
        combined, ran, _ = rows.apply(recipe)
        if recipe.classes is None:
            levels = list(recipe.quantiles) if recipe.quantiles else None
            return cls(combined, None, None, rows.ids, rows.report, levels)
        return cls(
            recipe.decide(combined),
            list(recipe.classes),
            recipe.probabilities(combined),
            rows.ids,
            rows.report,
            ran=models_run(recipe, ran) if recipe.stages else None,
        )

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
            items = part.tolist() if isinstance(part, np.ndarray) else part
            yield (b"," if block.start else b"") + to_json(items, inf_nan_mode="null")[1:-1]
        yield b"]"

    yield b'{"predictions":'
    yield from array(answer.predictions)
    if answer.quantiles:
        yield b',"quantiles":' + to_json(answer.quantiles)
    yield b',"classes":' + to_json(answer.classes) + b',"probabilities":'
    yield from array(answer.probabilities)
    if answer.ran is not None:
        yield b',"ran":'
        yield from array(answer.ran)
    yield b',"ids":'
    yield from array(answer.ids)
    yield b',"report":' + to_json(answer.report) + b"}"


def csv_pieces(answer: Answer) -> Iterator[bytes]:
    """One line a row: its id if it has one, the prediction, and each class's probability.

    Quantiles take a column each, in place of the prediction. A cascade's last column is `ran`: a
    JSON list, as a name may hold any separator.
    """
    header = [f"quantile_{level}" for level in answer.quantiles or ()] or ["prediction"]
    header += [f"probability_{name}" for name in answer.classes or ()]
    header += [] if answer.ran is None else ["ran"]
    yield _lines([header if answer.ids is None else ["id", *header]])
    for block in answer.blocks:
        values = answer.predictions[block]
        columns = values.T.tolist() if answer.quantiles else [[inert(v) for v in values.tolist()]]
        if answer.ids is not None:
            columns.insert(0, [inert(name) for name in answer.ids[block]])
        if answer.probabilities is not None:
            columns += answer.probabilities[block].T.tolist()
        if answer.ran is not None:
            columns.append([to_json(models).decode() for models in answer.ran[block]])
        yield _lines(list(zip(*columns, strict=True)))


def _lines(rows: list[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
