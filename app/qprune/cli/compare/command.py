"""`qprune compare`: methods against each other, on held-out rows."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from qprune.cli.mistakes import explained
from qprune.cli.options import PROCESSES, default_processes


class Pick(StrEnum):
    best = "best"
    policy = "policy"


def compare(
    libraries: Annotated[
        list[Path], typer.Argument(help="A file, or a folder of files, for each library.")
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(
            show_default="the usual ones that fit",
            help="A method, such as auto or lattice:exploration=yule,epsilon=0.1. Repeat it.",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            show_default="fmax, log_loss, accuracy or rmse", help="Selects and tests every method."
        ),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(help="Labels kept apart: one file for all libraries, or one for each."),
    ] = None,
    options: Annotated[str, typer.Option(help="A dataset's options, as JSON.")] = "{}",
    test_share: Annotated[float, typer.Option(help="The share of rows to test on.")] = 0.5,
    selection_rows: Annotated[
        int | None,
        typer.Option(min=1, help="Select on this many first rows instead, and test on the rest."),
    ] = None,
    pool_step: Annotated[
        int | None,
        typer.Option(min=1, show_default="10 up to 200 models", help="How fast the pool grows."),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Draws of the split and the pools.")] = 10,
    pick: Annotated[
        Pick, typer.Option(help="A search's best ensemble, or its policy's as in the papers.")
    ] = Pick.best,
    seed: Annotated[int, typer.Option(min=0, max=2**62, help="The first repeat's seed.")] = 0,
    jobs: Annotated[
        int | None, typer.Option(min=1, show_default=PROCESSES, help="Processes to use.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("comparison"),
) -> None:
    """Find out which method suits your libraries, by testing each on held-out rows."""
    from qprune.compare.trials import Protocol

    protocol = Protocol(
        repeats=repeats,
        pool_step=pool_step,
        test_share=test_share,
        selection_rows=selection_rows,
        pick="policy" if pick is Pick.policy else "best",
        seed=seed,
    )
    with explained():
        experiment.compare(
            libraries,
            labels=labels or (),
            options=options,
            methods=method or (),
            metric=metric,
            protocol=protocol,
            jobs=jobs or default_processes(),
            out=out,
        )
