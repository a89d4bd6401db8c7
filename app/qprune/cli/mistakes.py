"""A user's mistake ends a command with one line and exit code 1."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

import qprune


def fail(message: str) -> NoReturn:
    """End the command with a message and exit code 1."""
    from qprune.selection.display import visible

    typer.echo(f"Error: {visible(message)}", err=True)
    raise typer.Exit(1)


@contextmanager
def explained() -> Iterator[None]:
    """Fail with the message of bad input, or of a server's refusal."""
    try:
        yield
    except (qprune.InputError, qprune.ServerError) as error:
        fail(str(error))
