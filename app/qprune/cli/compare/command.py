"""`qprune compare`: methods against each other, on held-out rows."""

from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Annotated, Literal

import typer

from qprune.cli.errors import exit_on_error, fail
from qprune.cli.options import PROCESSES, OptionsJson, default_processes
from qprune.cli.output import writing


def compare(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="LIBRARIES",
            help="The predictions to compare on: a file or a folder for each library of models.",
        ),
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(
            show_default="the usual ones that fit",
            help="A method, such as auto or lattice:exploration=yule,epsilon=0.1. Can be repeated.",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            show_default="fmax, log_loss, accuracy, rmse or pinball",
            help="The metric by which every method selects and is tested.",
        ),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(help="A file of labels. Give one for all libraries, or one for each."),
    ] = None,
    options: OptionsJson = "{}",
    test_share: Annotated[float, typer.Option(help="The share of rows to test on.")] = 0.5,
    selection_rows: Annotated[
        int | None,
        typer.Option(min=1, help="Select on this many rows from the top, and test on the rest."),
    ] = None,
    pool_step: Annotated[
        int | None,
        typer.Option(
            min=1,
            show_default="10, or more above 200 models",
            help="How many models each pool adds to the one before.",
        ),
    ] = None,
    repeats: Annotated[
        int, typer.Option(min=1, help="How many random splits and orders of the models to try.")
    ] = 10,
    pick: Annotated[
        Literal["best", "policy"],
        typer.Option(help="Test the best ensemble that a search saw, or the one its policy picks."),
    ] = "best",
    seed: Annotated[int, typer.Option(min=0, max=2**62, help="The first repeat's seed.")] = 0,
    jobs: Annotated[
        int | None, typer.Option(min=1, show_default=PROCESSES, help="Processes to use.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("comparison"),
) -> None:
    """Find out which method suits your libraries, by testing each on held-out rows."""
    from qprune.cli.compare.methods import choose_methods, choose_metric
    from qprune.cli.compare.sources import read_libraries
    from qprune.cli.compare.terminal import print_results, progress_bar
    from qprune.cli.terminal import say
    from qprune.compare.curves import to_curves
    from qprune.compare.files import check_folder, write_results
    from qprune.compare.ranks import rank_areas
    from qprune.compare.trials import Protocol, run_trials
    from qprune.engine.summary import summarise

    if not 0 < test_share < 1:
        fail(f"--test-share is {test_share}. Give a share between 0 and 1.")
    protocol = Protocol(
        repeats=repeats,
        pool_step=pool_step,
        test_share=test_share,
        selection_rows=selection_rows,
        pick=pick,
        seed=seed,
    )
    with exit_on_error():
        readings = read_libraries(paths, labels or (), options)
        for name, reading in readings.items():
            report = reading.report
            for line in (*report.notes, *(f"Warning: {warning}" for warning in report.warnings)):
                say(f"{name}: {line}", stderr=True)
        libraries = {name: reading.library for name, reading in readings.items()}
        summaries = {name: summarise(library) for name, library in libraries.items()}
        metric = choose_metric(metric, summaries)
        specs = choose_methods(method or (), metric, summaries)
        with writing(out):
            check_folder(out)
        try:
            with progress_bar() as move:
                trials = run_trials(libraries, specs, protocol, jobs or default_processes(), move)
        except (BrokenExecutor, MemoryError):
            fail("a process died or ran out of memory. Try fewer --jobs.")
    comparison = to_curves(trials)
    rankings = rank_areas(comparison, metric)
    print_results(comparison, rankings, metric)
    with writing(out):
        write_results(out, trials, comparison, rankings)
    say("", stderr=True)
    say(f"The tables and pictures are in {str(out)!r}.", stderr=True)
