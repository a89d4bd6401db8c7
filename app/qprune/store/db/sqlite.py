"""The pool of connections to a SQLite file that several processes share."""

import sqlite3
import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa

from qprune.store.errors import UnusableDatabaseError

_BUSY_SECONDS = 30
_OLDEST_VERSION = (3, 30)
"""The first with NULLS LAST, and with FILTER on an aggregate."""


def sqlite_file(url: sa.URL) -> Path:
    """The database's file, which `?uri=true` lets the URL name as `file:PATH`."""
    name = str(url.database)
    is_uri = "uri" in url.query and name.startswith("file:")
    return Path(unquote(urlsplit(name).path) if is_uri else name).resolve()


def sqlite_engine(url: str, file: Path) -> sa.Engine:
    """An engine that connects on first use."""
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        raise UnusableDatabaseError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and qprune needs "
            f"{'.'.join(map(str, _OLDEST_VERSION))} or later. Use a Python with a newer SQLite, or "
            "set QPRUNE_DATABASE_URL to a Postgres database."
        )
    file.parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(
        url,
        # With no isolation level the driver leaves BEGIN to `read` and `write`.
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
        # Writers that wait for their turn must not use up the readers' connections.
        max_overflow=-1,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        # Some builds zero each freed page, so that deleting a gigabyte would first write one.
        connection.execute("PRAGMA secure_delete = FAST")
        # Otherwise the log would stay as large as the largest upload.
        connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")

    return engine


def begin_migration(connection: sa.Connection) -> None:
    """Turn on the write-ahead log, so that readers and a writer work at once, and lock the file."""
    # This pragma does not wait for the busy timeout when another process is setting it too.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            break
        except sa.exc.OperationalError as error:
            if "locked" not in str(error.orig) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    # SQLite alters a table by dropping it, which would cascade. The connection leaves the pool so
    # that nothing else runs without foreign keys.
    connection.detach()
    connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
    connection.exec_driver_sql("BEGIN IMMEDIATE")
