"""The list of commands. Each imports what it needs when it runs, so that --help stays quick."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from qprune import InputError, ServerError
from qprune.cli import compare, datasets, jobs, projects, recipes, select, serve
from qprune.cli.output import fail
from qprune.store.errors import UnusableDatabaseError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """An error whose message names the fix ends any command without a traceback."""
        try:
            return super().invoke(ctx)
        except (InputError, ServerError, UnusableDatabaseError) as error:
            fail(str(error))


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

command: Any
for command in (select.select, datasets.inspect, recipes.predict, recipes.export, compare.compare):
    app.command(rich_help_panel="Ensembles")(command)
for command in (serve.serve, serve.worker, serve.warm_up, datasets.upload, jobs.jobs, jobs.cancel):
    app.command(rich_help_panel="The service")(command)
app.command(rich_help_panel="The service")(projects.projects)
app.add_typer(projects.app, name="project", rich_help_panel="The service")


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
