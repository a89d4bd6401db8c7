"""`qprune worker` and `qprune warm-up`: a Celery worker, and compiling its kernels ahead."""

from typing import Annotated

import typer

from qprune.cli.errors import exit_on_error, fail
from qprune.cli.options import PROCESSES, DataDir, default_processes


def worker(
    concurrency: Annotated[
        int | None, typer.Option(min=1, show_default=PROCESSES, help="Jobs to run at once.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Run jobs as a Celery worker. Needs QPRUNE_DATABASE_URL and QPRUNE_BROKER_URL."""
    from qprune.cli.startup import load_settings, migrating

    settings = load_settings(data_dir)
    if not settings.broker_url:
        fail(
            "a worker needs QPRUNE_DATABASE_URL (Postgres) and QPRUNE_BROKER_URL (Redis). "
            "Without them, `qprune serve` runs jobs itself."
        )
    from qprune_worker.broker_check import check_broker
    from qprune_worker.celery_worker import run_worker

    with exit_on_error():
        check_broker(settings)
    with migrating(settings):
        raise typer.Exit(run_worker(settings, concurrency or default_processes()))


def compile_kernels() -> None:
    """Compile the kernels of eprl, lattice and the like now. A default job needs none."""
    from qprune.engine.run.warmup import warm_up

    warm_up()
    typer.echo("The kernels are compiled.")
