"""A search as it runs: its progress on standard error, and Ctrl-C to stop it."""

import math
import signal
import time
from contextlib import ExitStack

from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from qprune.cli.output import console, say
from qprune.engine.numerals import number
from qprune.engine.results import Progress, Snapshot


class Watcher(ExitStack):
    """The `watch` of a selection. A terminal gets a bar, and a log at most a line a second."""

    def __init__(self) -> None:
        super().__init__()
        self.interrupted = False
        self._logged_seq, self._logged_at = 0, -math.inf
        percent = TextColumn("{task.percentage:3.0f}%")
        columns = SpinnerColumn(), BarColumn(20), percent, TimeElapsedColumn(), "{task.description}"
        self._bar = Bar(*columns, console=console(stderr=True), transient=True)
        self._task = self._bar.add_task("starting", total=1)
        if self._bar.console.is_interactive:
            self.enter_context(self._bar)

    def __call__(self, progress: Progress, best: Snapshot | None) -> bool:
        # Until there is a search to stop, Ctrl-C ends the command as it would any other.
        if (before := signal.signal(signal.SIGINT, self._interrupt)) != self._interrupt:
            self.callback(signal.signal, signal.SIGINT, before)
        state = "waiting for a first ensemble"
        if best is not None:
            size = best.ensemble.size
            state = f"best so far: score {number(best.score)} with {size} model{'s' * (size != 1)}"
            is_due = best.seq > self._logged_seq and time.monotonic() >= self._logged_at + 1
            if is_due and not self._bar.console.is_interactive:
                say(f"{progress.fraction:4.0%} {state}", stderr=True)
                self._logged_seq, self._logged_at = best.seq, time.monotonic()
        if self.interrupted:
            state = "stopping; press Ctrl-C again to quit without a result"
        self._bar.update(self._task, completed=progress.fraction, description=state)
        return self.interrupted

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True
