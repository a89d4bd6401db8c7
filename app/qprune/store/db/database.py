"""Transactions that behave alike on SQLite and Postgres."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

import sqlalchemy as sa

from qprune.settings import Settings
from qprune.store.db import sqlite, sqlite_space
from qprune.store.db.driver_errors import explain
from qprune.store.errors import ReadOnlyError
from qprune.store.tables import UtcTime

Condition: TypeAlias = sa.ColumnElement[bool]

_CHANNEL = "qprune_jobs"
_MIGRATION_LOCK = int.from_bytes(b"qprune")


class Transaction(sa.Connection):
    """A connection, with short forms of the store's usual statements."""

    def __init__(self, db: "Database") -> None:
        super().__init__(db.engine)
        self.db = db
        self.announced: set[str] = set()

    def first(self, query: sa.Executable) -> Any:
        """The first row, or None."""
        return self.execute(query).first()

    def value(self, column: sa.ColumnElement[Any], key: str | None) -> Any:
        """A column of the row with this primary key, or None."""
        (primary_key,) = column.table.primary_key
        return self.scalar(sa.select(column).where(primary_key == key))

    def insert(self, table: sa.Table, **values: Any) -> None:
        self.execute(sa.insert(table).values(values))

    def update(self, table: sa.Table, *where: Condition, **values: Any) -> bool:
        """Whether any row matched."""
        return bool(self.execute(sa.update(table).where(*where).values(values)).rowcount)

    def delete(self, table: sa.Table, *where: Condition) -> bool:
        return bool(self.execute(sa.delete(table).where(*where)).rowcount)

    def time(self) -> datetime:
        """The value of `Database.now`."""
        return self.execute(sa.select(self.db.now())).scalar_one()

    def announce(self, job_id: str) -> None:
        """Tell the watchers that a job changed, if and when this `write` commits."""
        self.announced.add(job_id)

    def take_turns(self, purpose: bytes, tenant: str) -> None:
        """Keep a tenant's other writers from passing this point until the commit."""
        if self.db.is_postgres:  # On SQLite, all writers take turns.
            lock = sa.func.pg_advisory_xact_lock(int.from_bytes(purpose), sa.func.hashtext(tenant))
            self.execute(sa.select(lock))


class Database:
    """One process's pool of connections. It connects on first use, and threads may share it."""

    def __init__(self, settings: Settings) -> None:
        url = settings.effective_database_url
        self.is_postgres = not url.startswith("sqlite")
        self.max_stored_bytes = settings.max_stored_bytes
        self._watchers: list[Callable[[str], None]] = []
        if self.is_postgres:
            from qprune.store.db.postgres import postgres_engine

            self.engine = postgres_engine(url)
        else:
            self._file = sqlite.sqlite_file(sa.make_url(url))
            self.engine = sqlite.sqlite_engine(url, self._file)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """A transaction whose queries all see the same moment."""
        with self._connect() as tx:
            if self.is_postgres:
                tx.execution_options(isolation_level="REPEATABLE READ")
            else:
                tx.exec_driver_sql("BEGIN")
            yield tx

    @contextmanager
    def read_once(self) -> Iterator[Transaction]:
        """For a single statement, which needs no transaction and so saves two round trips."""
        with self._connect() as tx:
            if self.is_postgres:
                tx.execution_options(isolation_level="AUTOCOMMIT")
            yield tx

    @contextmanager
    def write(self, *, deletes: bool = False) -> Iterator[Transaction]:
        """A transaction that commits unless its block raises.

        If it `deletes`, SQLite then gives the freed space back. Postgres keeps it for reuse.
        """
        with self._connect() as tx:
            if self.is_postgres:
                yield tx
                for job_id in tx.announced:
                    tx.execute(sa.select(sa.func.pg_notify(_CHANNEL, job_id)))
                return
            # A reader that turns into a writer fails at once instead of waiting its turn.
            tx.exec_driver_sql("BEGIN IMMEDIATE")
            with sqlite_space.keeping_reserve(self._file, tx.connection.driver_connection):
                yield tx
        for watcher in tuple(self._watchers):
            for job_id in tx.announced:
                watcher(job_id)
        if deletes:
            sqlite_space.shrink(self._file)

    def tidy(self) -> None:
        """Give back what space a large deletion, an upload or a failed write left SQLite with."""
        if not self.is_postgres:
            sqlite_space.tidy(self._file)

    def now(self, plus_seconds: float = 0) -> sa.ColumnElement[datetime]:
        """The time by the database's clock, so that the machines' clocks need not agree."""
        offset = timedelta(seconds=plus_seconds)
        if self.is_postgres:
            return sa.func.clock_timestamp(type_=sa.DateTime(timezone=True)) + offset
        return sa.literal(datetime.now(UTC) + offset, UtcTime)

    @contextmanager
    def watch(self, on_change: Callable[[str], None]) -> Iterator[None]:
        """Hear announcements: every process's on Postgres, only this object's on SQLite."""
        if self.is_postgres:
            from qprune.store.db.postgres import listening

            with listening(self.engine, _CHANNEL, on_change):
                yield
            return
        self._watchers.append(on_change)
        try:
            yield
        finally:
            self._watchers.remove(on_change)

    def ping(self) -> None:
        """Raise `UnavailableError` unless the database answers."""
        with self.read() as tx:
            tx.execute(sa.select(1))

    def migrate(self) -> None:
        """Bring the tables up to date. Processes that start together take turns."""
        from qprune.store.db.schema import upgrade

        with self._connect() as tx:
            if self.is_postgres:
                tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            else:
                sqlite.begin_migration(tx)
            upgrade(tx)
        if not self.is_postgres:
            sqlite_space.shrink(self._file, is_serving=False)

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[Transaction]:
        try:
            with closing(Transaction(self)) as tx:
                yield tx
                # Also after reading: a rollback would make psycopg forget its prepared statements.
                tx.commit()
        except (sa.exc.TimeoutError, sa.exc.DBAPIError) as error:
            if (explained := explain(error)) is None:
                raise
            if isinstance(explained, ReadOnlyError):
                self.engine.dispose()  # After a failover, fresh connections reach the new primary.
            raise explained from error
