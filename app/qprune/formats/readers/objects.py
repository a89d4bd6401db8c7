"""Python values and parsed JSON as tables: mappings, data frames and arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qprune.engine.recipe.inputs import class_headers
from qprune.errors import InputError
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import KEY_HEADERS, SERIES_HEADERS, find_forecaster
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column, Table, text_cells
from qprune.text import is_storable, printable

_SHAPES = "Give each row one number, one class name or one list of class probabilities."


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


def with_index_keys(labels: Any) -> Any:
    """Labels as a data frame, if they are a pandas series whose index holds series and dates."""
    frame = labels.to_frame() if hasattr(labels, "iloc") and not is_frame(labels) else None
    return frame if _index_keys(frame) else labels


def _index_keys(frame: Any) -> list[str]:
    """The levels of a pandas index that hold series or dates, in a frame that has both."""
    if not hasattr(frame, "iloc"):
        return []
    keys = [name for name in frame.index.names if name in KEY_HEADERS and name not in frame.columns]
    headers = {*keys, *frame.columns}
    return keys if headers & SERIES_HEADERS and len(headers & KEY_HEADERS) > 1 else []


def check_indexes(predictions: Any, labels: Any) -> None:
    """Refuse pandas values whose indexes show the same rows in different orders."""
    if is_frame(labels) and _index_keys(labels):
        return  # Such rows are matched by series and date.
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
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "biuf":
        column = Column(source, name, value)
        caps.check("rows", len(value), column.place())
        return column
    if caps.ignores(name) and not isinstance(value, str | Mapping) and hasattr(value, "__len__"):
        return _unparsed(source, name, value)
    column = Column(source, name, np.empty(0))
    if is_frame(value):
        whole = to_column(source, name, value.to_numpy(), caps)
        named = class_headers(value) is not None
        return replace(whole, classes=tuple(map(cell_text, value.columns))) if named else whole
    if hasattr(value, "isna") and (gaps := np.asarray(value.isna())).any():
        value = [None if gap else cell for gap, cell in zip(gaps.flat, value, strict=False)]
    if isinstance(value, np.ma.MaskedArray):
        value = value.tolist()
    if hasattr(value, "__array__"):
        value = np.asarray(value)
    if isinstance(value, str | bytes) or not (
        isinstance(value, Sequence) or getattr(value, "shape", ()) != ()
    ):
        raise InputError(f"{column.place()} is not a list. {_SHAPES}")
    caps.check("rows", len(value), column.place())
    cells: Any
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        cells = _check_shape(column, value)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "Mm":
        cells = _text(column, [None if np.isnat(v) else str(v) for v in value.ravel()])
    else:
        is_text = isinstance(value, np.ndarray) and value.dtype.kind in "US"
        rows = value.tolist() if is_text else list(value)
        try:
            cells = _check_shape(column, _from_rows(column, rows))
        except InputError:
            if not caps.partly_read:
                raise
            cells = text_cells([_as_written(cell) for cell in rows])
    return replace(column, cells=cells)


def _unparsed(source: str, name: str, value: Any) -> Column:
    """An ignored column. Its plain cells stay, for a preview to show."""
    if isinstance(kind := getattr(value, "dtype", None), np.dtype) and kind.kind in "biuf":
        return Column(source, name, np.asarray(value) if value.ndim == 1 else np.zeros(len(value)))
    rows = value.to_numpy() if is_frame(value) else value
    texts = [_as_written(cell) if np.isscalar(cell) else "" for cell in rows]
    return Column(source, name, text_cells(texts))


def _check_shape(column: Column, cells: Any) -> Any:
    """Text as it is, and numbers as [rows] or [rows, classes]."""
    if not isinstance(cells, np.ndarray):
        return cells
    if cells.ndim > 2 or 0 in cells.shape[1:]:
        raise InputError(f"{column.place()} has the shape {list(cells.shape)}. {_SHAPES}")
    return cells[:, 0] if cells.shape[1:] == (1,) else cells


def check_lengths(columns: list[Column]) -> None:
    """Refuse columns of one table that differ in length, blaming the odd one."""
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1:
        usual = columns[lengths.index(max(dict.fromkeys(lengths), key=lengths.count))]
        odd = next(column for column in columns if len(column) != len(usual))
        raise InputError(
            f"{odd.place()} has {len(odd):,} rows but {usual.name or usual.source!r} has "
            f"{len(usual):,}. Give every model one value for each row."
        )


def header(name: object) -> str:
    """A column's name. pandas has a tuple for a column of a two-level header."""
    return (
        "_".join(filter(None, map(cell_text, name))) if isinstance(name, tuple) else cell_text(name)
    )


def _from_rows(column: Column, rows: list[Any]) -> Any:
    kinds = set(map(type, rows))
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        if all(
            issubclass(kind, int | float | np.integer | np.floating | np.bool_) for kind in kinds
        ):
            cells = np.array(rows)
            if cells.dtype.kind in "biuf":
                return cells
        return _text(column, rows)
    if kinds & {type(None), float}:  # One None or NaN stands for a whole row.
        first = next(row for row in rows if isinstance(row, list | tuple | np.ndarray))
        gap = np.full(len(first) if np.iterable(first) else 1, np.nan)
        rows = [gap if r is None or (isinstance(r, float) and np.isnan(r)) else r for r in rows]
    widths = [len(row) if isinstance(row, list | tuple) or np.ndim(row) else None for row in rows]
    if len(set(widths)) > 1:
        row = next(i for i, width in enumerate(widths) if width != widths[0])
        raise InputError(
            f"{column.place(row)} has {widths[row] or 'no list of'} values but row 1 has "
            f"{widths[0] or 'a single one'}. Give every row one value for each class."
        )
    if widths[0] == 1:
        return _from_rows(column, [row[0] for row in rows]) if _flat(rows) else _refuse(column, 0)
    kind = np.float32 if getattr(rows[0], "dtype", None) == np.float32 else np.float64
    if (cells := _floats(rows, kind)) is None:
        _refuse(column, next((i for i, row in enumerate(rows) if _floats(row, kind) is None), 0))
    return cells


def _as_written(cell: Any) -> str:
    """Any cell as text, from which `parse_lists` gets a list of numbers back."""
    if isinstance(cell, list | tuple) or np.ndim(cell):
        numbers = _floats(cell, np.float64)
        return "[?]" if numbers is None or numbers.ndim != 1 else str(numbers.tolist())
    try:
        return printable(cell_text(cell))
    except ValueError:  # str() refuses a huge integer.
        return "?"


def _flat(rows: list[Any]) -> bool:
    return not any(isinstance(row[0], list | tuple | np.ndarray) for row in rows)


def _floats(rows: Any, kind: type) -> Any:
    try:
        return np.array(rows, kind)
    except (ValueError, TypeError, OverflowError):
        return None


def _refuse(column: Column, row: int) -> None:
    raise InputError(f"{column.place(row)} is not a usable value. {_SHAPES}")


def _text(column: Column, rows: list[Any]) -> Any:
    texts = []
    for row, cell in enumerate(rows):
        huge = isinstance(cell, int) and cell.bit_length() > 4000  # str() refuses those.
        if huge or isinstance(cell, Mapping | set):
            _refuse(column, row)
        if not is_storable(text := cell_text(cell)):
            raise InputError(
                f"{column.place(row)} holds a NUL character or invalid Unicode (a lone surrogate). "
                "Remove that character."
            )
        texts.append(text)
    return text_cells(texts)
