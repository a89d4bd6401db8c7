"""The workers' side of a job: claim it, and write under a fencing token."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import ValidationError

from qprune.engine.results import Baselines, Progress, Result, Snapshot, StopReason
from qprune.store.chunks import read_checkpoint, write_chunks
from qprune.store.db.database import Condition, Database, Transaction
from qprune.store.endings import NO_WORKER, end_job
from qprune.store.errors import LeaseLostError
from qprune.store.jobs import read_job
from qprune.store.records import StoredJob
from qprune.store.tables import WAITING, checkpoint_chunks, jobs, results, snapshots
from qprune.store.turns import Turn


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


class Interrupts(NamedTuple):
    """What the rest of the service wants of a worker between two chunks."""

    cancel: bool
    cancel_waits: bool
    """A cancelled job waits for a worker to write its result."""
    least_served: float | None
    """The least time that any waiting job has had; None if none waits."""


@dataclass(frozen=True)
class Lease:
    """The right to run one job. Once it is lost, every call raises `LeaseLostError`."""

    db: Database
    job: StoredJob
    """As it was when claimed."""
    tenant: str
    token: int
    seconds: float
    served_seconds: float

    def checkpoint(self) -> bytes | None:
        """The checkpoint to go on from, if there is one."""
        if not self.job.checkpoint_version:
            return None
        with self.db.read() as tx:
            self._interrupts(tx)  # Only as a test of the token.
            return read_checkpoint(tx, self.job.id)

    def interrupts(self) -> Interrupts:
        """Look for a cancel and for waiting jobs."""
        with self.db.read_once() as tx:
            return self._interrupts(tx)

    def renew(self) -> None:
        """Keep the job for another `seconds`."""
        with self.db.write() as tx:
            self._renew(tx)

    def save(self, update: Update) -> None:
        """Record an update and go on."""
        with self.db.write() as tx:
            self._record(tx, update)

    def release(self, update: Update) -> None:
        """Record an update and leave the job for the next claim."""
        with self.db.write() as tx:
            self._record(tx, update, **NO_WORKER)

    def give_back(self) -> None:
        """Leave the job as it was last saved, without that counting as a crash."""
        with self.db.write() as tx:
            self._renew(tx, **NO_WORKER)

    def give_back_refused(self, max_crashes: int) -> bool:
        """Like `give_back`, but it counts as a crash. True means that the job has now failed."""
        cause = "the database refused a statement. The worker's log has the database's reason."
        with self.db.write() as tx:
            self._renew(tx)
            return count_crash(tx, self.job.id, max_crashes, cause) >= max_crashes

    def finish(self, update: Update, reason: StopReason | None, result: Result) -> None:
        """End the job with its result."""
        with self.db.write() as tx:
            self._record(tx, update)
            end_with_result(tx, self.job.id, reason, result)

    def fail(self, error: str) -> None:
        """End the job with an error. What it has stored stays readable."""
        storable = error.replace("\0", "\\0").encode(errors="backslashreplace").decode()
        with self.db.write() as tx:
            self._renew(tx)
            end_job(tx, self.job.id, error=storable)

    @cached_property
    def _held(self) -> Condition:
        return (jobs.c.id == self.job.id) & (jobs.c.token == self.token) & jobs.c.worker.isnot(None)

    @cached_property  # Building it costs more than running it.
    def _interrupts_query(self) -> sa.Executable:
        cancel = jobs.c.cancel_requested_at
        others = sa.select(sa.func.count(cancel) > 0, sa.func.min(jobs.c.served_seconds))
        waiting = others.where(WAITING).subquery()
        own = sa.select(cancel.is_not(None), waiting).where(self._held)
        return own.join_from(jobs, waiting, sa.true())

    def _interrupts(self, tx: Transaction) -> Interrupts:
        if (row := tx.first(self._interrupts_query)) is None:
            raise LeaseLostError(self.job.id)
        return Interrupts(*row)

    def _renew(self, tx: Transaction, **values: Any) -> None:
        """Comes first in every write: the row's lock then keeps the token true until the commit."""
        values.setdefault("lease_until", self.db.now(self.seconds))
        if not tx.update(jobs, self._held, **values):
            raise LeaseLostError(self.job.id)

    def _record(self, tx: Transaction, update: Update, **values: Any) -> None:
        job_id, served = self.job.id, self.served_seconds + update.held_seconds
        values |= {"progress": update.progress.model_dump(), "served_seconds": served}
        if update.snapshot is not None:
            values["best_seq"] = update.snapshot.seq
        if update.checkpoint is not None:
            # Only crashes with no progress between them count against a job.
            values |= {"checkpoint_version": jobs.c.checkpoint_version + 1, "crashes": 0}
        self._renew(tx, search_seconds=update.search_seconds, **values)
        if update.snapshot is not None:
            tx.insert(snapshots, job_id=job_id, **update.snapshot.model_dump(mode="json"))
            tx.announce(job_id)
        if update.checkpoint is not None:
            tx.delete(checkpoint_chunks, checkpoint_chunks.c.owner_id == job_id)
            write_chunks(tx, checkpoint_chunks, job_id, [update.checkpoint])
        if update.baselines is not None:
            _put_result(tx, job_id, {"baselines": update.baselines.model_dump(mode="json")})


def claim(db: Database, worker: str, seconds: float, turn: Turn | None = None) -> Lease | None:
    """Lease the job whose turn it is."""
    with db.write() as tx:
        if (row := tx.first((turn or Turn()).next_job())) is None:
            return None
        token, started_at = row.token + 1, sa.func.coalesce(jobs.c.started_at, db.now())
        lease = {"worker": worker, "token": token, "lease_until": db.now(seconds)}
        tx.update(jobs, jobs.c.id == row.id, status="running", started_at=started_at, **lease)
        tx.announce(row.id)
        with suppress(ValidationError):
            job = read_job(tx, row.tenant, row.id)
            return Lease(db, job, row.tenant, token, seconds, row.served_seconds)
        # Left waiting, it would stand first in the queue for ever.
        error = "A worker could not read this job. Run one version of qprune everywhere."
        end_job(tx, row.id, error=error)
    return claim(db, worker, seconds, turn)


def count_crash(tx: Transaction, job_id: str, max_crashes: int, cause: str) -> int:
    """Take a locked job from its worker, and return its crashes in a row. Too many fail it."""
    crashes: int = tx.value(jobs.c.crashes, job_id) + 1
    tx.update(jobs, jobs.c.id == job_id, crashes=crashes, **NO_WORKER)
    tx.announce(job_id)
    if crashes >= max_crashes:
        error = f"The job was interrupted {crashes} times in a row, the last time because {cause}"
        end_job(tx, job_id, error=error)
    return crashes


def end_with_result(
    tx: Transaction, job_id: str, reason: StopReason | None, result: Result
) -> None:
    """End a locked job."""
    _put_result(tx, job_id, stored := result.model_dump(mode="json"))
    tx.update(jobs, jobs.c.id == job_id, findings=stored["findings"])
    end_job(tx, job_id, reason)


def _put_result(tx: Transaction, job_id: str, result: dict[str, Any]) -> None:
    if not tx.update(results, results.c.job_id == job_id, result=result):
        tx.insert(results, job_id=job_id, result=result)
