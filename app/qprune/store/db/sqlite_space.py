"""Gives a SQLite file's free pages back to the disk, and keeps the room that deleting needs."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from qprune.store.errors import DiskFullError

RESERVE_BYTES = 8 * 2**20
"""Growth leaves this much of the disk, because a deletion is written to the log first."""
_SLACK_BYTES = 8 * 2**20
"""Twice the usual size of the log. Routine work would soon take this much again."""
_WORK_SECONDS = 1
_WAIT_SECONDS = 0.25
"""Other writers wait while a checkpoint waits for readers, and a backup may read for minutes."""
_MOST_PAGES_A_STEP = 1024
_REWRITE_WHILE_SERVING_BYTES = 128 * 2**20
_INCREMENTAL = 2

log = logging.getLogger(__name__)


@contextmanager
def keeping_reserve(file: Path, connection: Any) -> Iterator[None]:
    """Refuse a transaction that fits only in the log, which could then never be emptied."""
    before = _pragma(connection, "page_count")
    yield
    if (pages := _pragma(connection, "page_count")) > before:
        growth = pages * _pragma(connection, "page_size") - file.stat().st_size
        if shutil.disk_usage(file.parent).free < growth + RESERVE_BYTES:
            raise DiskFullError from OSError(f"too little room in {file.parent}")


def shrink(file: Path, *, is_serving: bool = True) -> None:
    """Give back what a moment's work can, after rewriting a file that cannot shrink yet."""
    # A busy or full database only puts this off: the caller's own work has been committed.
    with suppress(sqlite3.OperationalError), closing(_connect(file)) as connection:
        if _pragma(connection, "auto_vacuum") != _INCREMENTAL:
            used = _used_bytes(connection)
            may_rewrite = not is_serving or used <= _REWRITE_WHILE_SERVING_BYTES
            if not (may_rewrite and _rewrite(file, connection)):
                log.warning(
                    f"{file} cannot shrink until it has been rewritten, which takes up to "
                    f"{2 * used + RESERVE_BYTES:,} free bytes. Make room, and restart."
                )
        _release_pages(connection)


def tidy(file: Path) -> None:
    """Give space back for a moment, if there is enough of it to be worth the writes."""
    with suppress(sqlite3.OperationalError), closing(_connect(file)) as connection:
        used, size = _used_bytes(connection), file.stat().st_size
        if size + Path(f"{file}-wal").stat().st_size > used + _SLACK_BYTES:
            _release_pages(connection)
        elif size < used:
            # Take the room for what the log holds now, before something else fills the disk.
            _pragma(connection, "wal_checkpoint(PASSIVE)")


def _connect(file: Path) -> sqlite3.Connection:
    uri = f"{file.as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, _WAIT_SECONDS, isolation_level=None, uri=True)
    connection.execute("PRAGMA secure_delete = FAST")
    return connection


def _rewrite(file: Path, connection: sqlite3.Connection) -> bool:
    # VACUUM writes one copy among the temporary files and one in the log, or changes nothing.
    _empty_log(connection)
    if shutil.disk_usage(file.parent).free >= _used_bytes(connection) * 1.01:
        with suppress(sqlite3.OperationalError):
            connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            return True
    return False


def _release_pages(connection: sqlite3.Connection) -> None:
    # Pages move through the log. Each step frees the room for the next, so a full disk suffices.
    deadline, pages = time.monotonic() + _WORK_SECONDS, 1
    can_shrink = _pragma(connection, "auto_vacuum") == _INCREMENTAL
    while _empty_log(connection) and can_shrink and _pragma(connection, "freelist_count"):
        if time.monotonic() > deadline:
            return
        # `execute` would stop after the first page.
        connection.executescript(f"PRAGMA incremental_vacuum({pages})")
        pages = min(2 * pages, _MOST_PAGES_A_STEP)


def _empty_log(connection: sqlite3.Connection) -> bool:
    """This also cuts the file to its new size. False means that a reader is in the way."""
    return not _pragma(connection, "wal_checkpoint(TRUNCATE)")


def _used_bytes(connection: sqlite3.Connection) -> int:
    pages = _pragma(connection, "page_count") - _pragma(connection, "freelist_count")
    return pages * _pragma(connection, "page_size")


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])
