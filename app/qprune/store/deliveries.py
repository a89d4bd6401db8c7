"""The callbacks that are still to be delivered. A job's `delivery` shows how its own stands."""

import logging
import random
from typing import NamedTuple

import sqlalchemy as sa

from qprune.resources import Delivery
from qprune.store.db.database import Condition, Database
from qprune.store.tables import deliveries, jobs

MAX_ATTEMPTS = 36
"""With waits that double from a second to an hour, these span about a day."""
_LONGEST_WAIT_SECONDS = 3600
_LONGEST_ASKED_WAIT_SECONDS = 24 * 3600
_JITTER = 0.2

log = logging.getLogger(__name__)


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


def due_callbacks(db: Database, per_url: int) -> list[Callback]:
    """The first few that are due at each of a tenant's URLs, oldest first."""
    row = deliveries.c
    place = sa.func.row_number().over(partition_by=(row.tenant, row.url), order_by=row.due_at)
    due = sa.select(deliveries, place.label("place")).where(row.due_at <= db.now()).subquery()
    query = sa.select(*(due.c[name] for name in Callback._fields)).where(due.c.place <= per_url)
    with db.read_once() as tx:
        return [Callback(*found) for found in tx.execute(query.order_by(due.c.due_at))]


def claim_callback(db: Database, callback: Callback, seconds: float) -> bool:
    """Keep other servers from sending it for so long. False means that one was quicker."""
    with db.write() as tx:
        is_due = deliveries.c.due_at <= db.now()
        return tx.update(deliveries, _unchanged(callback), is_due, due_at=db.now(seconds))


def release_callback(db: Database, callback: Callback) -> None:
    """Give up a claim, without that counting as an attempt."""
    with db.write() as tx:
        tx.update(deliveries, _unchanged(callback), due_at=db.now())


def record_attempt(db: Database, callback: Callback, failure: Failure | None) -> None:
    """Count an attempt, and schedule the next if this one failed and was not the last."""
    attempts, error = callback.attempts + 1, failure.error if failure else None
    state = Delivery(status="failed" if failure else "delivered", attempts=attempts, error=error)
    with db.write() as tx:
        # The job first, as its deletion locks them, so that the two cannot deadlock.
        tx.execute(sa.select(jobs.c.id).filter_by(id=callback.job_id).with_for_update())
        if failure and not failure.is_final and attempts < MAX_ATTEMPTS:
            state.status = "pending"
            backoff = min(2**callback.attempts, _LONGEST_WAIT_SECONDS)
            wait = max(backoff, min(failure.wait_seconds, _LONGEST_ASKED_WAIT_SECONDS))
            # Callbacks that failed together must not all come back together.
            due_at = db.now(wait * random.uniform(1, 1 + _JITTER))
            is_news = tx.update(deliveries, _unchanged(callback), attempts=attempts, due_at=due_at)
        else:
            is_news = tx.delete(deliveries, _unchanged(callback))
        if is_news:
            tx.update(jobs, jobs.c.id == callback.job_id, delivery=state.model_dump())
    fields = {"job_id": callback.job_id, "event": f"callback_{state.status}"}
    level = logging.WARNING if failure else logging.INFO
    log.log(level, "Callback attempt %d: %s", attempts, error or "ok", extra=fields)


def _unchanged(callback: Callback) -> Condition:
    return (deliveries.c.job_id == callback.job_id) & (deliveries.c.attempts == callback.attempts)
