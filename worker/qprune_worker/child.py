"""One worker process of the embedded pool."""

import gc
import os
import signal
import threading
import time
from contextlib import closing, nullcontext, suppress
from multiprocessing.connection import Connection

from qprune.settings import Settings

READY = ""
"""Sent to the parent once. Every other message is the id of a job that changed."""
STOP_SECONDS = 8
"""How long a job has to checkpoint: less than the 10 s that Docker allows."""


def run_child(settings: Settings, name: str, rings: Connection, changes: Connection) -> None:
    """Run jobs until `rings` closes, as it does whether the parent stops or is killed.

    The first ring says that the database is ready.
    """
    # A terminal or a service manager signals the whole group; the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    may_hold_job, rung, stopping = threading.Event(), threading.Event(), threading.Event()

    def watch_parent() -> None:
        with suppress(EOFError, OSError):
            while True:
                rings.recv_bytes()
                rung.set()
        stopping.set()
        rung.set()
        if may_hold_job.is_set():
            time.sleep(STOP_SECONDS)
        os._exit(0)

    def tell_parent(message: str) -> None:
        with suppress(BrokenPipeError):
            changes.send_bytes(message.encode())

    threading.Thread(target=watch_parent, name="parent", daemon=True).start()

    gc.set_threshold(50_000)  # Importing makes objects that stay.
    # The parent imports this module too, and starts it sooner without these.
    from qprune import logs

    logs.configure(settings)
    from qprune.store.db.database import Database
    from qprune_worker.cache import cache_sweeper
    from qprune_worker.runner import Runner, prepare_process

    prepare_process(settings)
    tell_parent(READY)
    rung.wait()
    db = Database(settings)
    runner = Runner(db, settings, name, stopping.is_set)
    # Postgres tells the parent itself.
    relay = nullcontext() if db.is_postgres else db.watch(tell_parent)
    with closing(db), cache_sweeper(db, settings), relay:
        while not stopping.is_set():
            may_hold_job.set()
            runner.run_all()
            may_hold_job.clear()
            rung.wait()
            rung.clear()
