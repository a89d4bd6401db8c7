"""The service's figures, for all tenants together. No query here reads an ended job's row."""

from collections import Counter
from dataclasses import dataclass
from math import inf

import sqlalchemy as sa

from qprune.resources import BatchRecord
from qprune.store.db.database import Database
from qprune.store.records import UNFINISHED
from qprune.store.tables import UtcTime, jobs, projects, totals, track_records

DURATION_BOUNDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 14400, inf)
_RECOVERED = "recovered"
_PLACE = (track_records.c.tenant, track_records.c.project)
_LATEST_BATCHES = sa.select(track_records.c.entry).where(
    sa.tuple_(*_PLACE, track_records.c.position).in_(
        sa.select(*_PLACE, sa.func.max(track_records.c.position))
        .where(track_records.c.scored_corrections.is_not(None))
        .group_by(*_PLACE)
    )
)


@dataclass(frozen=True)
class Statistics:
    """The jobs now, and totals that no delete lowers."""

    queued: int
    """Jobs that no worker has started."""
    oldest_queued_seconds: float
    paused: int
    """Jobs that have started, and wait for their next slice or for a new worker."""
    running: int
    recoveries: int
    ended: Counter[tuple[str, int]]
    """By status, and by the index of the first of `DURATION_BOUNDS` that the job kept to."""
    ended_seconds: dict[str, float]
    projects: int
    projects_held: int
    latest_batches: list[BatchRecord]
    """Each project's latest entry in its track record that a worker has looked at."""


def count_ending(connection: sa.Connection, job_id: str) -> None:
    """Add a job to the totals, in the transaction that has just ended it."""
    query = sa.select(jobs.c.status, jobs.c.created_at, jobs.c.finished_at)
    job = connection.execute(query.where(jobs.c.id == job_id)).one()
    seconds = max(0.0, (job.finished_at - job.created_at).total_seconds())
    bucket = next(index for index, bound in enumerate(DURATION_BOUNDS) if seconds <= bound)
    _add(connection, job.status, bucket, seconds)


def count_recovery(connection: sa.Connection) -> None:
    """Add a job that was taken back from a lost worker, in the transaction that takes it."""
    _add(connection, _RECOVERED, 0, 0.0)


def read_statistics(db: Database) -> Statistics:
    """The figures at one moment."""
    queued = jobs.c.status == "queued"
    unfinished = sa.select(
        sa.func.count().label("all"),
        sa.func.count().filter(queued).label("queued"),
        sa.func.count(jobs.c.worker).label("running"),
        sa.func.min(jobs.c.created_at).filter(queued).label("oldest"),
        sa.type_coerce(db.now(), UtcTime).label("now"),
    ).where(jobs.c.status.in_(UNFINISHED))
    with db.read() as connection:
        now = connection.execute(unfinished).one()
        rows = connection.execute(sa.select(totals)).all()
        named = connection.execute(
            sa.select(sa.func.count(), sa.func.count(projects.c.held_job_id))
        )
        (count, held), entries = named.one(), connection.scalars(_LATEST_BATCHES).all()
    counts: Counter[tuple[str, int]] = Counter()
    seconds: dict[str, float] = {}
    for row in rows:
        counts[row.event, row.bucket] += row.jobs
        seconds[row.event] = seconds.get(row.event, 0.0) + row.seconds
    seconds.pop(_RECOVERED, None)
    return Statistics(
        queued=now.queued,
        oldest_queued_seconds=max(0.0, (now.now - (now.oldest or now.now)).total_seconds()),
        paused=now.all - now.queued - now.running,
        running=now.running,
        recoveries=counts.pop((_RECOVERED, 0), 0),
        ended=counts,
        ended_seconds=seconds,
        projects=count,
        projects_held=held,
        latest_batches=list(map(BatchRecord.model_validate, entries)),
    )


def _add(connection: sa.Connection, event: str, bucket: int, seconds: float) -> None:
    # A total is the sum of its rows. A writer that finds them all locked adds one, so it never
    # waits for a frozen worker, and there are no more rows than there were writers at once.
    free = (
        sa.select(totals.c.id)
        .where(totals.c.event == event, totals.c.bucket == bucket)
        .limit(1)
        .with_for_update(skip_locked=True)
    )
    row = connection.scalar(free)
    if row is None:
        new = {"event": event, "bucket": bucket, "jobs": 1, "seconds": seconds}
        connection.execute(sa.insert(totals), new)
    else:
        more = {"jobs": totals.c.jobs + 1, "seconds": totals.c.seconds + seconds}
        connection.execute(sa.update(totals).where(totals.c.id == row).values(more))
