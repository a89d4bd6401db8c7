"""Parquet and Arrow (Feather) files as tables, unpacked within the caps."""

import json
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
        is_file = raw.startswith(b"ARROW1")
        if not raw.endswith(b"ARROW1" if is_file else b"\xff\xff\xff\xff\0\0\0\0"):
            raise EOFError("its end is missing")
        with usage.unpacking():
            table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(raw).read_all()
        usage.spend("unpacked_bytes", table.get_total_buffer_size(), file.name)
        usage.caps.check("rows", table.num_rows, file.name)
        return [_table(file, table, report, usage)]


def _table(file: File, table: Any, report: Report, usage: CapUsage) -> Table:
    table.validate(full=True)
    pandas = json.loads((table.schema.metadata or {}).get(b"pandas", b"{}"))
    return to_table(file, table, dict(pandas), report, usage)
