"""Models' outputs on chosen rows: cut from their values, or got by calling their functions."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qprune.engine.arrays import Array
from qprune.engine.recipe.inputs import KEEP_ADVICE
from qprune.errors import InputError

Requires = Mapping[str, Sequence[str]]
"""Each stacked model's own inputs, as in the option of an upload."""


def count_rows(place: str, table: Any) -> int:
    """The rows of an array, a data frame, a sparse matrix, a list or a mapping of columns."""
    if len(getattr(table, "shape", ())):
        return int(table.shape[0])
    if isinstance(table, Mapping) and table:
        return count_rows(place, next(iter(table.values())))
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


class Outputs:
    """What each model gives for the rows of `X`. No function is called twice for one row."""

    def __init__(self, given: Any, X: Any, requires: Requires | None, keeps_gaps: bool) -> None:
        self.given, self.X, self.requires, self.keeps_gaps = given, X, requires or {}, keeps_gaps
        self.inputs = {model for inputs in self.requires.values() for model in inputs}
        self.calls: dict[str, list[tuple[Array, Any]]] = {}

    def start(self, models: Sequence[str], is_cascade: bool) -> int:
        """Count the rows: of `X` if it may be cut, or else of the first model that is given."""
        model = next((own for own in models if self.given.get(own) is not None), models[0])
        self.counted, table = repr(model), self._find(model)
        if self.X is not None and (is_cascade or self.keeps_gaps or self.requires):
            self.counted, table = "`X`", self.X
        elif callable(table):
            table = self.given[model] = table(self.X)
        self.count = count_rows(self.counted, table)
        return self.count

    def on(self, model: str, rows: Array, readers: tuple[str, ...] = ()) -> Any:
        """A model's output on some rows, in rising order. None if it is absent, and may be."""
        if self.keeps_gaps and self.given.get(model) is None:
            return None
        is_whole = len(rows) == self.count
        if not callable(given := self._find(model, None if is_whole else rows[0])):
            _check_length(model, given, self.counted, self.count)
            return given if is_whole else take_rows(given, rows)
        calls = self.calls.setdefault(model, []) if model in self.inputs else []
        new = rows[~np.isin(rows, np.concatenate([done for done, _ in calls]))] if calls else rows
        if len(new) or not calls:
            if (output := self._call(model, new, readers)) is None:
                return None
            calls.append((new, output))
            if len(new) == len(rows):
                return output
        done = np.concatenate([done for done, _ in calls])
        order = done.argsort()
        values: Any = np.concatenate([np.asarray(output) for _, output in calls])
        values = values[order[np.searchsorted(done[order], rows)]]
        if hasattr(calls[0][1], "columns"):
            values = values.view(HeadedArray)
            values.columns = calls[0][1].columns
        return values

    def _find(self, model: str, row: int | None = None) -> Any:
        if (given := self.given.get(model)) is None:
            asker = "The ensemble" if row is None else f"Row {row + 1}"
            advice = "Add" if self.keeps_gaps else f"{KEEP_ADVICE}, add"
            raise InputError(
                f"{asker} needs predictions from {model!r}. {advice} them under that name, or "
                "rename the recipe's members."
            )
        if callable(given) and self.X is None:
            raise InputError(f"{model!r} is a function. Pass the rows to call it on as `X`.")
        return given

    def _call(self, model: str, rows: Array, readers: tuple[str, ...]) -> Any:
        """While gaps are kept, a function that raises is absent from then on."""
        if model in readers:
            raise InputError(f"`requires` makes {model!r} its own input. Remove that cycle.")
        X, inputs = self.X if len(rows) == self.count else take_rows(self.X, rows), {}
        for name in self.requires.get(model) or ():
            inputs[name] = self.on(name, rows, (*readers, model))
            if inputs[name] is None:
                return None
        try:
            output = self.given[model](X, inputs) if inputs else self.given[model](X)
        except Exception as error:
            if not self.keeps_gaps:
                raise
            logging.getLogger("qprune").warning("%r is absent, as it raised %r.", model, error)
            del self.given[model]
            return None
        _check_length(model, output, self.counted if X is self.X else "its input", len(rows))
        return output


def _check_length(model: str, output: Any, other: str, count: int) -> None:
    if (found := count_rows(repr(model), output)) != count:
        raise InputError(
            f"{model!r} has {found:,} rows but {other} has {count:,}. Give one value for each row."
        )
