"""Takes jobs back from workers that are gone."""

import logging

import sqlalchemy as sa

from qprune.engine.cancelled import result_without_worker
from qprune.engine.results import Baselines, Result
from qprune.engine.summary import Summary
from qprune.store.db.database import Database, Transaction
from qprune.store.endings import end_job
from qprune.store.jobs import read_job, read_snapshot
from qprune.store.leases import count_crash, end_with_result
from qprune.store.statistics import RECOVERED, count_event
from qprune.store.tables import WAITING, datasets, jobs, results, snapshots

_CANCEL_GRACE_SECONDS = 2
_FRONT_SNAPSHOTS = 50
_LOST_WORKER = (
    "its worker died or hung, most likely for lack of memory. "
    "Use fewer candidates, or give the workers more memory."
)
_RUNNING = sa.select(jobs.c.id).where(jobs.c.status == "running").with_for_update(skip_locked=True)

log = logging.getLogger(__name__)


def reconcile(db: Database, max_crashes: int, dead_worker: str | None = None) -> int:
    """Expire leases, end the jobs that cannot go on, and count those that wait for a worker.

    The lease of a `dead_worker` expires at once. Any number of processes may call this.
    """
    events: list[tuple[str, str, str]] = []
    with db.write() as tx:
        lost = (jobs.c.lease_until < db.now()) | (jobs.c.worker == (dead_worker or ""))
        for job_id in tx.scalars(_RUNNING.where(lost)).all():
            count_event(tx, RECOVERED)
            crashes = count_crash(tx, job_id, max_crashes, _LOST_WORKER)
            count = f"lost its worker ({crashes} of {max_crashes} in a row)"
            events.append((job_id, "lease_expired", count))
            if crashes >= max_crashes:
                events.append((job_id, "ended", "ended: failed"))
            else:
                events.append((job_id, "recovered", "is recovered and waits for a worker"))

        # No worker came to end these. A job's best and its baselines make a result without one.
        overdue = jobs.c.cancel_requested_at < db.now(-_CANCEL_GRACE_SECONDS)
        has_baselines = sa.exists().where(results.c.job_id == jobs.c.id)
        for job_id in tx.scalars(_RUNNING.where(WAITING, overdue, has_baselines)).all():
            try:
                result = _result_so_far(tx, job_id)
            except sa.exc.DBAPIError:
                raise
            except Exception:  # One job must not hold up the recovery of all the others.
                log.exception("Cannot complete the result of job %s, which has none.", job_id)
                tx.delete(results, results.c.job_id == job_id)
                end_job(tx, job_id, "cancelled")
            else:
                end_with_result(tx, job_id, "cancelled", result)
            events.append((job_id, "ended", "ended: cancelled"))

        waiting = tx.execute(sa.select(sa.func.count()).where(WAITING)).scalar_one()
    for job_id, event, what in events:  # Only now are they facts.
        level = logging.WARNING if event == "lease_expired" else logging.INFO
        log.log(level, "Job %s %s.", job_id, what, extra={"job_id": job_id, "event": event})
    return waiting


def _result_so_far(tx: Transaction, job_id: str) -> Result:
    job = read_job(tx, tx.value(jobs.c.tenant, job_id), job_id)
    summary = Summary.model_validate(tx.value(datasets.c.summary, job.dataset_id))
    query = sa.select(snapshots).filter_by(job_id=job_id).order_by(snapshots.c.seq.desc())
    latest = [read_snapshot(row) for row in tx.execute(query.limit(_FRONT_SNAPSHOTS)).all()][::-1]
    baselines = Baselines.model_validate(tx.value(results.c.result, job_id)["baselines"])
    return result_without_worker(job.spec.for_engine, summary, latest, baselines, job.findings)
