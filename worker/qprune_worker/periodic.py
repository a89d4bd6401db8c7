"""A thread that repeats a task, whatever went wrong the last time."""

import logging
import threading
from collections.abc import Callable

from qprune.store.errors import UnavailableError

log = logging.getLogger(__name__)


def run_logging_errors(name: str, task: Callable[[], object]) -> None:
    """Run a task, and log instead of raising."""
    try:
        task()
    except UnavailableError as error:
        log.warning("The background task '%s' is postponed. %s (%s)", name, error, error.__cause__)
    except Exception:
        log.exception("The background task '%s' failed.", name)


class Periodic:
    """Runs a task at once, and then every `seconds` while its `with` block lasts."""

    def __init__(self, name: str, seconds: float, task: Callable[[], object]) -> None:
        self._name, self._seconds, self._task = name, seconds, task
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        """Without `with`, it lasts as long as the process."""
        self._thread.start()

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        run_logging_errors(self._name, self._task)
        while not self._stopping.wait(self._seconds):
            run_logging_errors(self._name, self._task)
