"""Gives a SQLite file's free pages back to the disk, and keeps the room that deleting needs."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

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


class SqliteSpace:
    """The disk space of one database file and its write-ahead log."""

    def __init__(self, file: Path) -> None:
        self._file = file.resolve()
        self._log = self._file.with_name(f"{self._file.name}-wal")

    @contextmanager
    def keeping_reserve(self, connection: sa.Connection) -> Iterator[None]:
        """Refuse a transaction that fits in the log, but not also in the file.

        Once committed, it would fill the disk with a log that can never be emptied.
        """
        driver = connection.connection.driver_connection
        assert driver is not None
        before = _pragma(driver, "page_count")
        yield
        if (pages := _pragma(driver, "page_count")) > before:
            growth = pages * _pragma(driver, "page_size") - self._file.stat().st_size
            if self._free_bytes() < growth + RESERVE_BYTES:
                raise DiskFullError from OSError(f"too little room in {self._file.parent}")

    def prepare(self) -> None:
        """At start, rewrite a file that cannot shrink yet."""
        with _unless_busy_or_full(), self._connect() as connection:
            if _pragma(connection, "auto_vacuum") != _INCREMENTAL and not self._rewrite(connection):
                log.warning(
                    "%s cannot shrink until it has been rewritten, which takes up to %s free "
                    "bytes. Delete datasets or make room, and restart.",
                    self._file,
                    f"{2 * _used_bytes(connection) + RESERVE_BYTES:,}",
                )

    def shrink(self) -> None:
        """After a deletion, give back what a moment's work can. `tidy` does the rest."""
        with _unless_busy_or_full(), self._connect() as connection:
            cannot_shrink = _pragma(connection, "auto_vacuum") != _INCREMENTAL
            if cannot_shrink and _used_bytes(connection) <= _REWRITE_WHILE_SERVING_BYTES:
                self._rewrite(connection)
            _release_pages(connection)

    def tidy(self) -> None:
        """Give space back for a moment, if there is enough of it to be worth the writes."""
        with _unless_busy_or_full(), self._connect() as connection:
            used = _used_bytes(connection)
            if self._file.stat().st_size + self._log.stat().st_size > used + _SLACK_BYTES:
                _release_pages(connection)
            elif self._file.stat().st_size < used:
                # Take the room for what the log holds now, before something else fills the disk.
                _pragma(connection, "wal_checkpoint(PASSIVE)")

    def _rewrite(self, connection: sqlite3.Connection) -> bool:
        # VACUUM writes one copy among the temporary files and one in the log, or changes nothing.
        _empty_log(connection)
        if self._free_bytes() < _used_bytes(connection) * 1.01:
            return False
        try:
            connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        except sqlite3.OperationalError:
            return False
        finally:
            _empty_log(connection)
        return True

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._file.parent).free

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self._file.as_uri()}?mode=rw"
        opened = sqlite3.connect(uri, _WAIT_SECONDS, isolation_level=None, uri=True)
        with closing(opened):
            opened.execute("PRAGMA secure_delete = FAST")
            yield opened


def _unless_busy_or_full() -> suppress:
    """Either only puts this work off: the caller's own has been committed."""
    return suppress(sqlite3.OperationalError)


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
