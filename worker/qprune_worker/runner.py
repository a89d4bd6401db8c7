"""Claims jobs and drives them. Both deployments call `Runner.run_all`."""

import gc
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from structlog.contextvars import bound_contextvars
from threadpoolctl import threadpool_limits

from qprune.engine.batches.trust import trusted
from qprune.engine.library import Library
from qprune.engine.results import BatchScores
from qprune.engine.run import Run
from qprune.engine.run.batch_scores import batch_scores
from qprune.engine.summary import Summary, summarise
from qprune.errors import InputError
from qprune.export.source import Source
from qprune.resources import Dataset
from qprune.settings import Settings
from qprune.spec import Spec
from qprune.store.datasets import find_stored, reading
from qprune.store.db.database import Database
from qprune.store.db.periodic import Periodic, logging_errors
from qprune.store.errors import LeaseLostError, RefusedError, UnavailableError
from qprune.store.leases import Interrupts, Lease, Update, claim
from qprune.store.track_record import Deployed, score_batches
from qprune.store.turns import Turn
from qprune_worker.cache import DatasetCache

CHUNK_SECONDS = 0.1
SAVE_SECONDS = 0.25
CHECKPOINT_SECONDS = 1.0
RETRY_SECONDS = 0.25
WORK_PER_OVERHEAD = 25
"""Seconds of search for each second of checkpoints: under 5%, with room for a growing table."""

log = logging.getLogger(__name__)


def prepare_process(settings: Settings) -> None:
    """Pin the BLAS threads, and lower the priority."""
    # scipy's BLAS may be loaded later, and then reads this.
    os.environ["OPENBLAS_NUM_THREADS"] = str(settings.worker_threads)
    threadpool_limits(settings.worker_threads)
    gc.freeze()  # What is loaded by now stays, so collections need not walk it.
    os.nice(5)  # When the cores are full, the API and the database come first.


@dataclass
class Runner:
    """Runs one job at a time."""

    db: Database
    settings: Settings
    name: str
    stopping: Callable[[], bool] = lambda: False
    """Once true, the job at hand is checkpointed and released, and no other is claimed."""
    on_stall: Callable[[], None] = lambda: os._exit(1)
    """The one way out of a kernel that hangs. Either pool replaces the process."""
    _turn: Turn = field(default_factory=Turn, init=False)
    _progressed_at: float = field(default=0, init=False)

    def run_all(self) -> None:
        """Run jobs until it is time to wait for a ring."""
        while self.run_next():
            pass
        # A reference cycle could keep a deleted dataset mapped, and so on disk, while idle.
        gc.collect()

    def run_next(self) -> bool:
        """Run the next job until it ends or yields. False means: wait for a ring."""
        lease = None
        if not self.stopping():
            with logging_errors("claim"):
                lease = claim(self.db, self.name, self.settings.lease_seconds, self._turn)
        if lease is None:
            return False
        _log_event(lease, "claimed", f"is claimed by {self.name}")
        began, yielded = time.monotonic(), False
        try:
            with bound_contextvars(job_id=lease.job.id):
                yielded = self._run(lease)
        except LeaseLostError:
            _log_event(lease, "lease_lost", "was deleted, ended or given to another worker")
        except UnavailableError as error:
            what = f"goes back to its last checkpoint. {error} ({error.__cause__})"
            _log_event(lease, "interrupted", what, logging.WARNING)
            self._give_back(lease, refused=isinstance(error, RefusedError))
            return False
        finally:
            seconds, is_new = time.monotonic() - began, lease.served_seconds == 0
            self._turn = self._turn.after(
                lease.tenant, seconds, self.settings.slice_seconds, was_new=is_new, yielded=yielded
            )
        return True

    def _give_back(self, lease: Lease, *, refused: bool) -> None:
        # Left to expire, the lease would count the database's trouble as the job's crash.
        with suppress(LeaseLostError):
            while True:
                with suppress(UnavailableError):
                    if not refused:
                        lease.give_back()
                    elif lease.give_back_refused(self.settings.max_crashes):
                        _log_event(lease, "ended", "ended: failed")
                    return
                if self.stopping():
                    return
                time.sleep(RETRY_SECONDS)

    def _run(self, lease: Lease) -> bool:
        self._progressed_at, seconds = time.monotonic(), lease.seconds / 4
        try:
            with Periodic("heartbeat", seconds, partial(self._beat, lease), delay=seconds):
                return self._drive(lease)
        except (LeaseLostError, UnavailableError):
            raise
        except Exception as error:
            log.exception("Job %s raised an error.", lease.job.id)
            lease.fail(_explain(error))
            _log_event(lease, "ended", "ended: failed")
            return False

    def _beat(self, lease: Lease) -> None:
        """Renew the lease during loads, compiles and long chunks, unless the job has stalled."""
        job_id, most = lease.job.id, self.settings.stall_seconds
        with bound_contextvars(job_id=job_id), suppress(LeaseLostError):
            # This comes first: a process that was only frozen has lost its lease by now, and
            # leaves quietly instead of as a stall.
            try:
                lease.renew()
            except UnavailableError as error:
                log.warning("Cannot renew the lease of job %s: %s", job_id, error.__cause__)
            if time.monotonic() - self._progressed_at > most:
                log.error("Job %s has made no progress for %g s.", job_id, most)
                self.on_stall()

    def _drive(self, lease: Lease) -> bool:
        """True means that the job yielded."""
        job, claimed_at = lease.job, time.monotonic()
        library, dataset = self._load(lease)
        if job.spec.project:
            score = partial(_score_batch, library)
            score_batches(self.db, lease.tenant, job.spec.project, dataset.batches, score)
        library, summary = _trusted(library, dataset, job.spec, self.settings.worker_threads)
        # A job that continues another starts with a copy of that one's checkpoint.
        continues = job.spec.continue_from is not None
        has_saved = job.checkpoint_version > (1 if continues else 0)
        run = Run(
            library,
            job.spec.for_engine,
            summary=summary,
            checkpoint=lease.checkpoint(),
            continues=continues and not has_saved,
            last=job.best,
            max_states=self.settings.max_states,
            threads=self.settings.worker_threads,
            findings=job.findings,
        )
        source = Source(dataset.options, job.id, dataset.id)

        def update(*, checkpoint: bool = False, baselines: bool = False) -> Update:
            snapshot, held = source.stamp(run.snapshot()), time.monotonic() - claimed_at
            state = run.checkpoint() if checkpoint else None
            # The baselines let the reconciler end a cancelled job. They can take a while, so
            # they wait for the first checkpoint, which a short job never reaches.
            scores = source.stamp(run.baselines()) if baselines else None
            return Update(run.progress, run.search_seconds, held, snapshot, state, scores)

        lease.save(update())
        started_at = saved_at = checkpointed_at = time.monotonic()
        load_cost, checkpoint_cost = started_at - claimed_at, 0.0

        while not run.done:
            self._progressed_at = time.monotonic()
            interrupts = lease.interrupts()
            if interrupts.cancel:
                run.cancel()
                break
            has_news = _advance(run, estimates=bool(job.spec.estimate))
            if run.done:
                break
            now = time.monotonic()
            if self._should_yield(interrupts, now - started_at, load_cost + checkpoint_cost):
                lease.release(update(checkpoint=True, baselines=not has_saved))
                _log_event(lease, "yielded", "saved a checkpoint and went back to the queue")
                return True
            if now - checkpointed_at > max(CHECKPOINT_SECONDS, WORK_PER_OVERHEAD * checkpoint_cost):
                lease.save(update(checkpoint=True, baselines=not has_saved))
                saved_at = checkpointed_at = time.monotonic()
                checkpoint_cost, has_saved = checkpointed_at - now, True
            elif has_news or now - saved_at > SAVE_SECONDS:
                lease.save(update())
                saved_at = time.monotonic()

        self._progressed_at = time.monotonic()
        last = update(checkpoint=True)
        lease.finish(last, run.stop_reason, source.stamp(run.result()))
        _log_event(lease, "ended", f"ended: {run.stop_reason}")
        return False

    def _load(self, lease: Lease) -> tuple[Library, Dataset]:
        stored = find_stored(self.db, lease.tenant, lease.job.dataset_id)
        cache = DatasetCache(self.settings.cache_dir, self.settings.cache_bytes)
        dataset, matrix = stored.dataset, stored.matrix
        with reading(self.db, lease.tenant, dataset.id) as read:
            data = cache.get(dataset.id, matrix.nbytes, partial(matrix.parts, read))
            return matrix.into(stored.outline(read), data), dataset

    def _should_yield(self, interrupts: Interrupts, ran: float, switch_cost: float) -> bool:
        if self.stopping() or interrupts.cancel_waits:
            return True
        slice_seconds = self.settings.slice_seconds
        if interrupts.least_served is None or ran < slice_seconds:
            return False
        # A new job may be short, so it gets its turn now. Long ones swap only while that is cheap.
        return interrupts.least_served <= slice_seconds or ran > WORK_PER_OVERHEAD * switch_cost


def _trusted(
    library: Library, dataset: Dataset, spec: Spec, threads: int
) -> tuple[Library, Summary]:
    """What the batch checks let a selection see."""
    batches = dataset.batches
    rows, used = [batch.rows for batch in batches], [batch.used for batch in batches]
    distrusted = [batch.distrusted for batch in batches]
    takes_gaps = not any(distrusted) or _takes_gaps(spec, dataset)
    seen = trusted(library, rows, used, distrusted, takes_gaps=takes_gaps)
    if seen is not library:
        return seen, summarise(seen, threads)
    return library, Summary(**{name: getattr(dataset, name) for name in Summary.model_fields})


def _takes_gaps(spec: Spec, summary: Summary) -> bool:
    try:
        spec.resolved(summary.model_copy(update={"has_gaps": True}))
    except InputError:
        return False
    return True


def _score_batch(library: Library, rows: slice, deployed: Deployed) -> BatchScores:
    batch = library.take(np.arange(rows.start, rows.stop))
    return batch_scores(batch, deployed.spec, deployed.best, deployed.best_single)


def _log_event(lease: Lease, event: str, what: str, level: int = logging.INFO) -> None:
    log.log(level, "Job %s %s.", lease.job.id, what, extra={"job_id": lease.job.id, "event": event})


def _advance(run: Run, *, estimates: bool) -> bool:
    """Work for one chunk, across phases, so that a short job does not ask the database at each.

    True means that it stopped early, with a final ensemble that should not wait for the estimate.
    """
    deadline = time.monotonic() + CHUNK_SECONDS
    while True:
        was_searching = run.searching
        run.advance(max(0.0, deadline - time.monotonic()))
        if estimates and was_searching and not run.searching:
            return True
        if run.done or time.monotonic() >= deadline:
            return False


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The worker ran out of memory. Use fewer candidates, or give it more memory."
    # Any other message may hold paths or SQL, which are for the operator.
    return f"The job hit an unexpected {type(error).__name__}. The worker's log has the details."
