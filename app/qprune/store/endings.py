"""The one way in which a job ends."""

import sqlalchemy as sa

from qprune.engine.results import StopReason
from qprune.store.db.database import Database
from qprune.store.deliveries import queue_callback
from qprune.store.quota import count_job
from qprune.store.statistics import count_ending
from qprune.store.tables import jobs
from qprune.store.takeover import take_over_or_hold


def end_job(
    db: Database,
    connection: sa.Connection,
    job_id: str,
    *conditions: sa.ColumnElement[bool],
    stop_reason: StopReason | None = None,
    error: str | None = None,
) -> bool:
    """End a job with a `stop_reason` or an `error`, as part of the caller's transaction.

    False means that its row did not meet the `conditions`, and that nothing was written.
    """
    if error is not None:
        status = "failed"
    else:
        status = "cancelled" if stop_reason == "cancelled" else "succeeded"
    update = sa.update(jobs).where(jobs.c.id == job_id, *conditions)
    update = update.values(status=status, stop_reason=stop_reason, error=error)
    update = update.values(finished_at=db.now(), worker=None, lease_until=None)
    if not connection.execute(update).rowcount:
        return False
    count_ending(connection, job_id)
    take_over_or_hold(db, connection, job_id)
    queue_callback(db, connection, job_id)
    count_job(connection, job_id)
    db.announce(connection, job_id)
    return True
