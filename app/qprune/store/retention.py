"""Removes what is past its age, and tells the caches which datasets are gone."""

import logging
from collections.abc import Collection

import sqlalchemy as sa

from qprune.store.blobs import remove_datasets
from qprune.store.db.database import Database
from qprune.store.tables import datasets, jobs, projects

_JOBS_AT_ONCE = 100
_DATASETS_AT_ONCE = 10
_IDS_AT_ONCE = 10_000
_LONGEST_DAYS = 36_500
"""Nothing is older, and a far longer time would reach back past the first date there is."""

log = logging.getLogger(__name__)


def remove_old(db: Database, days: float) -> int:
    """Remove a batch of jobs that ended `days` ago, and of datasets that old with no job left.

    A project's current job, held job and latest dataset stay. Returns how many went. Any number of
    processes may call this.
    """
    cutoff = db.now(-min(days, _LONGEST_DAYS) * 86_400)
    unused = ~sa.exists().where(jobs.c.dataset_id == datasets.c.id)
    unused &= ~sa.exists().where(projects.c.dataset_id == datasets.c.id)
    unneeded = ~sa.exists().where(projects.c.job_id == jobs.c.id)
    unneeded &= ~sa.exists().where(projects.c.held_job_id == jobs.c.id)
    with db.deleting() as connection:
        expired = (jobs.c.finished_at < cutoff) & unneeded
        job_ids = _lock(connection, jobs, expired, _JOBS_AT_ONCE)
        connection.execute(sa.delete(jobs).where(jobs.c.id.in_(job_ids), unneeded))
        old = (datasets.c.created_at < cutoff) & unused
        dataset_ids = _lock(connection, datasets, old, _DATASETS_AT_ONCE)
        # Asked again under the lock: a job may have been committed while the first query ran.
        still_unused = sa.select(datasets.c.id).where(datasets.c.id.in_(dataset_ids), unused)
        dataset_ids = list(connection.scalars(still_unused))
        remove_datasets(connection, dataset_ids)
        removed = len(dataset_ids)
    if job_ids or removed:
        log.info("Retention removed %d jobs and %d datasets.", len(job_ids), removed)
    return len(job_ids) + removed


def deleted_datasets(db: Database, ids: Collection[str]) -> set[str]:
    """Those of the ids that no dataset has."""
    asked, gone = list(ids), set(ids)
    for start in range(0, len(asked), _IDS_AT_ONCE):
        among = datasets.c.id.in_(asked[start : start + _IDS_AT_ONCE])
        with db.read() as connection:
            gone.difference_update(connection.scalars(sa.select(datasets.c.id).where(among)))
    return gone


def _lock(
    connection: sa.Connection, table: sa.Table, which: sa.ColumnElement[bool], limit: int
) -> list[str]:
    query = sa.select(table.c.id).where(which).limit(limit)
    return list(connection.scalars(query.with_for_update(skip_locked=True, of=table)))
