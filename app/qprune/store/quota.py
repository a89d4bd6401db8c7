"""A tenant's quota of stored bytes.

What is stored is measured once, in a row of `sizes` that is deleted with it. Checkpoints keep
changing, so their chunks are summed each time.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from qprune.store.chunks import CHECKPOINT_BYTES
from qprune.store.db.database import Transaction
from qprune.store.errors import StorageQuotaError
from qprune.store.tables import checkpoint_chunks, jobs, results, sizes, snapshots


@contextmanager
def within_quota(tx: Transaction, tenant: str, adding: int) -> Iterator[None]:
    """Let the block store `adding` bytes, if the tenant has room."""
    check_quota(tx, tenant, adding)
    yield
    # Writers work side by side until here, and then each counts those before it.
    if tx.db.is_postgres and tx.db.max_stored_bytes is not None:
        tx.take_turns(b"size", tenant)
        check_quota(tx, tenant, adding, written=adding)


def check_quota(tx: Transaction, tenant: str, adding: int = 0, written: int = 0) -> None:
    """Refuse a tenant that has no room for `adding` bytes, of which `written` count already."""
    if (limit := tx.db.max_stored_bytes) is None:
        return
    counted = sa.select(sa.func.coalesce(sa.func.sum(sizes.c.bytes), 0))
    of_jobs = CHECKPOINT_BYTES.join_from(checkpoint_chunks, jobs).where(jobs.c.tenant == tenant)
    counted = counted.where(sizes.c.tenant == tenant)
    total = sa.select(counted.scalar_subquery() + of_jobs.scalar_subquery())
    used = int(tx.execute(total).scalar_one()) - written
    if (excess := used + adding - limit) > 0:
        more = f", and this request would add {adding:,}" if adding else ""
        delete = f"Delete datasets or jobs to free {excess:,} bytes"
        fix = "Send fewer rows or models" if adding > limit else delete
        raise StorageQuotaError(
            f"Your datasets, jobs and projects take {used:,} bytes{more}. This server allows "
            f"each tenant {limit:,}. {fix}, or raise QPRUNE_MAX_STORED_BYTES."
        )


def json_bytes(*values: object) -> int:
    """What these take in JSON columns."""
    return sum(len(json.dumps(value)) for value in values)


def count_job(tx: Transaction, job_id: str) -> None:
    """Measure a job with its snapshots and its result, when it is submitted and when it ends."""
    size: sa.ColumnElement[int] = sa.literal(0)
    for key in (jobs.c.id, snapshots.c.job_id, results.c.job_id):
        for column in (c for c in key.table.c if isinstance(c.type, sa.JSON)):
            length = sa.func.coalesce(sa.func.sum(sa.func.length(sa.cast(column, sa.Text))), 0)
            size += sa.select(length).where(key == job_id).correlate(None).scalar_subquery()
    measured = sa.select(jobs.c.tenant, jobs.c.id, size).where(jobs.c.id == job_id)
    tx.delete(sizes, sizes.c.job_id == job_id)
    tx.execute(sa.insert(sizes).from_select(["tenant", "job_id", "bytes"], measured))
