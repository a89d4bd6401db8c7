"""The workers' side of a job: claim it, then write under a fencing token."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from qprune.engine.results import Baselines, Progress, Result, Snapshot, StopReason
from qprune.store.chunks import read_chunks, write_chunks
from qprune.store.db.database import Database
from qprune.store.endings import end_job
from qprune.store.errors import LeaseLostError
from qprune.store.jobs import read_job
from qprune.store.records import UNFINISHED, StoredJob
from qprune.store.tables import checkpoint_chunks, jobs, results, snapshots
from qprune.store.turns import JOBS_WITH_LOAD, Turn

WAITING = jobs.c.status.in_(UNFINISHED) & jobs.c.worker.is_(None)
HAS_BASELINES = sa.exists().where(results.c.job_id == jobs.c.id)
# Built once: building these costs more than running them.
_OTHERS = (
    sa.select(
        sa.func.count(jobs.c.cancel_requested_at).label("cancels"),
        sa.func.min(jobs.c.served_seconds).label("least_served"),
    )
    .where(WAITING)
    .subquery()
)
_INTERRUPTS = sa.select(jobs.c.cancel_requested_at, _OTHERS).join_from(jobs, _OTHERS, sa.true())
_NEXT = (
    sa.select(jobs.c.id, jobs.c.tenant, jobs.c.token, jobs.c.served_seconds)
    .select_from(JOBS_WITH_LOAD)
    .where(WAITING)
    .limit(1)
    .with_for_update(skip_locked=True, of=jobs)
)


@dataclass(frozen=True)
class Update:
    """Where a run stands. Its parts are committed together."""

    progress: Progress
    search_seconds: float
    held_seconds: float
    """How long this lease has worked on the job."""
    snapshot: Snapshot | None = None
    checkpoint: bytes | None = None
    baselines: Baselines | None = None
    """Stored once, so that a cancel needs no worker to give a result."""


@dataclass(frozen=True)
class Interrupts:
    """What the rest of the service wants of a worker between two chunks."""

    cancel: bool
    cancel_waits: bool
    """A cancelled job waits for a worker to write its result."""
    least_served: float | None
    """The least time that any waiting job has had; None if none waits."""


@dataclass(frozen=True)
class Lease:
    """The right to run one job. Once it is lost, every write raises `LeaseLostError`."""

    db: Database
    job: StoredJob
    """As it was when claimed."""
    tenant: str
    token: int
    seconds: float
    served_seconds: float
    has_baselines: bool

    def checkpoint(self) -> bytes | None:
        """The checkpoint to go on from, if there is one."""
        if not self.job.checkpoint_version:
            return None
        with self.db.read() as connection:
            self._one(connection, sa.select(jobs.c.id).where(self._held))
            return b"".join(read_chunks(connection, checkpoint_chunks, self.job.id))

    def interrupts(self) -> Interrupts:
        """Look for a cancel and for waiting jobs."""
        with self.db.read_once() as connection:
            row = self._one(connection, self._interrupts)
        return Interrupts(row.cancel_requested_at is not None, row.cancels > 0, row.least_served)

    def renew(self) -> None:
        """Keep the job for another `seconds`."""
        with self.db.write() as connection:
            self._set(connection, {"lease_until": self.db.now(self.seconds)})

    def save(self, update: Update) -> None:
        """Record an update and go on."""
        with self.db.write() as connection:
            self._record(connection, update, {"lease_until": self.db.now(self.seconds)})

    def release(self, update: Update) -> None:
        """Record an update and leave the job for the next claim."""
        with self.db.write() as connection:
            self._record(connection, update, {"worker": None, "lease_until": None})

    def give_back(self) -> None:
        """Leave the job as it was last saved, without that counting as a crash."""
        with self.db.write() as connection:
            self._set(connection, {"worker": None, "lease_until": None})

    def give_back_refused(self, max_crashes: int) -> bool:
        """Like `give_back`, but it counts as a crash. True means that the job has now failed."""
        crashes = sa.select(jobs.c.crashes).where(self._held)
        with self.db.read() as connection:
            count = self._one(connection, crashes).crashes + 1
        if count >= max_crashes:
            self.fail(
                f"The job was interrupted {count} times in a row, the last time because the "
                "database refused a statement. The worker's log has the database's reason."
            )
            return True
        with self.db.write() as connection:
            self._set(connection, {"worker": None, "lease_until": None, "crashes": count})
        return False

    def finish(self, update: Update, reason: StopReason | None, result: Result) -> None:
        """End the job with its result. If `update` has no checkpoint, `add_checkpoint` follows."""
        due = self.db.now(self.seconds) if update.checkpoint is None else None
        stored = result.model_dump(mode="json")
        with self.db.write() as connection:
            self._record(
                connection, update, {"checkpoint_due": due, "findings": stored["findings"]}
            )
            self._put_result(connection, stored)
            end_job(self.db, connection, self.job.id, stop_reason=reason)

    def add_checkpoint(self, checkpoint: bytes) -> None:
        """Store the last checkpoint of a job that this lease finished without it."""
        owed = sa.update(jobs).where(
            jobs.c.id == self.job.id, jobs.c.token == self.token, jobs.c.checkpoint_due.isnot(None)
        )
        values = {"checkpoint_due": None, "checkpoint_version": jobs.c.checkpoint_version + 1}
        with self.db.write() as connection:
            if not connection.execute(owed.values(values)).rowcount:
                raise LeaseLostError(self.job.id)
            self._put_checkpoint(connection, checkpoint)

    def fail(self, error: str) -> None:
        """End the job with an error. What it has stored stays readable."""
        storable = error.replace("\0", "\\0").encode(errors="backslashreplace").decode()
        with self.db.write() as connection:
            if not end_job(self.db, connection, self.job.id, self._held, error=storable):
                raise LeaseLostError(self.job.id)

    @cached_property
    def _interrupts(self) -> sa.Executable:
        return _INTERRUPTS.where(self._held)

    @cached_property
    def _held(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.job.id) & (jobs.c.token == self.token) & jobs.c.worker.isnot(None)

    def _one(self, connection: sa.Connection, query: sa.Executable) -> Any:
        row = connection.execute(query).first()
        if row is None:
            raise LeaseLostError(self.job.id)
        return row

    def _set(self, connection: sa.Connection, values: dict[str, Any]) -> None:
        # Comes first in every write: the row's lock then keeps the token true until the commit.
        if not connection.execute(sa.update(jobs).where(self._held).values(values)).rowcount:
            raise LeaseLostError(self.job.id)

    def _put_checkpoint(self, connection: sa.Connection, checkpoint: bytes) -> None:
        old = checkpoint_chunks.c.owner_id == self.job.id
        connection.execute(sa.delete(checkpoint_chunks).where(old))
        write_chunks(connection, checkpoint_chunks, self.job.id, [checkpoint])

    def _put_result(self, connection: sa.Connection, result: dict[str, Any]) -> None:
        connection.execute(sa.delete(results).where(results.c.job_id == self.job.id))
        connection.execute(sa.insert(results), {"job_id": self.job.id, "result": result})

    def _record(self, connection: sa.Connection, update: Update, values: dict[str, Any]) -> None:
        values = values | {
            "progress": update.progress.model_dump(),
            "search_seconds": update.search_seconds,
            "served_seconds": self.served_seconds + update.held_seconds,
        }
        if update.snapshot is not None:
            values["best_seq"] = update.snapshot.seq
        if update.checkpoint is not None:
            # Only crashes with no progress between them count against a job.
            values |= {"checkpoint_version": jobs.c.checkpoint_version + 1, "crashes": 0}
        self._set(connection, values)
        if update.snapshot is not None:
            row = {"job_id": self.job.id, **update.snapshot.model_dump(mode="json")}
            connection.execute(sa.insert(snapshots), row)
        if update.checkpoint is not None:
            self._put_checkpoint(connection, update.checkpoint)
        if update.baselines is not None:
            self._put_result(connection, {"baselines": update.baselines.model_dump(mode="json")})
        if update.snapshot is not None:
            self.db.announce(connection, self.job.id)


def claim(db: Database, worker: str, seconds: float, turn: Turn | None = None) -> Lease | None:
    """Lease the job whose turn it is."""
    query = _NEXT.order_by(*(turn or Turn()).order())
    with db.write() as connection:
        row = connection.execute(query).first()
        if row is None:
            return None
        connection.execute(
            sa.update(jobs)
            .where(jobs.c.id == row.id)
            .values(
                status="running",
                worker=worker,
                token=row.token + 1,
                lease_until=db.now(seconds),
                started_at=sa.func.coalesce(jobs.c.started_at, db.now()),
            )
        )
        db.announce(connection, row.id)
        stored = sa.select(jobs.c.id).where(jobs.c.id == row.id, HAS_BASELINES)
        has_baselines = connection.scalar(stored) is not None
        with suppress(ValidationError):
            job = read_job(connection, row.tenant, row.id)
            token, served = row.token + 1, row.served_seconds
            return Lease(db, job, row.tenant, token, seconds, served, has_baselines)
        # Left waiting, it would stand first in the queue for ever.
        error = "A worker could not read this job. Run one version of qprune everywhere."
        end_job(db, connection, row.id, error=error)
    return claim(db, worker, seconds, turn)
