"""A thread that hears Postgres's notifications, and reconnects when the server restarts."""

import logging
import threading
from collections.abc import Callable

import sqlalchemy as sa

CHANNEL = "qprune_jobs"
_RETRY_SECONDS = 0.5
_STOP_SECONDS = 0.2

log = logging.getLogger(__name__)


class Listener:
    """Calls `on_change` with each announced job id while its `with` block lasts."""

    def __init__(self, engine: sa.Engine, on_change: Callable[[str], None]) -> None:
        self._engine, self._on_change = engine, on_change
        self._tried, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="listener", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()
        self._tried.wait()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        import psycopg

        _, arguments = self._engine.dialect.create_connect_args(self._engine.url)
        while not self._stopping.is_set():
            try:
                with psycopg.connect(**arguments, autocommit=True) as connection:
                    connection.execute(f"LISTEN {CHANNEL}")
                    self._tried.set()
                    while not self._stopping.is_set():
                        # A notification arrives at once; the timeout is for noticing the stop.
                        for notification in connection.notifies(timeout=_STOP_SECONDS):
                            self._on_change(notification.payload)
            except Exception as error:
                log.warning("Not hearing of changes to jobs; reconnecting: %s", error)
                self._tried.set()
                self._stopping.wait(_RETRY_SECONDS)
