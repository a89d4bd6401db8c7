"""Models' outputs on chosen rows: cut from their values, or got by calling their functions."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qprune.engine.arrays import Array
from qprune.engine.recipe.inputs import KEEP_ADVICE
from qprune.errors import InputError


def count_rows(place: str, table: Any) -> int:
    """The rows of an array, a data frame, a sparse matrix, a list or a mapping of columns."""
    if isinstance(table, Mapping) and table:
        return count_rows(place, next(iter(table.values())))
    if len(getattr(table, "shape", ())):
        return int(table.shape[0])
    if isinstance(table, Sequence) and not isinstance(table, str):
        return len(table)
    if np.ndim(table):
        return len(np.asarray(table))
    raise InputError(f"{place} is a {type(table).__name__}. Give a list, an array or a data frame.")


def take_rows(table: Any, rows: Array) -> Any:
    """Some rows of what `count_rows` takes, in the same kind of container."""
    if isinstance(table, Mapping):
        return {name: take_rows(column, rows) for name, column in table.items()}
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if hasattr(table, "tocsr"):
        return table.tocsr()[rows].asformat(table.format)
    if isinstance(table, Sequence):
        return [table[row] for row in rows.tolist()]
    if hasattr(table, "take") and hasattr(table, "nbytes") and not isinstance(table, np.ndarray):
        return table.take(rows)  # Arrow
    return (table if hasattr(table, "__getitem__") else np.asarray(table))[rows]


class HeadedArray(np.ndarray):
    """An array that keeps the headers of the data frames that it was put together from."""

    columns: Any = None

    def __array_finalize__(self, source: Any) -> None:
        self.columns = getattr(source, "columns", None)


class AbsentModelError(InputError):
    """A model was not given, or its function failed while gaps are kept."""


class Outputs:
    """What each model gives for the rows of `X`. No function is called twice for one row."""

    def __init__(
        self,
        predictions: Any,
        X: Any,
        requires: Mapping[str, Sequence[str]] | None,
        keeps_gaps: bool,
    ) -> None:
        self.given = {str(key).strip(): predictions[key] for key in predictions}
        self.X, self.requires = X, requires or {}
        self.keeps_gaps = keeps_gaps
        self.inputs = {model for inputs in self.requires.values() for model in inputs}
        self.calls: dict[str, list[tuple[Array, Any]]] = {}

    def count(self, model: str) -> int:
        """How many rows there are, going by this model if there is no `X`."""
        if self.X is None:
            return count_rows(repr(model), self.whole(model))
        return count_rows("`X`", self.X)

    def whole(self, model: str) -> Any:
        """A model's output on every row."""
        given = self.find(model, "The ensemble")
        if not callable(given):
            return given
        if model in self.inputs or model in self.requires:
            count = self.count(model)
            return self.on(model, np.arange(count), count)
        return given(self.X)

    def find(self, model: str, asker: str) -> Any:
        """A model's values or its function."""
        if (given := self.given.get(model)) is None:
            raise AbsentModelError(
                f"{asker} needs predictions from {model!r}. {KEEP_ADVICE}, or add them under that "
                "name."
            )
        if callable(given) and self.X is None:
            raise InputError(f"{model!r} is a function. Pass the rows to call it on as `X`.")
        return given

    def on(self, model: str, rows: Array, count: int, readers: tuple[str, ...] = ()) -> Any:
        """A model's output on some of `count` rows, in rising order."""
        given = self.find(model, f"Row {rows[0] + 1}" if len(rows) else "The ensemble")
        if not callable(given):
            self.check_length(model, given, count)
            return given if len(rows) == count else take_rows(given, rows)
        if model in readers:
            raise InputError(f"`requires` makes {model!r} its own input. Remove that cycle.")
        calls = self.calls.setdefault(model, []) if model in self.inputs else []
        new = rows[~np.isin(rows, np.concatenate([done for done, _ in calls]))] if calls else rows
        if len(new) or not calls:
            arguments = [self.X if len(new) == count else take_rows(self.X, new)]
            if inputs := self.requires.get(model):
                arguments.append({m: self.on(m, new, count, (*readers, model)) for m in inputs})
            calls.append((new, output := self.call(model, arguments)))
            self.check_length(model, output, len(new))
            if len(new) == len(rows):
                return output
        done = np.concatenate([done for done, _ in calls])
        order = done.argsort()
        values = np.concatenate([np.asarray(output) for _, output in calls])
        values = values[order[np.searchsorted(done[order], rows)]]
        if (headers := getattr(calls[0][1], "columns", None)) is not None:
            headed = values.view(HeadedArray)
            headed.columns = headers
            return headed
        return values

    def call(self, model: str, arguments: list[Any]) -> Any:
        """A function's output. While gaps are kept, one that raises is absent from then on."""
        try:
            return self.given[model](*arguments)
        except Exception as error:
            if not self.keeps_gaps:
                raise
            logging.getLogger("qprune").warning("%r is absent, as it raised %r.", model, error)
            del self.given[model]
            raise AbsentModelError(model) from error

    @staticmethod
    def check_length(model: str, output: Any, count: int) -> None:
        """Refuse an output that has too few rows or too many."""
        if (found := count_rows(repr(model), output)) != count:
            raise InputError(
                f"{model!r} gave {found:,} values for {count:,} rows. Give one value for each row."
            )
