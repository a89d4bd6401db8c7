"""`qprune predict`: an ensemble applied to new rows."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qprune.cli.errors import exit_on_error, fail
from qprune.cli.options import SERVER_HELP, AsJson, Files, OptionsJson, Pick, RecipeSource
from qprune.cli.output import check_out, writing

if TYPE_CHECKING:
    from qprune.formats.options import Options


def predict(
    recipe: RecipeSource,
    files: Files,
    options: OptionsJson = "{}",
    rename: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD=NEW", help="The member OLD is called NEW in these files. Can be repeated."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write to this file: JSON if it ends in .json, else CSV.")
    ] = None,
    as_json: AsJson = False,
    server: Annotated[str | None, typer.Option(metavar="URL", help=SERVER_HELP)] = None,
    pick: Pick = "best",
) -> None:
    """Apply an ensemble to its members' predictions for new rows, and print CSV."""
    from qprune.cli.parsing import parse_options, parse_pairs
    from qprune.cli.terminal import print_findings, print_notes, say
    from qprune.client.client import Client
    from qprune.engine.recipe import Recipe
    from qprune.formats.options import Options
    from qprune.formats.pipeline import read_new_values
    from qprune.formats.writing.answers import Answer, csv_pieces, json_pieces
    from qprune.text import visible

    if server is None and pick != "best":
        fail("a recipe's file holds one ensemble. Leave out --pick, or name a job on --server.")
    if out:
        check_out(out, [*files, Path(recipe)])
    with exit_on_error():
        given = parse_options(options)
        names = parse_pairs(rename or (), "--rename lgbm=lgbm_FULL")
        if server is None:
            ensemble = Recipe.load(Path(recipe))
            stored = Options(class_by_model=ensemble.upload_options.get("class_by_model") or {})
        else:
            with Client(server) as client:
                result = client.result(recipe)
            ensemble, stored = result.recipe(pick), result.options
        for name in sorted(names.keys() - {member.model for member in ensemble.lineup}):
            say(f"Warning: --rename names {name!r}, which is no member.", "yellow", stderr=True)
        ensemble = ensemble.renamed(names)
        stored = stored.model_copy(update={"missing": ensemble.missing})
        rows = read_new_values(files, ensemble, _merged(stored, given, names))
        answer = Answer.of(ensemble, rows)
    print_notes(rows.report.notes, stderr=True)
    print_findings(rows.report.findings, stderr=True)
    as_json = as_json or (out is not None and out.suffix.lower() == ".json")
    data = b"".join([*json_pieces(answer), b"\n"] if as_json else csv_pieces(answer))
    if out:
        with writing(out):
            out.write_bytes(data)
    elif sys.stdout.isatty():
        print(*map(visible, data.decode().rstrip("\r\n").split("\r\n")), sep="\n")
    else:
        typer.echo(data, nl=False)


def _merged(stored: "Options", given: "Options", names: dict[str, str]) -> "Options":
    """The job's options under those given, with each model's own following its new name."""
    options = stored.model_copy(update=given.overrides())
    renamed = {
        option: {names.get(name, name): own for name, own in getattr(options, option).items()}
        for option in ("values_by_model", "class_by_model")
    }
    return options.model_copy(update=renamed)
