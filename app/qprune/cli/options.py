"""The arguments and options that several commands share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, metavar: str | None = None, names: Sequence[str] = (), **more: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **more)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar)


FILES = argument("Files or folders of predictions.", "FILES")
Files = Annotated[list[Path], FILES]
Labels = Annotated[Path | None, option("A file of labels, if they are not among the predictions.")]
OptionsJson = Annotated[
    str | None, option('How to read the files, such as {"label_column": "churned"}.', "JSON")
]
AsJson = Annotated[bool, option("Print JSON, for scripts.", names=["--json"])]

SERVER = option("A server's address. If it needs a key, set QPRUNE_API_KEY.", "URL")
Server = Annotated[str, SERVER]
LOCAL_SERVER = "http://127.0.0.1:8000"

PROCESSES: dict[str, Any] = {"min": 1, "show_default": "one per core, at most 4"}


def default_processes() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)
