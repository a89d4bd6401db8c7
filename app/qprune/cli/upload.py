"""`qprune upload`: a dataset on a server, new or grown from another."""

from functools import partial
from typing import Annotated

import typer

from qprune.cli.errors import exit_on_error, fail
from qprune.cli.options import LOCAL_SERVER, AsJson, Files, Labels, OptionsJson, Server


def upload(
    files: Files,
    labels: Labels = None,
    options: OptionsJson = "{}",
    add_models_to: Annotated[
        str | None, typer.Option(metavar="ID", help="The files hold more models for this dataset.")
    ] = None,
    add_rows_to: Annotated[
        str | None, typer.Option(metavar="ID", help="The files hold more rows for this dataset.")
    ] = None,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Store a dataset on a server, or add rows or models to one. Prints the new dataset's id."""
    from qprune.cli.parsing import parse_options
    from qprune.cli.terminal import print_findings, print_json, print_notes, say
    from qprune.client.client import Client

    if add_models_to is not None and add_rows_to is not None:
        fail("rows and models need separate uploads. Leave out --add-models-to or --add-rows-to.")
    with exit_on_error(), Client(server) as client:
        send = partial(client.upload)
        if add_models_to is not None:
            send = partial(client.add_models, add_models_to)
        elif add_rows_to is not None:
            send = partial(client.add_rows, add_rows_to)
        dataset = send(files, labels, **parse_options(options).model_dump(exclude_unset=True))
    print_notes(dataset.report.notes, stderr=True)
    print_findings(dataset.report.findings, stderr=True)
    if as_json:
        print_json(dataset.model_dump(mode="json"))
    else:
        say(f"Stored {len(dataset.models):,} models on {dataset.rows:,} rows.", stderr=True)
        say(dataset.id)
