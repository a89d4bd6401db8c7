"""A tenant's quota of stored bytes.

What is stored is measured once, in a row of `sizes` that is deleted with it. Checkpoints keep
changing, so their chunks are summed: both databases know a chunk's length without reading it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from qprune.store.db.database import Database
from qprune.store.errors import StorageQuotaError
from qprune.store.tables import checkpoint_chunks, jobs, results, sizes, snapshots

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
    """Refuse a tenant whose jobs have taken it past its quota."""
    _check(db, connection, tenant, 0, written=0)


def json_bytes(*values: object) -> int:
    """What these take in JSON columns."""
    return sum(len(json.dumps(value)) for value in values)


def count(connection: sa.Connection, tenant: str, size: int, **owner: object) -> None:
    """Count bytes against a tenant, until their owner is deleted."""
    connection.execute(sa.insert(sizes), {"tenant": tenant, "bytes": size, **owner})


def count_job(connection: sa.Connection, job_id: str) -> None:
    """Measure a job with its snapshots and its result, when it is submitted and when it ends."""
    size: sa.ColumnElement[int] = sa.literal(0)
    for key in (jobs.c.id, snapshots.c.job_id, results.c.job_id):
        for column in (c for c in key.table.c if isinstance(c.type, sa.JSON)):
            length = sa.func.coalesce(sa.func.sum(sa.func.length(sa.cast(column, sa.Text))), 0)
            size += sa.select(length).where(key == job_id).correlate(None).scalar_subquery()
    measured = sa.select(jobs.c.tenant, jobs.c.id, size).where(jobs.c.id == job_id)
    connection.execute(sa.delete(sizes).where(sizes.c.job_id == job_id))
    connection.execute(sa.insert(sizes).from_select(["tenant", "job_id", "bytes"], measured))


def checkpoint_bytes(connection: sa.Connection, job_id: str) -> int:
    """The size of a job's checkpoint."""
    query = _size(checkpoint_chunks).where(checkpoint_chunks.c.owner_id == job_id)
    return connection.execute(query).scalar_one()


def _check(db: Database, connection: sa.Connection, tenant: str, adding: int, written: int) -> None:
    if (limit := db.max_stored_bytes) is None:
        return
    counted = sa.select(sa.func.coalesce(sa.func.sum(sizes.c.bytes), 0)).where(
        sizes.c.tenant == tenant
    )
    of_jobs = _size(checkpoint_chunks).join(jobs).where(jobs.c.tenant == tenant)
    total = sa.select(counted.scalar_subquery() + of_jobs.scalar_subquery())
    used = int(connection.execute(total).scalar_one()) - written
    if used + adding <= limit:
        return
    more = f", and this request would add {adding:,}" if adding else ""
    fix = (
        "Send fewer rows or models"
        if adding > limit
        else f"Delete datasets or jobs to free {used + adding - limit:,} bytes"
    )
    raise StorageQuotaError(
        f"Your datasets, jobs and projects take {used:,} bytes{more}. This server allows "
        f"each tenant {limit:,}. {fix}, or raise QPRUNE_MAX_STORED_BYTES."
    )


def _size(chunks: sa.Table) -> sa.Select[int]:
    total = sa.func.sum(sa.func.length(chunks.c.data, type_=sa.BigInteger))
    return sa.select(sa.func.coalesce(total, 0)).select_from(chunks)
