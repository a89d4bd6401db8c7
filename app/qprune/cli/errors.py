"""Exit codes. A user's mistake ends a command with one line and exit code 1."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

BLOCKED = 3
"""The exit code of an answer that must not be deployed unseen."""


def fail(message: str) -> NoReturn:
    """End the command with a message and exit code 1."""
    from qprune.text import visible

    typer.echo(f"Error: {visible(message)}", err=True)
    raise typer.Exit(1)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Fail with the message of bad input, or of a server's refusal."""
    from qprune.client.errors import ServerError
    from qprune.errors import InputError

    try:
        yield
    except (InputError, ServerError) as error:
        fail(str(error))
