"""A tenant's quota of stored bytes.

The use is summed from the chunks each time, so no counter can drift. Both databases know a
chunk's length without reading it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from qprune.store.db.database import Database
from qprune.store.errors import StorageQuotaError
from qprune.store.tables import checkpoint_chunks, dataset_blobs, dataset_chunks, datasets, jobs

_LOCKS = int.from_bytes(b"size")


@contextmanager
def within_quota(
    db: Database, connection: sa.Connection, tenant: str, adding: int
) -> Iterator[None]:
    """Let the block store `adding` bytes in the caller's transaction, if the tenant has room."""
    _check(db, connection, tenant, adding, written=0)
    yield
    # On SQLite writers take turns. Here they write side by side, and take turns only from this
    # lock to their commit, so that each counts those before it.
    if db.is_postgres and db.max_stored_bytes is not None and adding:
        turn = sa.func.pg_advisory_xact_lock(_LOCKS, sa.func.hashtext(tenant))
        connection.execute(sa.select(turn))
        _check(db, connection, tenant, adding, written=adding)


def check_quota(db: Database, connection: sa.Connection, tenant: str) -> None:
    """Refuse a tenant whose jobs' checkpoints have taken it past its quota."""
    _check(db, connection, tenant, 0, written=0)


def checkpoint_bytes(connection: sa.Connection, job_id: str) -> int:
    """The size of a job's checkpoint."""
    query = _size(checkpoint_chunks).where(checkpoint_chunks.c.owner_id == job_id)
    return connection.execute(query).scalar_one()


def _check(db: Database, connection: sa.Connection, tenant: str, adding: int, written: int) -> None:
    if (limit := db.max_stored_bytes) is None:
        return
    blob_ids = sa.select(dataset_blobs.c.blob_id).join(datasets).where(datasets.c.tenant == tenant)
    of_datasets = _size(dataset_chunks).where(dataset_chunks.c.owner_id.in_(blob_ids))
    of_jobs = _size(checkpoint_chunks).join(jobs).where(jobs.c.tenant == tenant)
    total = sa.select(of_datasets.scalar_subquery() + of_jobs.scalar_subquery())
    used = connection.execute(total).scalar_one() - written
    if used + adding <= limit:
        return
    more = f", and this request would add {adding:,}" if adding else ""
    fix = (
        "Send fewer rows or models"
        if adding > limit
        else f"Delete datasets or jobs to free {used + adding - limit:,} bytes"
    )
    raise StorageQuotaError(
        f"Your datasets and your jobs' checkpoints take {used:,} bytes{more}. This server allows "
        f"each tenant {limit:,}. {fix}, or raise QPRUNE_MAX_STORED_BYTES."
    )


def _size(chunks: sa.Table) -> sa.Select[int]:
    total = sa.func.sum(sa.func.length(chunks.c.data, type_=sa.BigInteger))
    return sa.select(sa.func.coalesce(total, 0)).select_from(chunks)
