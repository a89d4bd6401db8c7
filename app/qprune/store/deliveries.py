"""The callbacks that are still to be delivered. A job's `delivery` shows how its own stands."""

import random
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from qprune.resources import Delivery
from qprune.store.db.database import Database
from qprune.store.tables import UtcTime, jobs, metadata

MAX_ATTEMPTS = 36
"""With waits that double from a second to an hour, these span about a day."""
_LONGEST_WAIT_SECONDS = 3600
_LONGEST_ASKED_WAIT_SECONDS = 24 * 3600
_JITTER = 0.2

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    # A claim moves it past the attempt's deadline, so a killed server's callbacks fall due again.
    sa.Column("due_at", UtcTime, nullable=False),
    sa.Index("ix_deliveries_due", "due_at"),
)


class Callback(NamedTuple):
    """A POST to make, with the number of attempts that have failed."""

    job_id: str
    tenant: str
    url: str
    attempts: int


class Failure(NamedTuple):
    """Why an attempt failed, and what the receiver asked for: a wait, or no more attempts."""

    error: str
    wait_seconds: float = 0
    is_final: bool = False


def queue_callback(db: Database, connection: sa.Connection, job_id: str) -> None:
    """As part of the transaction that ends a job, queue its callback, if it has one."""
    job = connection.execute(sa.select(jobs.c.tenant, jobs.c.spec).where(jobs.c.id == job_id)).one()
    if url := job.spec.get("callback_url"):
        insert = sa.insert(deliveries).values(job_id=job_id, tenant=job.tenant, url=url)
        connection.execute(insert.values(attempts=0, due_at=db.now()))
        _show(connection, job_id, Delivery(status="pending", attempts=0, error=None))


def due_callbacks(db: Database, per_url: int) -> list[Callback]:
    """The first few that are due at each of a tenant's URLs, oldest first."""
    row = deliveries.c
    place = sa.func.row_number().over(partition_by=(row.tenant, row.url), order_by=row.due_at)
    due = sa.select(deliveries, place.label("place")).where(row.due_at <= db.now()).subquery()
    query = sa.select(*(due.c[name] for name in Callback._fields)).where(due.c.place <= per_url)
    with db.read_once() as connection:
        return [Callback(*found) for found in connection.execute(query.order_by(due.c.due_at))]


def claim_callback(db: Database, callback: Callback, seconds: float) -> bool:
    """Keep other servers from sending it for so long. False means that one was quicker."""
    update = sa.update(deliveries).where(_unchanged(callback), deliveries.c.due_at <= db.now())
    with db.write() as connection:
        return bool(connection.execute(update.values(due_at=db.now(seconds))).rowcount)


def release_callbacks(db: Database, callbacks: Iterable[Callback]) -> None:
    """Give up claims, without that counting as an attempt."""
    for callback in callbacks:
        update = sa.update(deliveries).where(_unchanged(callback))
        with db.write() as connection:
            connection.execute(update.values(due_at=db.now()))


def record_attempt(db: Database, callback: Callback, failure: Failure | None) -> Delivery:
    """Count an attempt, and schedule the next if this one failed and was not the last."""
    error = failure.error if failure else None
    state = Delivery(
        status="failed" if failure else "delivered", attempts=callback.attempts + 1, error=error
    )
    change: sa.Update | sa.Delete = sa.delete(deliveries)
    if failure and not failure.is_final and state.attempts < MAX_ATTEMPTS:
        state.status = "pending"
        wait = max(
            min(2**callback.attempts, _LONGEST_WAIT_SECONDS),
            min(failure.wait_seconds, _LONGEST_ASKED_WAIT_SECONDS),
        )
        # Callbacks that failed together must not all come back together.
        due_at = db.now(wait * random.uniform(1, 1 + _JITTER))
        change = sa.update(deliveries).values(attempts=state.attempts, due_at=due_at)
    with db.write() as connection:
        # The job first, as its deletion locks them, so that the two cannot deadlock.
        connection.execute(
            sa.select(jobs.c.id).where(jobs.c.id == callback.job_id).with_for_update()
        )
        if connection.execute(change.where(_unchanged(callback))).rowcount:
            _show(connection, callback.job_id, state)
    return state


def _unchanged(callback: Callback) -> sa.ColumnElement[bool]:
    return (deliveries.c.job_id == callback.job_id) & (deliveries.c.attempts == callback.attempts)


def _show(connection: sa.Connection, job_id: str, state: Delivery) -> None:
    update = sa.update(jobs).where(jobs.c.id == job_id)
    connection.execute(update.values(delivery=state.model_dump()))
