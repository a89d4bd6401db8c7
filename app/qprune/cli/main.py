"""The list of commands. Each imports what it needs when it runs, so that --help stays quick."""

from collections.abc import Callable
from typing import Annotated

import typer

from qprune.cli import project
from qprune.cli.compare.command import compare
from qprune.cli.export import export
from qprune.cli.inspect import inspect
from qprune.cli.jobs import cancel, jobs
from qprune.cli.predict import predict
from qprune.cli.projects import projects
from qprune.cli.select import select
from qprune.cli.serve import serve
from qprune.cli.upload import upload
from qprune.cli.worker import compile_kernels, worker

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

command: Callable[..., None]
for command in (select, inspect, predict, export, compare):
    app.command(rich_help_panel="Ensembles")(command)
for command in (serve, worker, upload, jobs, cancel, projects):
    app.command(rich_help_panel="The service")(command)
app.add_typer(project.app, name="project", rich_help_panel="The service")
app.command("warm-up", rich_help_panel="The service")(compile_kernels)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"qprune {version('qprune')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Prune a library of models to the small ensemble worth deploying."""
