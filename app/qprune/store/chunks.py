"""Large values as rows of 4 MiB, so that no statement holds a whole matrix."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import sqlalchemy as sa

from qprune.errors import InputError

CHUNK_BYTES = 4 * 2**20
"""Part of the stored format: an offset in a blob is found by it."""


def write_chunks(
    connection: sa.Connection, table: sa.Table, owner_id: str, parts: Iterable[bytes | memoryview]
) -> None:
    """Store the parts as one run of bytes."""
    for position, data in enumerate(_rechunk(parts)):
        connection.execute(
            sa.insert(table), {"owner_id": owner_id, "position": position, "data": data}
        )


def read_chunks(connection: sa.Connection, table: sa.Table, owner_id: str) -> Iterator[bytes]:
    """The stored bytes, a chunk at a time."""
    owned = table.c.owner_id == owner_id
    positions = sa.select(table.c.position).where(owned).order_by(table.c.position)
    for position in connection.scalars(positions).all():
        yield _read(connection, table, owner_id, position, 0, CHUNK_BYTES)


def read_range(
    connection: sa.Connection, table: sa.Table, owner_id: str, offset: int, size: int
) -> bytes:
    """Some of the stored bytes."""
    end, parts = offset + size, []
    for position in range(offset // CHUNK_BYTES, (end - 1) // CHUNK_BYTES + 1):
        first = position * CHUNK_BYTES
        start, stop = max(0, offset - first), min(CHUNK_BYTES, end - first)
        parts.append(_read(connection, table, owner_id, position, start, stop - start))
    if len(data := b"".join(parts)) != size:
        raise InputError("The database has lost some of the dataset's bytes. Upload it again.")
    return data


def _read(
    connection: sa.Connection, table: sa.Table, owner_id: str, position: int, start: int, size: int
) -> bytes:
    if connection.dialect.name == "postgresql":
        sa.event.listen(connection, "before_cursor_execute", _ask_for_binary, once=True)
    place = {"owner": owner_id, "chunk": position, "start": start + 1, "size": size}
    return connection.scalar(_part_of_chunk(table), place) or b""


@cache  # Building it costs more than running it.
def _part_of_chunk(table: sa.Table) -> sa.Select[bytes]:
    start, size = (sa.bindparam(name, type_=sa.Integer) for name in ("start", "size"))
    return sa.select(sa.func.substr(table.c.data, start, size, type_=sa.LargeBinary)).where(
        table.c.owner_id == sa.bindparam("owner"), table.c.position == sa.bindparam("chunk")
    )


def _ask_for_binary(_: sa.Connection, cursor: Any, *__: object) -> None:
    """Otherwise Postgres spells each byte as two hexadecimal digits."""
    cursor.format = type(cursor.format).BINARY


def _rechunk(parts: Iterable[bytes | memoryview]) -> Iterator[bytearray | memoryview]:
    chunk = bytearray()
    for part in parts:
        rest = memoryview(part)
        while rest:
            room = CHUNK_BYTES - len(chunk)
            taken, rest = rest[:room], rest[room:]
            if len(taken) == CHUNK_BYTES:
                yield taken
                continue
            chunk += taken
            if len(chunk) == CHUNK_BYTES:
                yield chunk
                chunk = bytearray()
    if chunk:
        yield chunk
