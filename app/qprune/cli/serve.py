"""`qprune serve`: the API, with workers of its own or on Celery."""

from typing import Annotated

import typer

from qprune.cli.errors import exit_on_error, fail
from qprune.cli.options import PROCESSES, DataDir, default_processes


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, show_default=PROCESSES, help="Worker processes, when there is no broker."
        ),
    ] = None,
    allow_remote: Annotated[
        bool,
        typer.Option(
            "--allow-remote/--no-allow-remote",
            envvar="QPRUNE_ALLOW_REMOTE",
            help="Permit a --host that other machines can reach, without API keys.",
        ),
    ] = False,
    demo: Annotated[
        bool, typer.Option("--demo", help="Run a job on sample data, and keep serving.")
    ] = False,
) -> None:
    """Migrate the database and serve the API.

    Jobs run in this command's own worker processes, or on Celery if QPRUNE_BROKER_URL is set.
    """
    from qprune.cli.startup import (
        launched_workers,
        listen,
        load_settings,
        migrating,
        opened_database,
    )

    settings = load_settings(data_dir)
    if demo and settings.api_keys:
        fail("the demo sends no key. Unset QPRUNE_API_KEYS, or leave out --demo.")
    if workers and settings.broker_url:
        typer.echo("--workers is ignored: with a broker, `qprune worker` runs the jobs.", err=True)
    if settings.broker_url:
        from qprune_worker.broker_check import check_broker

        with exit_on_error():
            check_broker(settings)
    allow_remote = allow_remote or bool(settings.api_keys)
    with listen(host, port, allow_remote) as listener, opened_database(settings) as db:
        if demo:  # Its own requests would scroll its story away.
            settings = settings.model_copy(update={"log_level": "warning"})
        with launched_workers(settings, db, workers or default_processes()) as pool:
            with migrating(settings):
                db.migrate()
            from qprune import logs
            from qprune.cli.server import run_server

            logs.configure(settings)
            run_server(settings, db, listener, pool, demo)
