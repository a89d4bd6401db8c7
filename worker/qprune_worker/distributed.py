"""The API's end of the distributed deployment: it rings Celery and listens to Postgres."""

import logging
import queue
from collections.abc import Callable
from contextlib import ExitStack, suppress

from redis import RedisError

from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.db.periodic import Periodic
from qprune.workers import WorkersStatus
from qprune_worker.broker import PRESENCE_PREFIX, QUEUE, TASK, celery_app, redis_client
from qprune_worker.reconciler import reconciling

_MOST_RINGS = 64
"""A rung worker runs jobs until none waits, so a backlog needs no more rings than idle workers."""
_RING_EXPIRES_SECONDS = 60
_STOP_SECONDS = 0.2

log = logging.getLogger(__name__)


class DistributedWorkers:
    """Implements `Workers`. A thread publishes, so no request ever waits for Redis."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings, self._stack = db, settings, ExitStack()
        self._redis = redis_client(settings)
        self._stack.callback(self._redis.close)
        self._celery = self._stack.enter_context(celery_app(settings))
        self._celery.conf.broker_transport_options["max_retries"] = 0
        self._rings: queue.Queue[None] = queue.Queue(_MOST_RINGS)

    def start(self, on_change: Callable[[str], None]) -> None:
        self._stack.enter_context(self._db.watch(on_change))
        self._stack.enter_context(Periodic("publisher", 0, self._publish))
        self._stack.enter_context(reconciling(self._db, self._settings, self._ring_for))

    def ring(self) -> None:
        with suppress(queue.Full):
            self._rings.put_nowait(None)

    def status(self) -> WorkersStatus:
        try:
            keys = list(set(self._redis.scan_iter(f"{PRESENCE_PREFIX}*", count=1000)))
            workers = sum(int(count or 0) for count in self._redis.mget(keys)) if keys else 0
        except RedisError:
            return WorkersStatus(mode="distributed", broker="down", workers=0)
        return WorkersStatus(mode="distributed", broker="up", workers=workers)

    def stop(self) -> None:
        self._stack.close()

    def _ring_for(self, waiting: int) -> None:
        # Rings that nobody has taken yet count, so they do not pile up while no worker runs.
        try:
            pending = self._redis.llen(QUEUE) + self._rings.qsize()
        except RedisError as error:
            log.warning("%d jobs are waiting, and the broker is unavailable: %s", waiting, error)
            return
        for _ in range(min(waiting, _MOST_RINGS) - pending):
            self.ring()

    def _publish(self) -> None:
        try:
            with suppress(queue.Empty):
                self._rings.get(timeout=_STOP_SECONDS)
                self._celery.send_task(TASK, expires=_RING_EXPIRES_SECONDS, ignore_result=True)
        except Exception as error:
            log.warning("Cannot wake the workers through Redis, and will try again: %s", error)
