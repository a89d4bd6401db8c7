"""The threads in the API's process for lost jobs and rings, callbacks and disk space."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.db.periodic import Periodic
from qprune.store.recovery import reconcile
from qprune.store.retention import remove_old
from qprune_worker.sender import sending_callbacks

_RETENTION_SECONDS = 60


@contextmanager
def reconciling(db: Database, settings: Settings, ring: Callable[[int], None]) -> Iterator[None]:
    """While the block lasts, `ring` gets the number of waiting jobs, if there are any."""
    seconds, days = settings.reconcile_seconds, settings.retention_days

    def recover() -> None:
        if waiting := reconcile(db, settings.max_crashes):
            ring(waiting)

    def remove() -> None:
        # The pause lets other writers in, as SQLite keeps no queue of them.
        while days and remove_old(db, days) and not retention.stopping.wait(0.1):
            pass

    # On a thread of its own, so that a long deletion delays no recovery.
    retention = Periodic("retention", _RETENTION_SECONDS, remove)
    recovery, space = Periodic("reconciler", seconds, recover), Periodic("space", seconds, db.tidy)
    with recovery, space, retention, sending_callbacks(db, settings):
        yield
