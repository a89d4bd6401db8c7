"""Waiting for a job to change, on the event loop alone."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_LOST_WAKE_UP_SECONDS = 3.0


class Changes:
    """The requests that wait on each job. Only `notify` may be called from another thread."""

    def __init__(self) -> None:
        self._waiting: dict[str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    async def wait_for(
        self,
        job_id: str,
        seconds: float,
        fetch: Callable[[], Awaitable[T]],
        is_ready: Callable[[T], bool],
    ) -> T:
        """Call `fetch` after each change, until its value `is_ready` or time is up."""
        loop = self._loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        changed = asyncio.Event()
        self._waiting.setdefault(job_id, set()).add(changed)
        try:
            seen = await fetch()
            while True:
                left = deadline - loop.time()
                if is_ready(seen) or left <= 0 or self._closed:
                    return seen
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, _LOST_WAKE_UP_SECONDS)):
                        await changed.wait()
                # Cleared before fetching, so that a change during the fetch is not missed.
                changed.clear()
                seen = await fetch()
        finally:
            self._waiting[job_id].remove(changed)
            if not self._waiting[job_id]:
                del self._waiting[job_id]

    def notify(self, job_id: str) -> None:
        """Wake the requests that wait on a job."""
        if self._loop is not None and job_id in self._waiting:
            self._loop.call_soon_threadsafe(self._wake, job_id)

    def close(self) -> None:
        """Answer every waiting request now, so that none holds up a shutdown."""
        self._closed = True
        for job_id in self._waiting:
            self._wake(job_id)

    def _wake(self, job_id: str) -> None:
        for changed in self._waiting.get(job_id, ()):
            changed.set()
