"""A thread that hears Postgres's notifications, and reconnects when the server restarts."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

import sqlalchemy as sa

CHANNEL = "qprune_jobs"
_RETRY_SECONDS = 0.5
_STOP_SECONDS = 0.2
_RENEW_SECONDS = 5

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
        while not self._stopping.is_set():
            try:
                self._listen()
            except Exception as error:
                log.warning(
                    "Lost the connection that listens for changes to jobs. Reconnecting: %s", error
                )
                self._tried.set()
                self._stopping.wait(_RETRY_SECONDS)

    def _listen(self) -> None:
        pooled = self._engine.raw_connection()
        connection = pooled.driver_connection
        assert connection is not None
        pooled.detach()
        with closing(connection):
            connection.autocommit = True
            while not self._stopping.is_set():
                # Repeated, because only a statement shows that the server has frozen.
                connection.execute(f"LISTEN {CHANNEL}")
                self._tried.set()
                renew_at = time.monotonic() + _RENEW_SECONDS
                while not self._stopping.is_set() and time.monotonic() < renew_at:
                    # A notification arrives at once; the timeout is for noticing the stop.
                    for notification in connection.notifies(timeout=_STOP_SECONDS):
                        self._on_change(notification.payload)
