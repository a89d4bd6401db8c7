"""Takes jobs back from workers that are gone."""

import logging

import sqlalchemy as sa

from qprune.engine.cancelled import result_without_worker
from qprune.engine.results import Baselines
from qprune.engine.summary import Summary
from qprune.store.db.database import Database
from qprune.store.endings import end_job
from qprune.store.jobs import read_job, read_snapshot
from qprune.store.leases import HAS_BASELINES, WAITING
from qprune.store.statistics import count_recovery
from qprune.store.tables import datasets, jobs, results, snapshots

_CANCEL_GRACE_SECONDS = 2
_FRONT_SNAPSHOTS = 50

log = logging.getLogger(__name__)


def reconcile(db: Database, max_crashes: int, dead_worker: str | None = None) -> int:
    """Expire leases, end the jobs that cannot go on, and count those that wait for a worker.

    The lease of a `dead_worker` expires at once. Any number of processes may call this.
    """
    events: list[tuple[str, str, str]] = []
    with db.write() as connection:
        lost = jobs.c.lease_until < db.now()
        if dead_worker is not None:
            lost |= jobs.c.worker == dead_worker
        for job_id, crashes in _lock(connection, lost):
            count = f"lost its worker ({crashes + 1} of {max_crashes} in a row)"
            events.append((job_id, "lease_expired", count))
            values = {"worker": None, "lease_until": None, "crashes": crashes + 1}
            connection.execute(sa.update(jobs).where(jobs.c.id == job_id).values(values))
            count_recovery(connection)
            if crashes + 1 >= max_crashes:
                error = (
                    f"The job was interrupted {crashes + 1} times in a row, the last time because "
                    "its worker died or hung, most likely for lack of memory. "
                    "Use fewer candidates, or give the workers more memory."
                )
                end_job(db, connection, job_id, error=error)
                events.append((job_id, "ended", "ended: failed"))
            else:
                db.announce(connection, job_id)
                events.append((job_id, "recovered", "is recovered and waits for a worker"))

        # No worker came to end this job. Its best and its baselines make a result without one.
        overdue = WAITING & (jobs.c.cancel_requested_at < db.now(-_CANCEL_GRACE_SECONDS))
        for job_id, _ in _lock(connection, overdue & HAS_BASELINES):
            try:
                _complete_result(connection, job_id)
            except sa.exc.DBAPIError:
                raise
            except Exception:
                # One job must not hold up the recovery of all the others.
                log.exception("Cannot complete the result of job %s, which has none.", job_id)
                connection.execute(sa.delete(results).where(results.c.job_id == job_id))
            end_job(db, connection, job_id, stop_reason="cancelled")
            events.append((job_id, "ended", "ended: cancelled"))

        waiting = connection.execute(sa.select(sa.func.count()).where(WAITING)).scalar_one()
    # Only now are they facts.
    for job_id, event, what in events:
        level = logging.WARNING if event == "lease_expired" else logging.INFO
        log.log(level, "Job %s %s.", job_id, what, extra={"job_id": job_id, "event": event})
    return waiting


def _complete_result(connection: sa.Connection, job_id: str) -> None:
    own = sa.select(jobs.c.tenant, datasets.c.summary, results.c.result).where(jobs.c.id == job_id)
    row = connection.execute(own.join_from(jobs, datasets).join(results)).one()
    latest = sa.select(snapshots).where(snapshots.c.job_id == job_id)
    latest = latest.order_by(snapshots.c.seq.desc()).limit(_FRONT_SNAPSHOTS)
    job = read_job(connection, row.tenant, job_id)
    result = result_without_worker(
        job.spec.for_engine,
        Summary.model_validate(row.summary),
        [read_snapshot(snapshot) for snapshot in reversed(connection.execute(latest).all())],
        Baselines.model_validate(row.result["baselines"]),
        job.findings,
    )
    stored = result.model_dump(mode="json")
    connection.execute(sa.update(results).where(results.c.job_id == job_id).values(result=stored))
    own_row = sa.update(jobs).where(jobs.c.id == job_id)
    connection.execute(own_row.values(findings=stored["findings"]))


def _lock(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[tuple[str, int]]:
    query = sa.select(jobs.c.id, jobs.c.crashes).where(jobs.c.status == "running", which)
    rows = connection.execute(query.with_for_update(skip_locked=True))
    return [(row.id, row.crashes) for row in rows]
