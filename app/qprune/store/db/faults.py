"""Which of the drivers' errors are outages, and what a caller is told of each."""

import sqlite3

import sqlalchemy as sa

from qprune.errors import InputError
from qprune.store.errors import DiskFullError, ReadOnlyError, RefusedError, UnavailableError

# A quota or a limit on file size shows as a failed write, not as a full disk.
_SQLITE_DISK = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_SQLITE_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_SQLITE_DOWN = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)

# Postgres's codes, or the two characters that begin a class of them.
_POSTGRES_DISK = ("53100", "58030")  # disk_full, io_error
_POSTGRES_READ_ONLY = "25006"
_POSTGRES_UNTRANSLATABLE = "22P05"
_POSTGRES_REFUSALS = ("54", "57014")  # Any program limit, and `statement_timeout`.
_POSTGRES_BUSY = ("40", "53", "55006", "55P03")  # Deadlocks, a lack of resources, and locks.
_POSTGRES_DOWN = ("08", "57", "58")  # The connection, a shutdown, and the operating system.


def explain(error: sa.exc.DBAPIError) -> Exception | None:
    """The store's error for a driver's. None for a bug or damage, which no retry would mend."""
    extended_code = getattr(error.orig, "sqlite_errorcode", 0)
    code = extended_code & 0xFF
    state = getattr(error.orig, "sqlstate", None) or ""
    if extended_code in _SQLITE_DISK or state in _POSTGRES_DISK:
        return DiskFullError()
    if code == sqlite3.SQLITE_READONLY or state == _POSTGRES_READ_ONLY:
        return ReadOnlyError("The database is read-only. Try again shortly.")
    if state == _POSTGRES_UNTRANSLATABLE:
        return InputError(
            "A name has a character that this server's database cannot hold. Use another name, "
            "or ask the operator to move the database to the encoding UTF8."
        )
    if state.startswith(_POSTGRES_REFUSALS):
        return RefusedError(
            "The database refused a statement that exceeded its `statement_timeout` or another of "
            "its limits. Nothing was changed. The log has the database's reason."
        )
    if code in _SQLITE_BUSY or state.startswith(_POSTGRES_BUSY):
        return UnavailableError("The database is busy. Try again shortly.")
    # A failure to connect has no code.
    is_unreachable = isinstance(error, sa.exc.OperationalError) and not code and not state
    is_down = code in _SQLITE_DOWN or state.startswith(_POSTGRES_DOWN)
    if is_unreachable or is_down or error.connection_invalidated:
        return UnavailableError("The database is unavailable. Try again shortly.")
    return None
