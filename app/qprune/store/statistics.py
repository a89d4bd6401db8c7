"""The service's figures, for all tenants together. No query here reads an ended job's row."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import inf

import sqlalchemy as sa

from qprune.resources import BatchRecord
from qprune.store.db.database import Database, Transaction
from qprune.store.tables import UNFINISHED, jobs, projects, totals, track_records

DURATION_BOUNDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 14400, inf)
RECOVERED = "recovered"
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
    paused: int
    """Jobs that have started, and wait for their next slice or for a new worker."""
    running: int
    projects: int
    projects_held: int
    oldest_queued_seconds: float
    recoveries: int
    ended: Counter[tuple[str, int]]
    """By status, and by the index of the first of `DURATION_BOUNDS` that the job kept to."""
    ended_seconds: dict[str, float]
    latest_batches: list[BatchRecord]
    """Each project's latest entry in its track record that a worker has looked at."""


def count_event(tx: Transaction, event: str, seconds: float = 0) -> None:
    """Add to the totals a job that was `RECOVERED`, or that ended in this status after so long."""
    # A total is the sum of its rows. A writer that finds them all locked adds one, so it never
    # waits for a frozen worker, and there are no more rows than there were writers at once.
    kind = {"event": event, "bucket": bisect_left(DURATION_BOUNDS, seconds)}
    if row := tx.first(
        sa.select(totals).filter_by(**kind).limit(1).with_for_update(skip_locked=True)
    ):
        tx.update(totals, totals.c.id == row.id, jobs=row.jobs + 1, seconds=row.seconds + seconds)
    else:
        tx.insert(totals, **kind, jobs=1, seconds=seconds)


def read_statistics(db: Database) -> Statistics:
    """The figures at one moment."""
    count, queued = sa.func.count, jobs.c.status == "queued"
    of_jobs = sa.select(
        sa.func.min(jobs.c.created_at).filter(queued),
        count().filter(queued),
        count().filter(~queued, jobs.c.worker.is_(None)),
        count(jobs.c.worker),
    )
    ended: Counter[tuple[str, int]] = Counter()
    seconds: dict[str, float] = defaultdict(float)
    with db.read() as tx:
        oldest, new, paused, running = tx.first(of_jobs.where(UNFINISHED))
        named, held = tx.first(sa.select(count(), count(projects.c.held_job_id)))
        age = max(0.0, (tx.time() - oldest).total_seconds()) if oldest else 0.0
        for row in tx.execute(sa.select(totals)):
            ended[row.event, row.bucket] += row.jobs
            seconds[row.event] += row.seconds
        latest = list(map(BatchRecord.model_validate, tx.scalars(_LATEST_BATCHES)))
    recoveries, _ = ended.pop((RECOVERED, 0), 0), seconds.pop(RECOVERED, 0)
    return Statistics(new, paused, running, named, held, age, recoveries, ended, seconds, latest)
