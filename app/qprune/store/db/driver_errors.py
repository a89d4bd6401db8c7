"""What the errors of SQLite and Postgres mean to a caller."""

import sqlalchemy as sa

from qprune.errors import InputError
from qprune.store.errors import DiskFullError, ReadOnlyError, RefusedError, UnavailableError

# The beginnings of SQLite's names for errors, and of Postgres's codes.
# A quota or a limit on file size shows as a failed write, not as a full disk.
_DISK = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100", "58030")
_READ_ONLY = ("SQLITE_READONLY", "25006")
_UNTRANSLATABLE = "22P05"
_REFUSED = ("54", "57014")  # Any program limit, and `statement_timeout`.
# Deadlocks, a lack of resources, and locks.
_BUSY = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL", "40", "53", "55006", "55P03")
_DOWN = ("SQLITE_IOERR", "SQLITE_CANTOPEN", "08", "57", "58")  # The link, a shutdown, the system.


def explain(error: sa.exc.DBAPIError | sa.exc.TimeoutError) -> Exception | None:
    """The store's error for a driver's. None for a bug or damage, which no retry would mend."""
    cause = getattr(error, "orig", None)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
    if code.startswith(_DISK):
        return DiskFullError()
    if code.startswith(_READ_ONLY):
        return ReadOnlyError("The database is read-only. Try again shortly.")
    if code == _UNTRANSLATABLE:
        return InputError(
            "A name has a character that this server's database cannot hold. Use another name, "
            "or ask the operator to move the database to the encoding UTF8."
        )
    if code.startswith(_REFUSED):
        return RefusedError(
            "The database refused a statement that exceeded its `statement_timeout` or another of "
            "its limits. Nothing was changed. The log has the database's reason."
        )
    if code.startswith(_BUSY) or isinstance(error, sa.exc.TimeoutError):
        return UnavailableError("The database is busy. Try again shortly.")
    is_unreachable = isinstance(error, sa.exc.OperationalError) and not code
    if is_unreachable or code.startswith(_DOWN) or error.connection_invalidated:
        return UnavailableError("The database is unavailable. Try again shortly.")
    return None
