"""`qprune serve`, `worker` and `warm-up`: the processes of the service."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from qprune.cli.options import PROCESSES, default_processes, option
from qprune.cli.output import fail, make_folder

DataDir = Annotated[
    Path | None,
    option(
        "The folder for the SQLite database and the workers' cache.",
        envvar="QPRUNE_DATA_DIR",
        show_default="./qprune-data",
    ),
]


def serve(
    host: Annotated[str, option("The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, option("0 picks a free port.", min=0, max=65535)] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[
        int | None, option("Worker processes, when there is no broker.", **PROCESSES)
    ] = None,
    allow_remote: Annotated[
        bool, option("Permit a --host open to others, without keys.", envvar="QPRUNE_ALLOW_REMOTE")
    ] = False,
    demo: Annotated[bool, option("Also run a job on sample data.", names=["--demo"])] = False,
) -> None:
    """Migrate the database and serve the API.

    Jobs run in this command's own worker processes, or on Celery if QPRUNE_BROKER_URL is set.
    """
    from qprune.cli import startup
    from qprune.store.db.database import Database

    settings = startup.load_settings(data_dir)
    if demo and settings.api_keys:
        fail("the demo sends no key. Unset QPRUNE_API_KEYS, or leave out --demo.")
    if demo:  # Its own requests would scroll its story away.
        settings = settings.model_copy(update={"log_level": "warning"})
    if workers and settings.broker_url:
        typer.echo("--workers is ignored: with a broker, `qprune worker` runs the jobs.", err=True)
    with startup.listen(host, port, allow_remote or bool(settings.api_keys)) as listener:
        make_folder(settings.data_dir, "--data-dir")
        processes = workers or default_processes()
        with closing(Database(settings)) as db, startup.launch(settings, db, processes) as pool:
            with startup.migrating(settings):
                db.migrate()
            from qprune.cli.http_server import run_server

            run_server(settings, db, listener, pool, demo)


def worker(
    concurrency: Annotated[int | None, option("Jobs to run at once.", **PROCESSES)] = None,
    data_dir: DataDir = None,
) -> None:
    """Run jobs as a Celery worker. Needs QPRUNE_DATABASE_URL and QPRUNE_BROKER_URL."""
    from qprune.cli import startup
    from qprune_worker.celery_worker import run_worker

    settings = startup.load_settings(data_dir)
    if not settings.broker_url:
        fail(
            "a worker needs QPRUNE_DATABASE_URL (Postgres) and QPRUNE_BROKER_URL (Redis). "
            "Without them, `qprune serve` runs jobs itself."
        )
    make_folder(settings.data_dir, "--data-dir")
    with startup.migrating(settings):
        raise typer.Exit(run_worker(settings, concurrency or default_processes()))


def warm_up() -> None:
    """Compile the kernels of eprl, lattice and the like now. A default job needs none."""
    from qprune.engine.run import warmup

    warmup.warm_up()
    typer.echo("The kernels are compiled.")
