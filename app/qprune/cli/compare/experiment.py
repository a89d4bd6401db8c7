"""A comparison from end to end: paths in, a folder of results and tables out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path

from qprune.cli.compare.sources import read_libraries
from qprune.cli.compare.terminal import print_results, progress_bar
from qprune.cli.terminal import console
from qprune.compare.contenders import choose_methods, choose_metric
from qprune.compare.curves import to_curves
from qprune.compare.files import check_folder, write_results
from qprune.compare.ranks import rank_areas
from qprune.compare.trials import Protocol, run_trials
from qprune.engine.summary import summarise
from qprune.errors import InputError


def compare(
    paths: Sequence[Path],
    *,
    labels: Sequence[Path],
    options: str,
    methods: Sequence[str],
    metric: str | None,
    protocol: Protocol,
    jobs: int,
    out: Path,
) -> None:
    """Raises `InputError` for anything that the user can correct."""
    if not 0 < protocol.test_share < 1:
        raise InputError(f"--test-share is {protocol.test_share}. Give a share between 0 and 1.")
    readings = read_libraries(paths, labels, options)
    messages = console(stderr=True)
    for name, reading in readings.items():
        for line in (*reading.report.notes, *(f"Warning: {w}" for w in reading.report.warnings)):
            messages.print(f"{name}: {line}", soft_wrap=True)
    libraries = {name: reading.library for name, reading in readings.items()}
    summaries = {name: summarise(library) for name, library in libraries.items()}
    metric = choose_metric(metric, summaries)
    specs = choose_methods(methods, metric, summaries)
    if not specs:
        raise InputError("none of the default methods fits every library. Name some with --method.")
    with _writing(out):
        check_folder(out)
    try:
        with progress_bar() as move:
            trials = run_trials(libraries, specs, protocol, jobs, move)
    except (BrokenExecutor, MemoryError):
        raise InputError("a process died or ran out of memory. Try fewer --jobs.") from None
    comparison = to_curves(trials)
    rankings = rank_areas(comparison, metric)
    print_results(comparison, rankings, metric)
    with _writing(out):
        write_results(out, trials, comparison, rankings)
    messages.print(f"\nThe tables and pictures are in {str(out)!r}.", soft_wrap=True)


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to {str(out)!r}: {error.strerror}. Choose another --out."
        ) from None
