"""The ids, groups and times of a dataset's rows as they were sent, kept so that it can grow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.arrays import Bools, Ints
from qprune.formats.tables.concatenation import concatenate
from qprune.formats.tables.table import Column, Role

Keys: TypeAlias = dict[Role, Column]

PARENT = "the parent dataset"
KEY_ROLES: tuple[Role, ...] = ("id", "group", "time", "target_time", "horizon")


def pack_keys(roles: Mapping[Role, Column]) -> bytes:
    """The key columns as an Arrow stream. Empty if there are none."""
    keys = {role: roles[role] for role in KEY_ROLES if role in roles and roles[role].width == 1}
    if not keys:
        return b""
    arrays = [column.to_arrow() for column in keys.values()]
    schema = pa.schema(
        pa.field(role, array.type, metadata={"name": column.name, "decimal": column.decimal})
        for (role, column), array in zip(keys.items(), arrays, strict=True)
    )
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, schema, options=options) as writer:
        writer.write_table(pa.table(arrays, schema=schema))
    return bytes(sink.getvalue())


def unpack_keys(packed: memoryview, kept: Bools | None = None) -> Keys:
    """The inverse of `pack_keys`, on some of the rows."""
    table, keys = pa.ipc.open_stream(packed).read_all(), {}
    if kept is not None:
        table = table.filter(kept)
    for field in table.schema:
        cells = table[field.name].combine_chunks()
        if pa.types.is_primitive(field.type):
            cells = cells.to_numpy(zero_copy_only=False)
        name, decimal = (field.metadata[key].decode() for key in (b"name", b"decimal"))
        keys[field.name] = Column(PARENT, name, cells, decimal=decimal)
    return keys


def take_keys(keys: Keys, rows: Ints) -> Keys:
    return {role: column.take(rows) for role, column in keys.items()}


def common_keys(batches: Sequence[Keys]) -> Keys:
    """The keys that every batch has, end to end."""
    roles = [role for role in KEY_ROLES if all(role in keys for keys in batches)]
    return {role: append_keys(*(keys[role] for keys in batches)) for role in roles}


def append_keys(*columns: Column) -> Column:
    """The keys end to end."""
    if len(columns) == 1:
        return columns[0]
    # Messages number the new rows as their file does.
    origins = [np.arange(len(c)) if c.origins is None else c.origins for c in columns]
    whole = concatenate(columns, columns[-1].source)
    return replace(whole, name=columns[-1].name, origins=np.concatenate(origins))


def find_keys(known: Column, sent: Column) -> tuple[Ints, Ints]:
    """For each known key its first row in `sent` or -1, and the same for each key of `sent`."""
    sent.distinct  # noqa: B018 (It refuses a key that is missing.)
    both = append_keys(known, sent)
    cells = pc.utf8_trim_whitespace(both.cells) if both.is_text else both.to_arrow()
    rows = pc.index_in(cells, cells[len(known) :]).fill_null(-1).to_numpy()
    return rows[: len(known)], rows[len(known) :]
