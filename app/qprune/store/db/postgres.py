"""Connections to Postgres, pooled or listening, which notice a server that is gone or frozen."""

import logging
import re
import select
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ConnectionTimeout

from qprune.store.db.periodic import Periodic
from qprune.store.errors import UnusableDatabaseError

T = TypeVar("T")

_TIMEOUTS = {
    "connect_timeout": "5",
    # Otherwise a server that the network has cut off would hold a request for 15 minutes.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_SILENT_SECONDS = 3
"""A statement may take any time, but after so long the server must show that it lives."""
_BACKOFF_SECONDS = 1
"""After a timeout, connections fail at once, so that waiting requests do not each sit one out."""
_RETRY_SECONDS = 0.5
_STOP_SECONDS = 0.2
_RENEW_SECONDS = 5

log = logging.getLogger(__name__)


def _parameters(url: str) -> dict[str, str]:
    """The error repeats no part of the URL: in a malformed one, any part may be the password."""
    with suppress(psycopg.ProgrammingError, UnicodeError):
        given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        if "@" not in given.get("host", "") and re.fullmatch("[0-9,]*", given.get("port", "")):
            return given
    raise UnusableDatabaseError(
        "QPRUNE_DATABASE_URL must have the form postgresql://user:password@host:port/database. "
        "In the password, write @ as %40, / as %2F and % as %25."
    )


def postgres_engine(url: str) -> sa.Engine:
    """An engine that connects on first use."""
    parameters = _TIMEOUTS | _parameters(url) | {"client_encoding": "UTF8"}
    if "," in parameters.get("host", ""):
        # Otherwise the first that answers would do, though it be a standby.
        parameters.setdefault("target_session_attrs", "read-write")
    engine = sa.create_engine(
        sa.URL.create("postgresql+psycopg", database=parameters.get("dbname")),
        connect_args=parameters,
        # Overflow connections would be opened and closed just when Postgres is busiest.
        pool_size=20,
        max_overflow=0,
        hide_parameters=True,
    )
    backoff_until = 0.0

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, args: Any, keywords: Any) -> "_Connection":
        nonlocal backoff_until
        if time.monotonic() < backoff_until:
            raise ConnectionTimeout("the server did not answer a moment ago")
        try:
            connection = _Connection.connect(*args, **keywords)
        except ConnectionTimeout:
            backoff_until = time.monotonic() + _BACKOFF_SECONDS
            raise
        # The URL may name several servers, and another's answer says nothing of this one.
        info = connection.info
        same = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
        same |= {"target_session_attrs": "any"}
        connection.reconnect = lambda: connect(None, None, args, keywords | same)
        return connection

    sa.event.listen(engine, "first_connect", _refuse_a_transaction_pooler)

    # Inserted first, because SQLAlchemy resets connections to the isolation level that it finds.
    @sa.event.listens_for(engine, "connect", insert=True)
    def configure(connection: _Connection, _: object) -> None:
        # A write that has waited for a lock must see what the lock's holder committed.
        connection.execute("SET default_transaction_isolation = 'read committed'")
        # Otherwise a frozen worker would keep its job's row locked for ever.
        connection.execute("SET idle_in_transaction_session_timeout = '30s'")
        connection.commit()

    @sa.event.listens_for(engine, "checkout")
    def replace_if_closed(connection: _Connection, *_: object) -> None:
        # An idle session is sent nothing but its end, so this spares a poll the round trip that
        # `pool_pre_ping` would cost.
        socket = select.poll()
        socket.register(connection.fileno(), select.POLLIN)
        if socket.poll(0):
            raise sa.exc.DisconnectionError

    return engine


@contextmanager
def listening(engine: sa.Engine, channel: str, on_change: Callable[[str], None]) -> Iterator[None]:
    """While the block lasts, a thread passes on a channel's notifications."""
    tried = threading.Event()

    def listen() -> None:
        try:
            pooled = engine.raw_connection()
            connection: Any = pooled.driver_connection
            pooled.detach()
            with closing(connection):
                connection.autocommit, renew_at = True, 0.0
                while not listener.stopping.is_set():
                    if time.monotonic() > renew_at:  # Only a statement shows a frozen server.
                        connection.execute(f"LISTEN {channel}")
                        renew_at = time.monotonic() + _RENEW_SECONDS
                        tried.set()
                    # A notification arrives at once; the timeout is for noticing the stop.
                    for notification in connection.notifies(timeout=_STOP_SECONDS):
                        on_change(notification.payload)
        except Exception as error:
            log.warning("Cannot listen for changes to jobs. Reconnecting: %s", error)
            tried.set()

    listener = Periodic("listener", _RETRY_SECONDS, listen)
    with listener:
        tried.wait()
        yield


def _refuse_a_transaction_pooler(connection: "_Connection", _: object) -> None:
    """Notifications, settings and prepared statements all need a session that lasts."""
    # A pooler makes up the process id that it gives its clients.
    process = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.commit()
    if process == (connection.info.backend_pid,):
        return
    channel = f"qprune_{uuid.uuid4().hex}"
    with closing(connection.reconnect()) as listener:
        listener.autocommit = True
        listener.execute(f"LISTEN {channel}")
        connection.execute(f"NOTIFY {channel}")
        connection.commit()
        is_heard = list(listener.notifies(timeout=_SILENT_SECONDS, stop_after=1))
        listener.execute(f"UNLISTEN {channel}")
    if not is_heard:
        connection.close()
        raise UnusableDatabaseError(
            "QPRUNE_DATABASE_URL leads to a pooler in transaction mode, which loses the "
            "notifications, settings and prepared statements that qprune needs. Connect to "
            "Postgres directly, or give this database pool_mode=session in PgBouncer."
        )


class _Connection(psycopg.Connection[Any]):
    """Gives up on a frozen server, whose kernel would answer keepalives for ever."""

    reconnect: Callable[[], "_Connection"]

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **keywords: Any) -> T:
        return super().wait(self._watched(gen), *args, **keywords)

    def _watched(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                # The driver also resumes this, with nothing ready, ten times a second.
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > _SILENT_SECONDS:
                    self._check_alive()
                    heard = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            outcome: T = end.value
            return outcome

    def _check_alive(self) -> None:
        # A refusal, such as "too many clients", is a sign of life too.
        with suppress(psycopg.OperationalError):
            try:
                self.reconnect().close()
            except ConnectionTimeout:
                self.pgconn.finish()
        if self.closed:
            raise psycopg.OperationalError("the server has stopped answering")
