"""Checks of the database and the workers that end in time, even when those hang."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from qprune.store.errors import UnavailableError

T = TypeVar("T")

_TIMEOUT_SECONDS = 2


class Probe(Generic[T]):
    """A blocking check, which gives `otherwise` if it is late or the database is unavailable.

    It has its own thread, so it does not queue behind requests. Callers share a check that is
    under way, so a frozen server holds that one thread however often they ask.
    """

    def __init__(self, check: Callable[[], T], otherwise: T) -> None:
        self._check, self._otherwise = check, otherwise
        self._pending: asyncio.Future[T] | None = None

    async def __call__(self) -> T:
        if self._pending is None or self._pending.done():
            outcome: Future[T] = Future()
            self._pending = asyncio.wrap_future(outcome)
            # Not an executor's thread, which would hold up the process's exit.
            threading.Thread(target=self._run, args=[outcome], name="probe", daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.shield(self._pending), _TIMEOUT_SECONDS)
        except TimeoutError:
            return self._otherwise

    def _run(self, outcome: Future[T]) -> None:
        try:
            outcome.set_result(self._check())
        except UnavailableError:
            outcome.set_result(self._otherwise)
        except Exception as error:
            outcome.set_exception(error)
