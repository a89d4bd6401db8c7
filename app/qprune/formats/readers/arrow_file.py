"""Parquet and Arrow (Feather) files as tables, their sizes checked before they are unpacked."""

import json
import struct
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from qprune.formats.readers.arrow_columns import to_table
from qprune.formats.report import Report
from qprune.formats.tables.caps import USUAL_MOST_CLASSES, CapUsage
from qprune.formats.tables.errors import reporting_damage
from qprune.formats.tables.table import File, Table

_BATCH_CELLS = 2**23


def read_parquet(file: File, report: Report, usage: CapUsage) -> list[Table]:
    """The one table in a Parquet file."""
    with reporting_damage(file.name):
        data = pa.py_buffer(file.stream.read())
        footer = pq.read_metadata(pa.BufferReader(data))
        groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
        usage.caps.check("rows", footer.num_rows, file.name)
        usage.check("cells", footer.num_rows * footer.num_columns, file.name)
        usage.check("unpacked_bytes", sum(group.total_byte_size for group in groups), file.name)
        leaves = [footer.schema.column(i) for i in range(footer.num_columns)]
        parquet = pq.ParquetFile(
            pa.BufferReader(data),
            metadata=footer,
            # One long string may stand on every row, so strings stay coded until counted.
            read_dictionary=[leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"],
            page_checksum_verification=True,
        )
        # The footer may lie, so the batches are counted too.
        width = USUAL_MOST_CLASSES if any(leaf.max_repetition_level for leaf in leaves) else 1
        batches, rows = [], 0
        for group in range(len(groups)):
            size = max(256, _BATCH_CELLS // max(1, len(leaves) * width))
            for batch in parquet.iter_batches(size, row_groups=[group]):
                usage.spend("unpacked_bytes", batch.get_total_buffer_size(), file.name)
                usage.caps.check("rows", rows := rows + batch.num_rows, file.name)
                batches.append(batch)
        if rows != footer.num_rows:
            raise ValueError(f"it holds {rows:,} of its {footer.num_rows:,} rows")
        return [_table(file, pa.Table.from_batches(batches, parquet.schema_arrow), report, usage)]


def read_arrow(file: File, report: Report, usage: CapUsage) -> list[Table]:
    """The one table in an Arrow file or stream."""
    with reporting_damage(file.name):
        raw = file.stream.read()
        data = pa.py_buffer(raw)
        is_file = raw.startswith(b"ARROW1")
        if not raw.endswith(b"ARROW1" if is_file else b"\xff\xff\xff\xff\0\0\0\0"):
            raise EOFError("its end is missing")
        for message in _file_messages(raw) if is_file else pa.ipc.MessageReader.open_stream(data):
            usage.spend("unpacked_bytes", _unpacked_size(message), file.name)
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data).read_all()
        usage.caps.check("rows", table.num_rows, file.name)
        return [_table(file, table, report, usage)]


def _table(file: File, table: Any, report: Report, usage: CapUsage) -> Table:
    table.validate(full=True)
    pandas = json.loads((table.schema.metadata or {}).get(b"pandas", b"{}"))
    return to_table(file, table, dict(pandas), report, usage)


# pyarrow unpacks a batch without telling its size first. The size is in the batch's header, a
# flatbuffer whose fields are numbered as in Arrow's File.fbs and Message.fbs.


def _file_messages(raw: bytes) -> Iterator[Any]:
    footer = raw[-10 - struct.unpack("<i", raw[-10:-6])[0] : -10]
    for blocks in (2, 3):
        for offset, _, _ in _structs(footer, _field(footer, _follow(footer, 0), blocks), "<qqq"):
            yield pa.ipc.read_message(pa.py_buffer(raw).slice(offset))


def _unpacked_size(message: Any) -> int:
    if message.type not in ("record batch", "dictionary"):
        return 0
    header = message.metadata.to_pybytes()
    batch = _field(header, _follow(header, 0), 2)
    if message.type == "dictionary":
        batch = _field(header, batch, 1)
    buffers = list(_structs(header, _field(header, batch, 2), "<qq"))
    if not _field(header, batch, 3):
        return sum(max(0, size) for _, size in buffers)
    body = message.body
    return sum(max(size, *struct.unpack_from("<q", body, at)) for at, size in buffers if size > 0)


def _follow(data: bytes, at: int) -> int:
    return at + int(struct.unpack_from("<I", data, at)[0])


def _field(data: bytes, table: int, number: int) -> int:
    """Where the table or vector in a field is; 0 if the field is absent."""
    slots = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, slots)[0]:
        return 0
    offset = struct.unpack_from("<H", data, slots + 4 + 2 * number)[0]
    return _follow(data, table + offset) if offset else 0


def _structs(data: bytes, vector: int, layout: str) -> Iterator[tuple[int, ...]]:
    count = struct.unpack_from("<I", data, vector)[0] if vector else 0
    return struct.iter_unpack(layout, data[vector + 4 :][: count * struct.calcsize(layout)])
