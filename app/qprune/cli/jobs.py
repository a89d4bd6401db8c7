"""`qprune jobs` and `qprune cancel`: a server's jobs."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qprune.cli.errors import exit_on_error
from qprune.cli.options import LOCAL_SERVER, AsJson, Server
from qprune.engine.numerals import number

if TYPE_CHECKING:
    from qprune.resources import Job

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def jobs(
    server: Server = LOCAL_SERVER,
    status: Annotated[Status | None, typer.Option(help="Only jobs in this state.")] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="ID", help="Only jobs on this dataset.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only jobs in this project.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only jobs with this in their name.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List a server's jobs, newest first."""
    from rich.table import Column

    from qprune.cli.terminal import print_json, print_table, say
    from qprune.client.client import Client

    with exit_on_error(), Client(server) as client:
        found = list(islice(client.jobs(status, dataset, project=project, name=name), limit + 1))
    listed = found[:limit]
    if as_json:
        print_json([job.model_dump(mode="json") for job in listed])
    elif listed:
        columns = [Column(name, no_wrap=True) for name in ("id", "status")]
        columns += [Column(name, overflow="fold") for name in ("method", "score", "size", "name")]
        print_table(columns, [_row(job) for job in listed])
    else:
        filtered = status or dataset or project or name
        say("There are no such jobs." if filtered else "There are no jobs.")
    if len(found) > limit:
        say("There are older jobs. Raise --limit to list them.", stderr=True)


def cancel(
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="An id from `qprune jobs`.")],
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Stop a job on a server. It keeps the best ensemble that it has found."""
    from qprune.cli.terminal import print_json, say
    from qprune.client.client import Client

    with exit_on_error(), Client(server) as client:
        job = client.cancel(job_id)
    if as_json:
        print_json(job.model_dump(mode="json"))
    elif job.status in ("succeeded", "failed"):
        say(f"{job.id} had already {job.status}.")
    elif job.status != "cancelled":
        say(f"{job.id} has been asked to stop, but no worker has stopped it yet.")
    elif job.best is None:
        say(f"{job.id} is cancelled. It had no ensemble yet.")
    else:
        score = f"{job.spec.metric} {number(job.best.score)}"
        say(f"{job.id} is cancelled. It keeps its best: {score}, size {job.best.ensemble.size}.")


def _row(job: "Job") -> list[str]:
    best = job.best
    return [
        job.id,
        f"running {job.progress.fraction:.0%}" if job.status == "running" else job.status,
        job.spec.method,
        f"{job.spec.metric} {number(best.score)}" if best else "",
        str(best.ensemble.size) if best else "",
        job.spec.name or "",
    ]
