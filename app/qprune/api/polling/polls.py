"""Reading the jobs that callers poll or wait for, many in one query."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from qprune.resources import Job
from qprune.store import jobs
from qprune.store.db.database import Database

_BATCH_SECONDS = 0.02
"""How long a crowd's next query waits for more polls. A lone caller never waits."""
_STUCK_QUERY_SECONDS = 1
"""After so long the next query starts anyway, so that one stuck connection stops no later poll."""
_LOST_WAKE_UP_SECONDS = 3.0


class Polls:
    """A thread and a query for each poll would cost more than all the rest of its answer.

    Nothing is cached: an answer comes from a query that began after its question.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._asked: list[str] = []
        self._next: asyncio.Task[Callable[[str, str], Job]] | None = None
        self._turn = asyncio.Lock()
        self._not_before = 0.0
        self._next_change = WeakValueDictionary[str, asyncio.Event]()
        self._closed = False

    async def job(self, tenant: str, job_id: str) -> Job:
        """One job, with its best snapshot."""
        self._asked.append(job_id)
        if self._next is None:
            self._next = asyncio.create_task(self._read())
        return (await asyncio.shield(self._next))(tenant, job_id)

    async def wait(
        self, tenant: str, job_id: str, seconds: float, until: Callable[[Job], bool] | None = None
    ) -> Job:
        """The job, once it has ended, `until` is true of it, or time is up."""
        self._loop = asyncio.get_running_loop()
        deadline = time.monotonic() + seconds
        while True:
            # Taken before the read, so that a change during the read is not missed.
            changed = self._next_change.setdefault(job_id, asyncio.Event())
            job = await self.job(tenant, job_id)
            left = deadline - time.monotonic()
            if job.ended or (until and until(job)) or left <= 0 or self._closed:
                return job
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _LOST_WAKE_UP_SECONDS)):
                    await changed.wait()

    def notify(self, job_id: str) -> None:
        """Wake the requests that wait on a job. Only this may be called from another thread."""
        if job_id in self._next_change:
            self._loop.call_soon_threadsafe(self._wake, job_id)

    def close(self) -> None:
        """Answer every waiting request now, so that none holds up a shutdown."""
        self._closed = True
        for changed in self._next_change.values():
            changed.set()

    def _wake(self, job_id: str) -> None:
        if changed := self._next_change.pop(job_id, None):
            changed.set()

    async def _read(self) -> Callable[[str, str], Job]:
        async with self._turn:
            if (early := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(early)
            asked, self._asked, self._next = self._asked, [], None
            query = asyncio.create_task(asyncio.to_thread(jobs.find_jobs, self._db, asked))
            await asyncio.wait([query], timeout=_STUCK_QUERY_SECONDS)
            if len(asked) + len(self._asked) > 1:
                self._not_before = time.monotonic() + _BATCH_SECONDS
        return await query
