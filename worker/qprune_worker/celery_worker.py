"""The Celery worker that `qprune worker` runs."""

import ctypes
import logging
import multiprocessing
import os
import secrets
import signal
import socket
from contextlib import suppress
from typing import Any

from celery import bootsteps, signals
from celery.utils.log import get_multiprocessing_logger
from redis import RedisError

from qprune import logs
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune_worker.broker import PRESENCE_PREFIX, TASK, celery_app, redis_client
from qprune_worker.cache import cache_sweeper
from qprune_worker.runner import Runner, prepare_process

_PRESENCE_SECONDS = 5


def run_worker(settings: Settings, concurrency: int) -> int:
    """Run jobs in `concurrency` processes until SIGTERM or SIGINT, and return the exit code."""
    logs.configure(settings)
    redis = redis_client(settings)
    name = f"{socket.gethostname()}-{secrets.token_hex(4)}"
    db = Database(settings)
    db.migrate()
    db.close()  # A forked child must inherit no connection.
    prepare_process(settings)  # Before the fork: Celery gives a child 4 s to start.
    # Shared memory with no lock, which a killed child cannot leave held.
    stopping = multiprocessing.RawValue(ctypes.c_bool, False)

    def run_jobs() -> None:
        # A service manager signals the whole group, and Celery's own handler would end this child
        # in the middle of a chunk. Noting the signal leaves time to checkpoint.
        signalled: list[int] = []
        previous = signal.signal(signal.SIGTERM, lambda number, _: signalled.append(number))
        own_name = f"{name}-{os.getpid()}"
        runner = Runner(db, settings, own_name, lambda: bool(stopping.value or signalled))
        try:
            runner.run_all()
        finally:
            signal.signal(signal.SIGTERM, previous)
        if signalled and not stopping.value:
            signal.raise_signal(signal.SIGTERM)

    def show_presence() -> None:
        with suppress(RedisError):
            redis.set(PRESENCE_PREFIX + name, concurrency, ex=3 * _PRESENCE_SECONDS)

    class Presence(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery starts this again after each reconnection, which clears its timers."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        timer: Any = None

        def start(self, consumer: Any) -> None:
            self.stop(consumer)
            show_presence()
            self.timer = consumer.timer.call_repeatedly(_PRESENCE_SECONDS, show_presence)

        def stop(self, consumer: Any) -> None:
            if self.timer is not None:
                self.timer.cancel()

    def stop_jobs(**_: Any) -> None:
        stopping.value = True

    app = celery_app(settings)
    app.task(name=TASK, shared=False, lazy=False)(run_jobs)
    app.steps["consumer"].add(Presence)
    signals.worker_shutting_down.connect(stop_jobs, weak=False)
    # In each child: the parent forks, so it must have neither threads nor connections.
    signals.worker_process_init.connect(lambda **_: cache_sweeper(db, settings).start(), weak=False)
    signals.setup_logging.connect(_keep_our_logging, weak=False)
    worker = app.Worker(
        hostname=f"qprune@{name}",
        concurrency=concurrency,
        pool_cls="prefork",
        loglevel=logging.WARNING,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        with suppress(RedisError):
            redis.delete(PRESENCE_PREFIX + name)
    return int(worker.exitcode or 0)


def _keep_our_logging(**_: Any) -> None:
    # With any receiver of this signal, Celery leaves the root logger as it is. The pool reports
    # a child's death to a logger that it has cut off from the root.
    get_multiprocessing_logger().propagate = True
