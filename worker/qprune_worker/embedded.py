"""The pool of worker processes that `qprune serve` keeps when there is no broker."""

import logging
import multiprocessing
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.db.periodic import logging_errors
from qprune.workers import WorkersStatus
from qprune_worker.child import READY, STOP_SECONDS, run_child

_RESPAWN_SECONDS = 1

log = logging.getLogger(__name__)


class EmbeddedWorkers:
    """Implements `Workers`. `db` must be the object through which the API writes.

    Each child has its own two pipes and its own thread here. Children share nothing, because a
    killed one would leave a shared lock or queue broken for the others.
    """

    def __init__(self, db: Database, settings: Settings, count: int) -> None:
        self._db, self._settings, self._count = db, settings, count
        self._stack = ExitStack()
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._rings: dict[multiprocessing.process.BaseProcess, Connection] = {}
        self._ready: set[str] = set()
        self._threads: list[threading.Thread] = []
        self._on_change: Callable[[str], None] | None = None  # Until `start`.

    def launch(self, count: int) -> None:
        """Start children up to this many. Until `start` they load, and need no database."""
        while len(self._threads) < count:
            self._threads.append(threading.Thread(target=self._keep_child, daemon=True))
            self._threads[-1].start()

    def start(self, on_change: Callable[[str], None]) -> None:
        from qprune_worker.reconciler import reconciling  # Its imports would hold up `launch`.

        self._on_change = on_change
        self._stack.enter_context(self._db.watch(on_change))
        self._stack.enter_context(reconciling(self._db, self._settings, lambda _: self.ring()))
        self.ring()
        self.launch(self._count)

    def ring(self) -> None:
        with self._lock:
            for rings in self._rings.values():
                # Closed or broken: the child is going. Full: it has been rung already.
                with suppress(OSError):
                    rings.send_bytes(b"")

    def status(self) -> WorkersStatus:
        return WorkersStatus(mode="embedded", broker=None, workers=len(self._ready))

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:
            for rings in self._rings.values():
                rings.close()
        deadline = time.monotonic() + STOP_SECONDS + 1
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        with self._lock:
            for process in self._rings:  # A child ends itself in time, unless it is frozen.
                process.kill()
        for thread in self._threads:
            thread.join()
        self._stack.close()

    def _keep_child(self) -> None:
        while not self._stopping.is_set():
            name = f"worker-{secrets.token_hex(6)}"
            with logging_errors("worker process"):
                self._run_child(name)
            if name not in self._ready:  # It cannot even start, so do not spin.
                self._stopping.wait(_RESPAWN_SECONDS)
            self._ready.discard(name)
            if self._on_change:
                from qprune.store.recovery import reconcile

                with logging_errors("reconciler"):  # Sooner than the end of its lease.
                    reconcile(self._db, self._settings.max_crashes, dead_worker=name)
                self.ring()

    def _run_child(self, name: str) -> None:
        context = multiprocessing.get_context("spawn")
        child_rings, rings = context.Pipe(duplex=False)
        changes, child_changes = context.Pipe(duplex=False)
        os.set_blocking(rings.fileno(), False)
        arguments = (self._settings, name, child_rings, child_changes)
        process = context.Process(target=run_child, args=arguments, name=name)
        with child_rings, child_changes:
            process.start()
        with self._lock:
            self._rings[process] = rings
            if self._stopping.is_set():
                rings.close()
        if self._on_change:
            self.ring()
        try:
            with changes, suppress(EOFError):
                while True:
                    if (message := changes.recv_bytes().decode()) == READY:
                        self._ready.add(name)
                    elif self._on_change:
                        self._on_change(message)
        finally:
            with self._lock:
                self._rings.pop(process).close()
            process.join()
        if not self._stopping.is_set():
            log.warning("%s exited with code %s. Starting a replacement.", name, process.exitcode)
