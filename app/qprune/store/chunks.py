"""Large values as rows of 4 MiB, so that no statement holds a whole matrix."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import sqlalchemy as sa

from qprune.errors import InputError
from qprune.store.db.database import Transaction
from qprune.store.tables import checkpoint_chunks

CHUNK_BYTES = 4 * 2**20
"""Part of the stored format: an offset in a blob is found by it."""
CHECKPOINT_BYTES = sa.select(
    sa.func.coalesce(sa.func.sum(sa.func.length(checkpoint_chunks.c.data)), 0)
)
"""Both databases know a chunk's length without reading it."""


def write_chunks(
    tx: Transaction, table: sa.Table, owner_id: str, parts: Iterable[bytes | memoryview]
) -> None:
    """Store the parts as one run of bytes."""
    for position, data in enumerate(_rechunk(parts)):
        tx.execute(sa.insert(table), {"owner_id": owner_id, "position": position, "data": data})


def read_range(tx: Transaction, table: sa.Table, owner_id: str, offset: int, size: int) -> bytes:
    """Some of the stored bytes."""
    end, parts = offset + size, []
    for position in range(offset // CHUNK_BYTES, (end - 1) // CHUNK_BYTES + 1):
        first = position * CHUNK_BYTES
        start, stop = max(0, offset - first), min(CHUNK_BYTES, end - first)
        if tx.db.is_postgres:
            sa.event.listen(tx, "before_cursor_execute", _ask_for_binary, once=True)
        place = {"owner": owner_id, "chunk": position, "start": start + 1, "size": stop - start}
        parts.append(tx.scalar(_part_of_chunk(table), place) or b"")
    if len(data := b"".join(parts)) != size:
        raise InputError("The database has lost some of the dataset's bytes. Upload it again.")
    return data


def checkpoint_bytes(tx: Transaction, job_id: str) -> int:
    return int(tx.first(CHECKPOINT_BYTES.where(checkpoint_chunks.c.owner_id == job_id))[0])


def read_checkpoint(tx: Transaction, job_id: str) -> bytes:
    return read_range(tx, checkpoint_chunks, job_id, 0, checkpoint_bytes(tx, job_id))


@cache  # Building it costs more than running it.
def _part_of_chunk(table: sa.Table) -> sa.Select[bytes]:
    start, size = (sa.bindparam(name, type_=sa.Integer) for name in ("start", "size"))
    part = sa.select(sa.func.substr(table.c.data, start, size, type_=sa.LargeBinary))
    return part.where(
        table.c.owner_id == sa.bindparam("owner"), table.c.position == sa.bindparam("chunk")
    )


def _ask_for_binary(_: sa.Connection, cursor: Any, *__: object) -> None:
    """Otherwise Postgres spells each byte as two hexadecimal digits."""
    cursor.format = type(cursor.format).BINARY


def _rechunk(parts: Iterable[bytes | memoryview]) -> Iterator[bytearray]:
    chunk = bytearray()
    for part in parts:
        rest = memoryview(part)
        while rest:
            room = CHUNK_BYTES - len(chunk)
            chunk += rest[:room]
            rest = rest[room:]
            if len(chunk) == CHUNK_BYTES:
                yield chunk
                chunk = bytearray()
    if chunk:
        yield chunk
