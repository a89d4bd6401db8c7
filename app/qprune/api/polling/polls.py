"""Reading the jobs that callers ask for at about the same time in one query."""

import asyncio
import time

from qprune.resources import Job
from qprune.store import jobs
from qprune.store.db.database import Database

_BATCH_SECONDS = 0.02
"""How long a crowd's next query waits for more polls. A lone caller never waits."""
_STUCK_QUERY_SECONDS = 1
"""After so long the next query starts anyway, so that one stuck connection stops no later poll."""


class Polls:
    """A thread and a query for each poll would cost more than all the rest of its answer.

    Nothing is cached: an answer comes from a query that began after its question.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._asked: list[str] = []
        self._next: asyncio.Task[jobs.JobBatch] | None = None
        self._turn = asyncio.Lock()
        self._not_before = 0.0

    async def job(self, tenant: str, job_id: str) -> Job:
        """One job, with its best snapshot."""
        self._asked.append(job_id)
        if self._next is None:
            self._next = asyncio.create_task(self._read())
        return (await asyncio.shield(self._next)).job(tenant, job_id)

    async def _read(self) -> jobs.JobBatch:
        async with self._turn:
            if (early := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(early)
            asked, self._asked, self._next = self._asked, [], None
            query = asyncio.create_task(asyncio.to_thread(jobs.find_jobs, self._db, asked))
            await asyncio.wait([query], timeout=_STUCK_QUERY_SECONDS)
            if len(asked) + len(self._asked) > 1:
                self._not_before = time.monotonic() + _BATCH_SECONDS
        return await query
