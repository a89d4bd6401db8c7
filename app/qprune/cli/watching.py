"""A search as it runs: its progress on standard error, and Ctrl-C to stop it."""

import math
import signal
import time
from contextlib import ExitStack
from typing import Self

from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from qprune.cli.terminal import console, say
from qprune.engine.numerals import number
from qprune.engine.results import Progress, Snapshot

_LOG_SECONDS = 1.0


class Watcher:
    """The `watch` of a selection. A terminal gets a bar, and a log a line for a new best."""

    def __init__(self) -> None:
        self.interrupted = False
        self._trapping = False
        self._logged_seq, self._logged_at = 0, -math.inf
        self._cleanup = ExitStack()
        screen = console(stderr=True)
        self._bar = Bar(
            SpinnerColumn(),
            BarColumn(20),
            TextColumn("{task.percentage:3.0f}%"),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=screen,
            transient=True,
            disable=not screen.is_interactive,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=1)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._cleanup.enter_context(self._bar)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __call__(self, progress: Progress, best: Snapshot | None) -> bool:
        # Until there is a search to stop, Ctrl-C ends the command as it would any other.
        if not self._trapping:
            self._trapping = True
            before = signal.signal(signal.SIGINT, self._interrupt)
            self._cleanup.callback(signal.signal, signal.SIGINT, before)
        state = "waiting for a first ensemble" if best is None else _describe(best)
        if self.interrupted:
            state = "stopping; press Ctrl-C again to quit without a result"
        self._bar.update(self._task, completed=progress.fraction, description=state)
        due = time.monotonic() >= self._logged_at + _LOG_SECONDS
        if self._bar.disable and due and best is not None and best.seq > self._logged_seq:
            say(f"{progress.fraction:4.0%} {_describe(best)}", stderr=True)
            self._logged_seq, self._logged_at = best.seq, time.monotonic()
        return self.interrupted

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True


def _describe(best: Snapshot) -> str:
    size = best.ensemble.size
    return f"best so far: score {number(best.score)} with {size} model{'s' * (size != 1)}"
