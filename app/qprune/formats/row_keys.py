"""The ids, groups and times of a dataset's rows as they were sent, kept so that it can grow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from qprune.engine.recipe.inputs import parse_decimal
from qprune.formats.tables.table import Column, Role, text_cells

KEY_ROLES: tuple[Role, ...] = ("id", "group", "time", "target_time", "horizon")


def pack_keys(roles: Mapping[Role, Column]) -> bytes:
    """The key columns as an Arrow stream. Empty if there are none."""
    keys = {role: roles[role] for role in KEY_ROLES if role in roles and roles[role].width == 1}
    if not keys:
        return b""
    arrays = [_to_arrow(column) for column in keys.values()]
    schema = pa.schema(
        pa.field(role, array.type, metadata={"name": column.name, "decimal": column.decimal})
        for (role, column), array in zip(keys.items(), arrays, strict=True)
    )
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, schema, options=options) as writer:
        writer.write_table(pa.table(arrays, schema=schema))
    return bytes(sink.getvalue())


def unpack_keys(packed: bytes, source: str) -> dict[Role, Column]:
    """The inverse of `pack_keys`."""
    if not packed:
        return {}
    table, keys = pa.ipc.open_stream(packed).read_all(), {}
    for field in table.schema:
        cells = table[field.name].combine_chunks()
        if pa.types.is_primitive(field.type):
            cells = cells.to_numpy(zero_copy_only=False)
        name, decimal = (field.metadata[key].decode() for key in (b"name", b"decimal"))
        keys[field.name] = Column(source, name, cells, decimal=decimal)
    return keys


def append_keys(old: Column, new: Column) -> Column:
    """The old rows' keys, and then the new rows'. A number is the key that spells it."""
    if not old.is_text and not new.is_text and old.cells.dtype.kind == new.cells.dtype.kind:
        cells = np.concatenate([old.cells.ravel(), new.cells.ravel()])
    elif old.decimal != new.decimal and old.has_fractions and new.has_fractions:
        cells = np.concatenate([old.finite().ravel(), new.finite().ravel()])
    else:
        spelled = {}
        if old.is_text != new.is_text:
            names = (old if old.is_text else new).spellings[0]
            spelled = {value: name for name in names if (value := parse_decimal(name)) is not None}
        texts: list[str] = []
        for column in (old, new):
            names, codes = column.spellings
            if not column.is_text:
                names = [
                    spelled.get(v, n) if (v := parse_decimal(n)) is not None else n for n in names
                ]
            texts += np.array(names, object)[codes.ravel()].tolist()
        cells = text_cells(texts)
    # Messages number the new rows as their file does.
    origins = [np.arange(len(c)) if c.origins is None else c.origins for c in (old, new)]
    return replace(new, cells=cells, origins=np.concatenate(origins))


def _to_arrow(column: Column) -> Any:
    if column.is_text:
        return column.cells
    cells = column.cells.ravel()
    is_rare_float = cells.dtype.kind == "f" and cells.itemsize not in (4, 8)
    return pa.array(cells.astype(float if is_rare_float else cells.dtype.newbyteorder("=")))
