"""The threads in the API's process for lost jobs and rings, callbacks and disk space."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.recovery import reconcile
from qprune.store.retention import remove_old
from qprune_worker.periodic import Periodic, run_logging_errors
from qprune_worker.sender import CallbackSender

_RETENTION_SECONDS = 60


class Reconciler:
    """While its `with` block lasts, calls `ring_for` with the number of waiting jobs, if any."""

    def __init__(self, db: Database, settings: Settings, ring_for: Callable[[int], None]) -> None:
        self._db, self._settings, self._ring_for = db, settings, ring_for
        self._stack = ExitStack()
        self._stopping = threading.Event()

    def __enter__(self) -> None:
        seconds = self._settings.reconcile_seconds
        self._stack.enter_context(Periodic("reconciler", seconds, self._reconcile))
        self._stack.enter_context(CallbackSender(self._db, self._settings))
        self._stack.enter_context(Periodic("disk space", seconds, self._db.tidy))
        if days := self._settings.retention_days:
            # On a thread of its own, so that a long deletion delays no recovery.
            retention = Periodic("retention", _RETENTION_SECONDS, lambda: self._remove_old(days))
            self._stack.enter_context(retention)

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._stack.close()

    def recover_from(self, dead_worker: str) -> None:
        """Take a job back without waiting for its lease to end. Never raises."""
        run_logging_errors("reconciler", lambda: self._reconcile(dead_worker))

    def _reconcile(self, dead_worker: str | None = None) -> None:
        if waiting := reconcile(self._db, self._settings.max_crashes, dead_worker):
            self._ring_for(waiting)

    def _remove_old(self, days: float) -> None:
        # The pause lets other writers in, as SQLite keeps no queue of them.
        while remove_old(self._db, days) and not self._stopping.wait(0.1):
            pass
