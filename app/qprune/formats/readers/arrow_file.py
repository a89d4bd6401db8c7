"""Parquet and Arrow (Feather) files as tables, unpacked within the caps."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.arrays import Ints
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.json_file import columns_of, flatten_fields
from qprune.formats.readers.objects import check_widths, header
from qprune.formats.tables.caps import USUAL_MOST_CLASSES
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.table import Column, Table, text_cells
from qprune.text import printable

_BATCH_CELLS = 2**23
_SPARK_VECTOR = {"type", "size", "indices", "values"}


def read_parquet(file: InputFile) -> list[Table]:
    """The one table in a Parquet file."""
    import pyarrow.parquet as pq  # slow to import

    with reporting_damage(file.name):
        data = pa.BufferReader(file.stream.read())
        footer = pq.read_metadata(data)
        groups = range(footer.num_row_groups)
        file.check("rows", footer.num_rows)
        file.check("cells", footer.num_rows * footer.num_columns)
        file.check("unpacked_bytes", sum(footer.row_group(i).total_byte_size for i in groups))
        leaves = [footer.schema.column(i) for i in range(footer.num_columns)]
        # One long string may stand on every row, so strings stay coded until counted.
        coded = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        parquet = pq.ParquetFile(
            data, metadata=footer, read_dictionary=coded, page_checksum_verification=True
        )
        # The footer may lie, so the batches are counted too.
        width = USUAL_MOST_CLASSES if any(leaf.max_repetition_level for leaf in leaves) else 1
        size = max(256, _BATCH_CELLS // max(1, len(leaves) * width))
        batches, rows = [], 0
        for group in groups:
            for batch in parquet.iter_batches(size, row_groups=[group]):
                file.spend("unpacked_bytes", batch.get_total_buffer_size())
                file.check("rows", rows := rows + batch.num_rows)
                batches.append(batch)
        if rows != footer.num_rows:
            raise ValueError(f"it holds {rows:,} of its {footer.num_rows:,} rows")
        return [_table(file, pa.Table.from_batches(batches, parquet.schema_arrow))]


def read_arrow(file: InputFile) -> list[Table]:
    """The one table in an Arrow file or stream."""
    with reporting_damage(file.name):
        raw = file.stream.read()
        is_file = raw.startswith(b"ARROW1")
        if not raw.endswith(b"ARROW1" if is_file else b"\xff\xff\xff\xff\0\0\0\0"):
            raise EOFError("its end is missing")
        with file.unpacking():
            table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(raw).read_all()
        file.spend("unpacked_bytes", table.get_total_buffer_size())
        file.check("rows", table.num_rows)
        return [_table(file, table)]


def _table(file: InputFile, table: Any) -> Table:
    """An Arrow table, with the index and the header levels that pandas noted in it."""
    table.validate(full=True)
    file.spend("cells", table.num_rows * table.num_columns)
    pandas = json.loads((table.schema.metadata or {}).get(b"pandas", b"{}"))
    indexes, has_levels = pandas.get("index_columns", []), len(pandas.get("column_indexes", [])) > 1
    index, columns = [], list[Column]()
    # An index may be kept as its start and step. One that only counts the rows says nothing.
    for kept in (kept for kept in indexes if isinstance(kept, dict)):
        ids = range(kept["start"], kept["stop"], kept["step"])
        if len(ids) == len(table) and (kept["name"] is not None or ids != range(len(table))):
            cells = np.arange(ids.start, ids.stop, ids.step, dtype=np.int64)
            index.append(Column(file.name, printable(str(kept["name"] or "")), cells))
    for name, cells in zip(table.column_names, table.columns, strict=True):
        shown = "" if name == "__index_level_0__" else name
        if has_levels and re.fullmatch(r"\(.{1,1000},.{0,1000}\)", name):
            with suppress(ValueError, SyntaxError):
                shown = printable(header(ast.literal_eval(name)))
        own = _columns(file, shown.strip(), cells.combine_chunks())
        (index if name in indexes else columns).extend(own)
    return file.table(index + columns)


def _columns(file: InputFile, name: str, cells: Any) -> list[Column]:
    """An array of any of Arrow's types as columns."""
    kind = cells.type
    if pa.types.is_nested(kind) and file.caps.ignores(name):
        return [Column(file.name, name, pa.repeat("", len(cells)))]
    if isinstance(kind, pa.BaseExtensionType):
        return _columns(file, name, cells.storage)
    if pa.types.is_dictionary(kind) and not pa.types.is_nested(kind.value_type):
        return _columns(file, name, _decoded(file, cells))
    if pa.types.is_run_end_encoded(kind):
        with file.unpacking():  # `pc.run_end_decode` takes no lists in older versions of pyarrow.
            rows = np.arange(len(cells)) + cells.offset
            cells = cells.values.take(np.searchsorted(cells.run_ends.to_numpy(), rows, "right"))
        file.spend("unpacked_bytes", cells.get_total_buffer_size())
        return _columns(file, name, cells)
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = dict(zip((field.name for field in kind), cells.flatten(), strict=True))
        if set(fields) == _SPARK_VECTOR:
            return _spark_vectors(file, name, fields)
        file.spend("cells", len(cells) * len(fields))
        return flatten_fields(name, [c for field in fields.items() for c in _columns(file, *field)])
    if pa.types.is_map(kind):
        file.check("cells", len(cells.values))
        return columns_of(file, name, [dict(pairs or ()) for pairs in cells.to_pylist()])
    if not pa.types.is_nested(kind):
        return [Column(file.name, name, _plain_cells(cells))]
    if not _is_number(getattr(kind, "value_type", kind)):
        file.report.note(f"Column {name!r} holds neither numbers nor names, so it was left out.")
        return []
    widths = _lengths(cells)
    file.check("cells", int(widths.sum()))
    values = _numbers(cells.flatten())
    matrix = _matrix(file, name, widths, np.float32 if values.dtype == np.float32 else np.float64)
    matrix[widths > 0] = values.reshape(-1, matrix.shape[1])
    return [file.column(name, matrix)]


def _plain_cells(cells: Any) -> Any:
    """Numbers as they are, and anything else as text. A whole decimal may be a long id."""
    kind = cells.type
    is_whole_decimal = pa.types.is_decimal(kind) and kind.scale <= 0
    if (_is_number(kind) and not is_whole_decimal) or (kind == pa.bool_() and not cells.null_count):
        return _numbers(cells)
    try:
        text = cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Such as a UUID's bytes.
        values = cells.to_pylist()
        text = text_cells([value.hex() if isinstance(value, bytes) else "" for value in values])
    return pc.utf8_trim_whitespace(text.fill_null(""))


def _decoded(file: InputFile, cells: Any) -> Any:
    """A dictionary array's values, counted before they are repeated."""
    values = cells.dictionary
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.string())
    if values.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        size = pc.sum(pc.binary_length(values).take(cells.indices)).as_py() or 0
    else:
        size = len(cells) * values.type.bit_width // 8
    file.spend("unpacked_bytes", size)
    return values.take(cells.indices)


def _spark_vectors(file: InputFile, name: str, fields: dict[str, Any]) -> list[Column]:
    """Type 1 is dense, and type 0 has its values at `indices`."""
    sparse, counts = fields["type"].fill_null(1).to_numpy() == 0, _lengths(fields["values"])
    widths = np.where(sparse, fields["size"].fill_null(-1).to_numpy(), counts)
    most = min(file.caps.classes, USUAL_MOST_CLASSES) if sparse.any() else file.caps.classes
    if (widths > most).any():
        file.report.note(f"Column {name!r} is too wide to hold classes, so it was left out.")
        return []
    matrix, dense = _matrix(file, name, widths, np.float64), ~sparse & (counts > 0)
    matrix[dense] = _numbers(fields["values"].filter(dense).flatten()).reshape(-1, matrix.shape[1])
    rows = np.repeat(np.flatnonzero(sparse), counts[sparse].clip(0))
    at = _numbers(fields["indices"].cast(pa.list_(pa.int64())).filter(sparse).flatten())
    if len(at) != len(rows) or (at < 0).any():
        raise ValueError("a sparse vector's indices do not match its values")
    matrix[rows, at] = _numbers(fields["values"].filter(sparse).flatten())
    return [file.column(name, matrix)]


def _matrix(file: InputFile, name: str, widths: Ints, dtype: type) -> Any:
    """Room for rows of equal width. A missing row has the width -1, and is all NaN."""
    check_widths(Column(file.name, name, ()).place(), widths)
    width = int(widths.max(initial=1))
    file.spend("cells", len(widths) * (width - 1))
    matrix: Any = np.zeros((len(widths), width), dtype)
    matrix[widths <= 0] = np.nan
    return matrix


def _lengths(lists: Any) -> Any:
    return pc.list_value_length(lists).fill_null(-1).to_numpy()


def _is_number(kind: Any) -> Any:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _numbers(cells: Any) -> Any:
    if pa.types.is_decimal(cells.type):
        # Through text, as the direct cast is not always the nearest float.
        cells = cells.cast(pa.string()).cast(pa.float64())
    return cells.to_numpy(zero_copy_only=False)
