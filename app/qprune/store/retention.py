"""Removes what is past its age, and tells the caches which datasets are gone."""

import logging

import sqlalchemy as sa

from qprune.store.blobs import remove_datasets
from qprune.store.db.database import Condition, Database, Transaction
from qprune.store.ids import among
from qprune.store.tables import datasets, jobs, projects

_AT_ONCE = {jobs: 100, datasets: 10}
_LONGEST_DAYS = 36_500
"""Nothing is older, and a far longer time would reach back past the first date there is."""

log = logging.getLogger(__name__)


def remove_old(db: Database, days: float) -> int:
    """Remove some jobs that ended `days` ago, and datasets that old with no job left.

    A project's current job, held job and latest dataset stay. Returns how many went. Any number of
    processes may call this.
    """
    cutoff = db.now(-min(days, _LONGEST_DAYS) * 86_400)
    unused = ~sa.exists().where(jobs.c.dataset_id == datasets.c.id)
    unused &= ~sa.exists().where(projects.c.dataset_id == datasets.c.id)
    unneeded = ~sa.exists().where(projects.c.job_id == jobs.c.id)
    unneeded &= ~sa.exists().where(projects.c.held_job_id == jobs.c.id)
    with db.write(deletes=True) as tx:
        job_ids = _lock(tx, jobs, (jobs.c.finished_at < cutoff) & unneeded)
        tx.delete(jobs, jobs.c.id.in_(job_ids))
        dataset_ids = _lock(tx, datasets, (datasets.c.created_at < cutoff) & unused)
        remove_datasets(tx, dataset_ids)
    if job_ids or dataset_ids:
        log.info("Retention removed %d jobs and %d datasets.", len(job_ids), len(dataset_ids))
    return len(job_ids) + len(dataset_ids)


def deleted_datasets(db: Database, ids: set[str]) -> set[str]:
    """Those of the ids that no dataset has."""
    if not ids:  # So an idle worker with an empty cache needs no connection.
        return ids
    with db.read_once() as tx:
        return ids - set(tx.scalars(sa.select(datasets.c.id).where(among(datasets.c.id, ids))))


def _lock(tx: Transaction, table: sa.Table, which: Condition) -> list[str]:
    query = sa.select(table.c.id).where(which).limit(_AT_ONCE[table])
    locked = tx.scalars(query.with_for_update(skip_locked=True, of=table)).all()
    # Asked again under the lock: a use of one may have been committed while the first query ran.
    return list(tx.scalars(query.where(table.c.id.in_(locked))))
