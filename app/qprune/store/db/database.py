"""Transactions that behave alike on SQLite and Postgres."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from qprune.settings import Settings
from qprune.store.db.faults import explain
from qprune.store.db.listener import CHANNEL, Listener
from qprune.store.db.sqlite import sqlite_engine, sqlite_file, use_write_ahead_log
from qprune.store.db.sqlite_space import SqliteSpace
from qprune.store.errors import ReadOnlyError, UnavailableError
from qprune.store.tables import UtcTime

_MIGRATION_LOCK = int.from_bytes(b"qprune")


class Database:
    """One process's pool of connections. It connects on first use, and threads may share it."""

    def __init__(self, settings: Settings) -> None:
        url = settings.effective_database_url
        self.is_postgres = not url.startswith("sqlite")
        self.max_stored_bytes = settings.max_stored_bytes
        self._space: SqliteSpace | None = None
        if self.is_postgres:
            from qprune.store.db.postgres import postgres_engine

            self.engine = postgres_engine(url)
        else:
            self.engine = sqlite_engine(sa.make_url(url))
            self._space = SqliteSpace(sqlite_file(self.engine.url))
        self._watchers: list[Callable[[str], None]] = []

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction whose queries all see the same moment."""
        with self._connect() as connection:
            if self.is_postgres:
                connection.execution_options(isolation_level="REPEATABLE READ")
            else:
                connection.exec_driver_sql("BEGIN")
            yield connection
            # A rollback would make psycopg forget its prepared statements.
            connection.commit()

    @contextmanager
    def read_once(self) -> Iterator[sa.Connection]:
        """For a single statement, which needs no transaction and so saves two round trips."""
        with self._connect() as connection:
            if self.is_postgres:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that commits unless its block raises."""
        changed: list[str] = []
        with self._connect() as connection:
            connection.info["changed"] = changed
            if self._space is None:
                yield connection
            else:
                # A reader that turns into a writer fails at once instead of waiting its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                with self._space.keeping_reserve(connection):
                    yield connection
            connection.commit()
        # Once for each job, as Postgres delivers them.
        for job_id in dict.fromkeys(changed):
            for watcher in tuple(self._watchers):
                watcher(job_id)

    @contextmanager
    def deleting(self) -> Iterator[sa.Connection]:
        """A `write` after which SQLite gives the freed space back. Postgres keeps it for reuse."""
        with self.write() as connection:
            yield connection
        if self._space is not None:
            self._space.shrink()

    def tidy(self) -> None:
        """Give back what space a large deletion, an upload or a failed write left SQLite with."""
        if self._space is not None:
            self._space.tidy()

    def now(self, plus_seconds: float = 0) -> sa.ColumnElement[datetime]:
        """The time by the database's clock, so that the machines' clocks need not agree."""
        offset = timedelta(seconds=plus_seconds)
        if self.is_postgres:
            return sa.func.clock_timestamp(type_=sa.DateTime(timezone=True)) + offset
        return sa.literal(datetime.now(UTC) + offset, UtcTime)

    def announce(self, connection: sa.Connection, job_id: str) -> None:
        """Tell the watchers that a job changed, if and when this `write` commits."""
        if self.is_postgres:
            connection.execute(sa.select(sa.func.pg_notify(CHANNEL, job_id)))
        else:
            connection.info["changed"].append(job_id)

    @contextmanager
    def watch(self, on_change: Callable[[str], None]) -> Iterator[None]:
        """Hear announcements: every process's on Postgres, only this object's on SQLite."""
        if self.is_postgres:
            with Listener(self.engine, on_change):
                yield
            return
        self._watchers.append(on_change)
        try:
            yield
        finally:
            self._watchers.remove(on_change)

    def ping(self) -> None:
        """Raise `UnavailableError` unless the database answers."""
        with self.read() as connection:
            connection.execute(sa.select(1))

    def migrate(self) -> None:
        """Bring the tables up to date. Processes that start together take turns."""
        from qprune.store.db.schema import upgrade

        with self._connect() as connection:
            if self.is_postgres:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            else:
                use_write_ahead_log(connection)
                # SQLite alters a table by dropping it, which would cascade. The connection
                # leaves the pool so that nothing else runs without foreign keys.
                connection.detach()
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            upgrade(connection)
            connection.commit()
        if self._space is not None:
            self._space.prepare()

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.TimeoutError as error:
            raise UnavailableError("The database is busy. Try again shortly.") from error
        except sa.exc.DBAPIError as error:
            if (explained := explain(error)) is None:
                raise
            if isinstance(explained, ReadOnlyError):
                # Fresh connections may reach the new primary after a failover.
                self.engine.dispose()
            raise explained from error
