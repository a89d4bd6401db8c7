"""The arguments and options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path], typer.Argument(metavar="FILES", help="Files or folders of predictions.")
]
Labels = Annotated[
    Path | None, typer.Option(help="A file of labels, if they are not among the predictions.")
]
OptionsJson = Annotated[
    str,
    typer.Option(
        "--options",
        metavar="JSON",
        show_default=False,
        help='How to read the files, such as {"label_column": "churned"}.',
    ),
]
RecipeSource = Annotated[
    str,
    typer.Argument(
        metavar="RECIPE", help="A file saved by `select --out`. With --server, a job's id."
    ),
]
Pick = Annotated[
    str,
    typer.Option(
        help="With --server, which of the job's ensembles to use: best, best_single, policy, or "
        "an id from the result's `front`, such as size-2."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

SERVER_HELP = "A server's address. If it needs a key, set QPRUNE_API_KEY."
LOCAL_SERVER = "http://127.0.0.1:8000"
Server = Annotated[str, typer.Option(metavar="URL", help=SERVER_HELP)]

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="The folder for the SQLite database and the workers' cache.",
        envvar="QPRUNE_DATA_DIR",
        show_default="./qprune-data",
    ),
]
PROCESSES = "one per core, at most 4"


def default_processes() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)
