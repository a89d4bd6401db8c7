"""`qprune predict` and `qprune export`: using an ensemble that is in a file or on a server."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import qprune
from qprune.cli.options import SERVER, AsJson, Files, OptionsJson, argument, option
from qprune.cli.output import check_out, fail, print_report, say, writing
from qprune.cli.parsing import parse_options, parse_pairs
from qprune.text import visible

RecipeSource = Annotated[
    str, argument("A file saved by `select --out`. With --server, a job's id.", "RECIPE")
]
Pick = Annotated[
    str, option("Which ensemble of a job: best, best_single, policy, or a `front` id like size-2.")
]


def predict(
    source: RecipeSource,
    files: Files,
    options: OptionsJson = None,
    rename: Annotated[
        list[str] | None,
        option("The member OLD is called NEW in these files. Can be repeated.", "OLD=NEW"),
    ] = None,
    out: Annotated[Path | None, option("Write here: JSON if it ends in .json, else CSV.")] = None,
    as_json: AsJson = False,
    server: Annotated[str | None, SERVER] = None,
    pick: Pick = "best",
) -> None:
    """Apply an ensemble to its members' predictions for new rows, and print CSV."""
    from qprune.formats.options import Options
    from qprune.formats.pipeline import read_new_values
    from qprune.formats.writing.answers import Answer, csv_pieces, json_pieces

    check_out(out, *files, Path(source))
    given = Options(**parse_options(options)).overrides()
    names = parse_pairs(rename or (), "--rename lgbm=lgbm_FULL")
    if server is None:
        recipe = _load(source, pick)
        stored = Options(class_by_model=recipe.upload_options.get("class_by_model") or {})
    else:
        with qprune.Client(server) as client:
            result = client.result(source)
        recipe, stored = result.recipe(pick), result.options
    for name in sorted(names.keys() - {member.model for member in recipe.lineup}):
        say(f"Warning: --rename names {name!r}, which is no member.", "yellow", stderr=True)
    recipe = recipe.renamed(names)
    merged: dict[str, Any] = dict(stored) | {"missing": recipe.missing} | given
    for by_model in ("values_by_model", "class_by_model"):
        merged[by_model] = {names.get(name, name): own for name, own in merged[by_model].items()}
    rows = read_new_values(files, recipe, stored.model_copy(update=merged))
    answer = Answer(recipe, rows)
    print_report(rows.report)
    as_json = as_json or (out is not None and out.suffix.lower() == ".json")
    data = b"".join([*json_pieces(answer), b"\n"] if as_json else csv_pieces(answer))
    if not out and sys.stdout.isatty():
        print(*map(visible, data.decode().rstrip("\r\n").split("\r\n")), sep="\n")
    else:
        _write(data, out)


def export(
    source: RecipeSource,
    format: Annotated[
        Literal["python", "sql", "json"],
        option("A Python file that needs only numpy, a SQL query, or the JSON recipe."),
    ] = "python",
    out: Annotated[Path | None, option("Write to this file.")] = None,
    server: Annotated[str | None, SERVER] = None,
    pick: Pick = "best",
    missing: Annotated[
        Literal["keep", "refuse"] | None,
        option("Whether the file answers rows with gaps. The default is the recipe's."),
    ] = None,
    dialect: Annotated[
        Literal["postgres", "sqlite", "duckdb", "spark"] | None,
        option("For sql: the database. The default, postgres, also runs on SQLite."),
    ] = None,
) -> None:
    """Print an ensemble as code that runs without qprune."""
    from qprune.export import to_source

    check_out(out, Path(source))
    if server is None:
        text = to_source(_load(source, pick).with_missing(missing), format, dialect=dialect)
    else:
        with qprune.Client(server) as client:
            text = client.export(source, format, pick, missing=missing, dialect=dialect)
    _write(text.encode(), out)


def _load(file: str, pick: str) -> "qprune.Recipe":
    if pick != "best":
        fail("a recipe's file holds one ensemble. Leave out --pick, or name a job on --server.")
    return qprune.Recipe.load(Path(file))


def _write(data: bytes, out: Path | None) -> None:
    if out:
        with writing(out):
            out.write_bytes(data)
    else:
        typer.echo(data, nl=False)
