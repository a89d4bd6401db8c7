"""A thread that repeats work on the database, whatever went wrong the last time."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qprune.store.errors import UnavailableError

_SECONDS_AFTER_AN_ERROR = 2
"""At least, so that a frequent task does not flood the log during an outage."""

log = logging.getLogger(__name__)


@contextmanager
def logging_errors(name: str) -> Iterator[None]:
    """Log what a background task raises, and go on."""
    try:
        yield
    except UnavailableError as error:
        log.warning("The background task '%s' is postponed. %s (%s)", name, error, error.__cause__)
    except Exception:
        log.exception("The background task '%s' failed.", name)


class Periodic(threading.Thread):
    """Runs a task after `delay`, and then every `seconds` while its `with` block lasts."""

    def __init__(self, name: str, seconds: float, task: Callable[[], object], delay: float = 0):
        super().__init__(name=name, daemon=True)
        self._seconds, self._task, self._delay = seconds, task, delay
        self.stopping = threading.Event()

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.join()

    def run(self) -> None:
        while not self.stopping.wait(self._delay):
            self._delay = max(self._seconds, _SECONDS_AFTER_AN_ERROR)
            with logging_errors(self.name):
                self._task()
                self._delay = self._seconds
