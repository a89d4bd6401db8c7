"""Arrow's types as columns: numbers, text, lists, structs and Spark's vectors."""

import ast
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.errors import InputError
from qprune.formats.readers.json_shapes import columns_of, flatten_fields
from qprune.formats.readers.objects import header
from qprune.formats.report import Report
from qprune.formats.tables.caps import USUAL_MOST_CLASSES, CapUsage
from qprune.formats.tables.table import Column, File, Table
from qprune.text import printable

_SPARK_VECTOR = {"type", "size", "indices", "values"}
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_TUPLE = re.compile(r"\(.{1,1000},.{0,1000}\)")


def to_table(
    file: File, table: Any, pandas: dict[str, Any], report: Report, usage: CapUsage
) -> Table:
    """An Arrow table, with the index and the header levels that pandas noted in it."""
    usage.spend("cells", table.num_rows * table.num_columns, file.name)
    converter = _Converter(file.name, report, usage)
    indexes = pandas.get("index_columns", [])
    levels = len(pandas.get("column_indexes", [])) > 1
    index = [
        c for kept in indexes if isinstance(kept, dict) for c in _range(file, kept, len(table))
    ]
    columns: list[Column] = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        shown = "" if name == "__index_level_0__" else _joined_levels(name) if levels else name
        own = converter.columns(shown.strip(), cells.combine_chunks())
        (index if name in indexes else columns).extend(own)
    return Table(file.name, index + columns, file.stem)


def _range(file: File, index: dict[str, Any], rows: int) -> list[Column]:
    """An index that pandas kept as its start and step, unless it only counts the rows."""
    values = range(index["start"], index["stop"], index["step"])
    if len(values) != rows or (index["name"] is None and values == range(rows)):
        return []
    name = printable(str(index["name"] or ""))
    return [
        Column(file.name, name, np.arange(values.start, values.stop, values.step, dtype=np.int64))
    ]


def _joined_levels(name: str) -> str:
    try:
        return printable(header(ast.literal_eval(name))) if _TUPLE.fullmatch(name) else name
    except (ValueError, SyntaxError):
        return name


def _is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _numbers(cells: Any) -> Any:
    if pa.types.is_decimal(cells.type):
        # Through text, as the direct cast is not always the nearest float.
        cells = cells.cast(pa.string()).cast(pa.float64())
    return cells.to_numpy(zero_copy_only=False)


@dataclass
class _Converter:
    source: str
    report: Report
    usage: CapUsage

    def columns(self, name: str, cells: Any) -> list[Column]:
        column = Column(self.source, name, np.empty(0))
        kind = cells.type
        if pa.types.is_nested(kind) and self.usage.caps.ignores(name):
            return [replace(column, cells=pa.repeat("", len(cells)))]
        if isinstance(kind, pa.BaseExtensionType):
            return self.columns(name, cells.storage)
        if pa.types.is_dictionary(kind) and not pa.types.is_nested(kind.value_type):
            return self.columns(name, self._decoded(cells))
        if pa.types.is_run_end_encoded(kind):
            with self.usage.unpacking():
                cells = pc.run_end_decode(cells)
            self.usage.spend("unpacked_bytes", cells.get_total_buffer_size(), self.source)
            return self.columns(name, cells)
        if pa.types.is_struct(kind) and kind.num_fields:
            fields = dict(zip((field.name for field in kind), cells.flatten(), strict=True))
            if set(fields) == _SPARK_VECTOR:
                return self._vectors(column, fields)
            self.usage.spend("cells", len(cells) * len(fields), self.source)
            return flatten_fields(name, [c for item in fields.items() for c in self.columns(*item)])
        if pa.types.is_map(kind):
            self.usage.check("cells", len(cells.values), self.source)
            maps = [dict(pairs or ()) for pairs in cells.to_pylist()]
            return columns_of(self.source, name, maps, self.usage)
        if isinstance(kind, _LISTS) and _is_number(kind.value_type):
            return self._lists(column, cells)
        if pa.types.is_nested(kind):
            return self._skipped(column, "holds neither numbers nor names")
        whole_decimal = pa.types.is_decimal(kind) and kind.scale <= 0
        if (_is_number(kind) and not whole_decimal) or (
            kind == pa.bool_() and not cells.null_count
        ):
            return [replace(column, cells=_numbers(cells))]
        try:
            text = cells.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if not hasattr(kind, "byte_width") and kind not in (pa.binary(), pa.large_binary()):
                raise
            text = pa.array([v.hex() if isinstance(v, bytes) else None for v in cells.to_pylist()])
        return [
            replace(column, cells=pc.utf8_trim_whitespace(text.cast(pa.string()).fill_null("")))
        ]

    def _decoded(self, cells: Any) -> Any:
        values = cells.dictionary
        if pa.types.is_string_view(values.type):
            values = values.cast(pa.string())
        if values.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            size = pc.sum(pc.binary_length(values).take(cells.indices)).as_py() or 0
        else:
            size = len(cells) * values.type.bit_width // 8
        self.usage.spend("unpacked_bytes", size, self.source)
        return values.take(cells.indices)

    def _skipped(self, column: Column, why: str) -> list[Column]:
        self.report.note(f"Column {column.name!r} {why}, so it was left out.")
        return []

    def _matrix(self, column: Column, widths: Any, dtype: Any) -> Any:
        """Room for rows of equal width. A missing row has the width -1, and is all NaN."""
        width = int(widths.max(initial=1))
        if (odd := (widths >= 0) & (widths != widths[first := int(np.argmax(widths >= 0))])).any():
            row = int(odd.argmax())
            raise InputError(
                f"{column.place(row)} has {widths[row]} values but row {first + 1} has "
                f"{widths[first]}. Give every row one value for each class."
            )
        self.usage.spend("cells", len(widths) * (width - 1), column.place())
        matrix = np.zeros((len(widths), width), np.float32 if dtype == np.float32 else np.float64)
        matrix[widths <= 0] = np.nan
        return matrix

    def _lists(self, column: Column, cells: Any) -> list[Column]:
        if not len(cells):
            return [column]
        widths = pc.list_value_length(cells).fill_null(-1).to_numpy()
        self.usage.check("cells", int(widths.sum()), column.place())
        values = _numbers(cells.flatten())
        matrix = self._matrix(column, widths, values.dtype)
        matrix[widths > 0] = values.reshape(-1, matrix.shape[1])
        return [replace(column, cells=matrix[:, 0] if matrix.shape[1] == 1 else matrix)]

    def _vectors(self, column: Column, fields: dict[str, Any]) -> list[Column]:
        """Spark's vectors: type 1 is dense, and type 0 has its values at `indices`."""
        if not len(fields["type"]):
            return [column]
        sparse = fields["type"].fill_null(1).to_numpy() == 0
        counts = pc.list_value_length(fields["values"]).fill_null(-1).to_numpy()
        widths = np.where(sparse, fields["size"].fill_null(-1).to_numpy(), counts)
        if widths.max() > min(
            self.usage.caps.classes, USUAL_MOST_CLASSES if sparse.any() else np.inf
        ):
            return self._skipped(column, "has more values per row than there can be classes")
        matrix = self._matrix(column, widths, np.float64)
        dense = ~sparse & (counts > 0)
        matrix[dense] = _numbers(fields["values"].filter(dense).flatten()).reshape(
            -1, matrix.shape[1]
        )
        if sparse.any():
            rows = np.repeat(np.flatnonzero(sparse), counts[sparse].clip(0))
            at = _numbers(fields["indices"].filter(sparse).flatten())
            if len(at) != len(rows) or (at < 0).any():
                raise ValueError("a sparse vector's indices do not match its values")
            matrix[rows, at] = _numbers(fields["values"].filter(sparse).flatten())
        return [replace(column, cells=matrix[:, 0] if matrix.shape[1] == 1 else matrix)]
