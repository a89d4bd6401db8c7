"""`qprune export`: an ensemble as code that runs without qprune."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from qprune.cli.errors import exit_on_error, fail
from qprune.cli.options import SERVER_HELP, Pick, RecipeSource
from qprune.cli.output import check_out, writing


def export(
    source: RecipeSource,
    format: Annotated[
        Literal["python", "sql", "json"],
        typer.Option(help="A Python file that needs only numpy, a SQL query, or the JSON recipe."),
    ] = "python",
    out: Annotated[Path | None, typer.Option(help="Write to this file.")] = None,
    server: Annotated[str | None, typer.Option(metavar="URL", help=SERVER_HELP)] = None,
    pick: Pick = "best",
    missing: Annotated[
        Literal["keep", "refuse"] | None,
        typer.Option(help="Whether the file answers rows with gaps. The default is the recipe's."),
    ] = None,
    dialect: Annotated[
        Literal["postgres", "sqlite", "duckdb", "spark"] | None,
        typer.Option(help="For sql: the database. The default, postgres, also runs on SQLite."),
    ] = None,
) -> None:
    """Print an ensemble as code that runs without qprune."""
    from qprune.client.client import Client
    from qprune.engine.recipe import Recipe
    from qprune.export import to_source

    if server is None and pick != "best":
        fail("a recipe's file holds one ensemble. Leave out --pick, or name a job on --server.")
    if out:
        check_out(out, [Path(source)])
    with exit_on_error():
        if server is None:
            text = to_source(
                Recipe.load(Path(source)).with_missing(missing), format, dialect=dialect
            )
        else:
            with Client(server) as client:
                text = client.export(source, format, pick, missing=missing, dialect=dialect)
    if out:
        with writing(out):
            out.write_bytes(text.encode())
    else:
        typer.echo(text.encode(), nl=False)
