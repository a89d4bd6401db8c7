"""The arguments and options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path], typer.Argument(metavar="FILES", help="Files or folders of predictions.")
]
Labels = Annotated[
    Path | None, typer.Option(help="A file of labels, unless the predictions hold them.")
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
    str, typer.Argument(metavar="RECIPE", help="A recipe's file, or with --server a job's id.")
]
Pick = Annotated[
    str, typer.Option(help="Of a job: best, best_single, policy, or an id on the front.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

SERVER_HELP = "A server's address. Its key comes from QPRUNE_API_KEY."
LOCAL_SERVER = "http://127.0.0.1:8000"
Server = Annotated[str, typer.Option(metavar="URL", help=SERVER_HELP)]

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="Holds the SQLite file and the workers' cache.",
        envvar="QPRUNE_DATA_DIR",
        show_default="./qprune-data",
    ),
]
PROCESSES = "one a core, at most 4"


def default_processes() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)
