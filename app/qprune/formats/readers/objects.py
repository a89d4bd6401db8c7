"""Python values and parsed JSON as tables: mappings, data frames and arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qprune.engine.arrays import Ints
from qprune.engine.recipe.inputs import class_headers
from qprune.errors import InputError
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import KEY_HEADERS, SERIES_HEADERS, find_forecaster
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column, Table, check_lengths, text_cells
from qprune.text import check_text, is_storable, printable

_SHAPES = "Give each row one number, one class name or one list of class probabilities."
_ONE_EACH = "Give every row one value for each class."
_LISTS = (list, tuple, np.ndarray)


def is_frame(value: object) -> bool:
    """Whether this is a pandas or polars data frame, without importing either."""
    return hasattr(value, "columns") and hasattr(value, "dtypes")


def named_table(
    source: str, value: Any, caps: Caps, wanted: Callable[[str], bool] = lambda _: True
) -> Table:
    """A mapping or a data frame as a table. Columns that are not wanted are never looked at."""
    if not is_frame(value):
        items = list(value.items())
    elif hasattr(value, "iloc"):
        items = [(name, value.index.get_level_values(name)) for name in _index_keys(value)]
        items += [(name, value.iloc[:, i]) for i, name in enumerate(value.columns)]
    else:
        items = [(name, value[name]) for name in value.columns]
    named = [(header(name), cells) for name, cells in items]
    columns = [to_column(source, name, cells, caps) for name, cells in named if wanted(name)]
    check_lengths(columns)
    return Table(source, columns, keyed=not is_frame(value))


def is_forecast_frame(value: Any) -> bool:
    """Whether a data frame, or a mapping of its columns, is headed as a forecasting tool's is."""
    if is_frame(value):
        return find_forecaster([*_index_keys(value), *map(header, value.columns)]) is not None
    return isinstance(value, Mapping) and find_forecaster(value) is not None


def forecasts_by_model(value: Any, caps: Caps) -> list[Table]:
    """The tables in a mapping from each model to its frame of forecasts, or to a list of them."""
    tables = []
    for model, own in value.items() if isinstance(value, Mapping) else ():
        for frame in own if isinstance(own, list) else [own]:
            if not (is_frame(frame) and is_forecast_frame(frame)):
                return []
            table = named_table(f"predictions[{header(model)!r}]", frame, caps)
            names = to_column(table.source, "model", [header(model)] * len(frame), caps)
            tables.append(replace(table, columns=[names, *table.columns]))
    return tables


def _index_keys(frame: Any) -> list[str]:
    """The levels of a pandas index that hold series or dates, in a frame that has both."""
    if not hasattr(frame, "iloc"):
        return []
    keys = [name for name in frame.index.names if name in KEY_HEADERS and name not in frame.columns]
    headers = {*keys, *frame.columns}
    return keys if headers & SERIES_HEADERS and len(headers & KEY_HEADERS) > 1 else []


def checked_labels(predictions: Any, labels: Any) -> Any:
    """The labels, as a frame if their index has series and dates by which rows are matched.

    Other pandas values are refused if their indexes show the same rows in different orders.
    """
    frame = labels.to_frame() if hasattr(labels, "iloc") and not is_frame(labels) else labels
    if _index_keys(frame):
        return frame
    named = dict(predictions) if isinstance(predictions, Mapping) else {"predictions": predictions}
    indexed = [(k, v.index) for k, v in [("labels", labels), *named.items()] if hasattr(v, "iloc")]
    for name, index in indexed[1:]:
        first, usual = indexed[0]
        # A fresh frame's counter says nothing about the order of a shuffled split.
        counted = "RangeIndex" in (type(index).__name__, type(usual).__name__)
        if not counted and not index.equals(usual) and set(index) == set(usual):
            raise InputError(
                f"{name!r} and {first!r} have the same index in different orders. "
                "Call `.sort_index()` on each, so that their rows match."
            )
    return labels


def array_models(source: str, value: Any, rows: int | None, caps: Caps) -> list[Column]:
    """An array [models, rows] or [models, rows, classes] as columns: model_0, model_1, ..."""
    if not isinstance(value, list | tuple):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.ndim not in (2, 3):
        raise InputError(
            f"{source} must map model names to values, or be an array [models, rows] or "
            f"[models, rows, classes]. It has the shape {list(value.shape)}."
        )
    caps.check("models", len(value) if len(value) != rows else 0, source)
    if rows and len(value) == rows and hasattr(value[0], "__len__") and len(value[0]) != rows:
        raise InputError(
            f"{source} has the shape [{rows}, {len(value[0])}] and there are {rows} labels. "
            "Models come first: transpose it to [models, rows]."
        )
    columns = [to_column(source, f"model_{i}", cells, caps) for i, cells in enumerate(value)]
    check_lengths(columns)
    return columns


def to_column(source: str, name: str, value: Any, caps: Caps) -> Column:
    """One model's values, or the labels, as a column."""
    if is_frame(value):
        whole = to_column(source, name, value.to_numpy(), caps)
        named = class_headers(value) is not None and not caps.ignores(name)
        return replace(whole, classes=tuple(map(cell_text, value.columns))) if named else whole
    column = Column(source, name, rows := _as_rows(value))
    if rows is None:
        raise InputError(f"{column.place()} is not a list. {_SHAPES}")
    caps.check("rows", len(rows), column.place())
    try:
        cells = _unparsed(rows) if caps.ignores(name) else _cells(column, rows)
    except InputError:
        if isinstance(rows, np.ndarray) or not caps.partly_read:
            raise
        cells = text_cells([_as_written(cell) for cell in rows])
    return column if cells is rows else replace(column, cells=cells)


def check_widths(place: str, widths: Ints, advice: str = _ONE_EACH) -> None:
    """Refuse rows whose lists differ in length. A missing row has the width -1."""
    rows = np.flatnonzero(widths >= 0)
    if len(odd := rows[widths[rows] != widths[rows[:1]]]):
        raise InputError(
            f"{place}, row {odd[0] + 1} has {widths[odd[0]] or 'no list of'} values but row "
            f"{rows[0] + 1} has {widths[rows[0]] or 'no list'}. {advice}"
        )


def header(name: object) -> str:
    """A column's name. pandas has a tuple for a column of a two-level header."""
    levels = name if isinstance(name, tuple | list) else [name]
    return "_".join(filter(None, map(cell_text, levels)))


def as_floats(rows: Any, kind: type = np.float64) -> Any:
    """Nested lists as an array, or None if they are ragged or not numbers."""
    try:
        return np.array(rows, kind)
    except (ValueError, TypeError, OverflowError):
        return None


def _as_rows(value: Any) -> Any:
    """An array of numbers; or a sequence, with None for what is missing; or None if neither."""
    if not hasattr(value, "__array__"):
        return value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else None
    if not (array := np.asarray(value)).ndim:
        return None
    if isinstance(value, np.ma.MaskedArray):
        return value.tolist()
    # With gaps, pandas' own types would turn long ids into floats, or hold `pd.NA`.
    may_hide_gaps = hasattr(value, "isna") and value.dtype not in (np.float32, np.float64)
    if may_hide_gaps and (gaps := np.asarray(value.isna())).any():
        return [None if gap else cell for gap, cell in zip(gaps, value, strict=True)]
    if array.dtype.kind in "Mm":
        return [None if np.isnat(moment) else str(moment) for moment in array.ravel()]
    return array if array.dtype.kind in "biuf" else array.tolist()


def _unparsed(rows: Any) -> Any:
    """An ignored column's plain cells, for a preview to show."""
    if isinstance(rows, np.ndarray):
        return rows if rows.ndim == 1 else np.zeros(len(rows))
    return text_cells([_as_written(cell) if np.isscalar(cell) else "" for cell in rows])


def _cells(column: Column, rows: Any) -> Any:
    """Numbers as [rows] or [rows, classes], and anything else as text."""
    if isinstance(rows, np.ndarray):
        if rows.ndim > 2 or 0 in rows.shape[1:]:
            raise InputError(f"{column.place()} has the shape {list(rows.shape)}. {_SHAPES}")
        return rows[:, 0] if rows.shape[1:] == (1,) else rows
    kinds = set(map(type, rows))
    if not any(issubclass(kind, _LISTS) for kind in kinds):
        are_numbers = all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds)
        if are_numbers and (cells := np.array(rows)).dtype.kind in "biuf":
            return cells
        return text_cells([_text(column, row, cell) for row, cell in enumerate(rows)])
    if kinds & {type(None), float}:  # One None or NaN stands for a whole row.
        first = next(row for row in rows if isinstance(row, _LISTS))
        gap = np.full(len(first) if np.iterable(first) else 1, np.nan)
        rows = [gap if r is None or (isinstance(r, float) and np.isnan(r)) else r for r in rows]
    widths = [len(row) if isinstance(row, list | tuple) or np.ndim(row) else 0 for row in rows]
    check_widths(column.place(), np.array(widths))
    if widths[0] == 1 and not any(isinstance(row[0], _LISTS) for row in rows):
        return _cells(column, [row[0] for row in rows])
    kind = np.float32 if getattr(rows[0], "dtype", None) == np.float32 else np.float64
    if (cells := as_floats(rows, kind)) is None:
        row = next((i for i, row in enumerate(rows) if as_floats(row, kind) is None), 0)
        raise InputError(f"{column.place(row)} is not a usable value. {_SHAPES}")
    return _cells(column, cells)


def _text(column: Column, row: int, cell: object) -> str:
    huge = isinstance(cell, int) and cell.bit_length() > 4000  # str() refuses those.
    if huge or isinstance(cell, Mapping | set):
        raise InputError(f"{column.place(row)} is not a usable value. {_SHAPES}")
    if not is_storable(text := cell_text(cell)):
        check_text(column.place(row), text)
    return text


def _as_written(cell: Any) -> str:
    """Any cell as text, from which `parse_lists` gets a list of numbers back."""
    if isinstance(cell, list | tuple) or np.ndim(cell):
        numbers = as_floats(cell)
        return "[?]" if numbers is None or numbers.ndim != 1 else str(numbers.tolist())
    try:
        return printable(cell_text(cell))
    except ValueError:  # str() refuses a huge integer.
        return "?"
