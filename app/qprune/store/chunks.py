"""Large values as rows of 4 MiB, so that no statement holds a whole matrix."""

from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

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
        yield read_chunk(connection, table, owner_id, position)


def read_chunk(connection: sa.Connection, table: sa.Table, owner_id: str, position: int) -> bytes:
    """One chunk, counting from 0."""
    query = sa.select(table.c.data).where(
        table.c.owner_id == owner_id, table.c.position == position
    )
    if connection.dialect.name == "postgresql":
        sa.event.listen(connection, "before_cursor_execute", _ask_for_binary, once=True)
    data: bytes = connection.execute(query).scalar_one()
    return data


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
