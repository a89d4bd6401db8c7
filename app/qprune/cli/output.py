"""What a command leaves: text that cannot steer a terminal, the file --out, and an exit code."""

import json
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, NoReturn

import typer

from qprune.text import visible

if TYPE_CHECKING:
    from rich.console import Console

    from qprune.engine.findings import Finding
    from qprune.formats.report import Report

BLOCKED = 3
"""The exit code of an answer that must not be deployed unseen."""
INTERRUPTED = 130


def fail(message: str) -> NoReturn:
    """End the command with one line and exit code 1."""
    typer.echo(f"Error: {visible(message)}", err=True)
    raise typer.Exit(1)


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str | None = None, stderr: bool = False) -> None:
    """Print one line, and leave its wrapping to the terminal."""
    console(stderr).print(visible(text), style=style, soft_wrap=True)


def print_table(rows: Sequence[Sequence[str]], **columns: Container[str]) -> None:
    """Takes what `rich_table` does."""
    from qprune.selection.display import rich_table

    console().print(rich_table(rows, **columns))


def print_json(value: object) -> None:
    """Print JSON values and pydantic's models."""
    print(json.dumps(value, default=lambda model: model.model_dump(mode="json")))


def print_findings(findings: Iterable["Finding"], stderr: bool = True, prefix: str = "") -> None:
    from qprune.selection.display import finding_line

    for finding in findings:
        console(stderr).print(finding_line(finding, prefix), soft_wrap=True)


def print_report(report: "Report", stderr: bool = True, prefix: str = "") -> None:
    """What was guessed in reading files, and what looks wrong in them."""
    for note in report.notes:
        say(f"Note: {prefix}{note}", stderr=stderr)
    print_findings(report.findings, stderr, prefix)


def check_out(out: Path | None, *inputs: Path | None) -> None:
    """Refuse before the work, not after it, a path that cannot or must not be written."""
    if out is None:
        return
    with writing(out):
        if not out.exists():
            TemporaryFile(dir=out.parent).close()
        elif any(path and path.exists() and out.samefile(path) for path in inputs):
            fail(f"--out would overwrite the input {str(out)!r}. Choose another name.")
        else:
            out.open("a").close()


def make_folder(folder: Path, flag: str = "--out") -> None:
    """Find out before the work whether the folder can be written."""
    with writing(folder, flag):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()


@contextmanager
def writing(path: Path, flag: str = "--out") -> Iterator[None]:
    """Explain why the block could not write."""
    try:
        yield
    except OSError as error:
        fail(f"cannot write to {str(path)!r}: {error.strerror}. Choose another {flag}.")
