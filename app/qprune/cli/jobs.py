"""`qprune jobs` and `qprune cancel`: a server's jobs."""

from itertools import islice
from typing import Annotated, Literal

import qprune
from qprune.cli.options import LOCAL_SERVER, AsJson, Server, argument, option
from qprune.cli.output import print_json, print_table, say
from qprune.engine.numerals import number

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def jobs(
    server: Server = LOCAL_SERVER,
    status: Annotated[Status | None, option("Only jobs in this state.")] = None,
    dataset: Annotated[str | None, option("Only jobs on this dataset.", "ID")] = None,
    project: Annotated[str | None, option("Only jobs in this project.", "NAME")] = None,
    name: Annotated[str | None, option("Only jobs with this in their name.", "TEXT")] = None,
    limit: Annotated[int, option("How many to list.", min=1, max=10**9)] = 20,
    as_json: AsJson = False,
) -> None:
    """List a server's jobs, newest first."""
    with qprune.Client(server) as client:
        found = list(islice(client.jobs(status, dataset, project=project, name=name), limit + 1))
    if as_json:
        print_json(found[:limit])
    elif found:
        headers = ["id", "status", "method", "score", "size", "name"]
        print_table([headers, *map(_row, found[:limit])], unwrapped=["id", "status"])
    else:
        filtered = status or dataset or project or name
        say("There are no such jobs." if filtered else "There are no jobs.")
    if len(found) > limit:
        say("There are older jobs. Raise --limit to list them.", stderr=True)


def _row(job: "qprune.Job") -> list[str]:
    status = f"running {job.progress.fraction:.0%}" if job.status == "running" else job.status
    score = f"{job.spec.metric} {number(job.best.score)}" if job.best else ""
    size = str(job.best.ensemble.size) if job.best else ""
    return [job.id, status, job.spec.method, score, size, job.spec.name or ""]


def cancel(
    job_id: Annotated[str, argument("An id from `qprune jobs`.", "JOB")],
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Stop a job on a server. It keeps the best ensemble that it has found."""
    with qprune.Client(server) as client:
        job = client.cancel(job_id)
    if as_json:
        print_json(job)
    elif job.status in ("succeeded", "failed"):
        say(f"{job.id} had already {job.status}.")
    elif job.status != "cancelled":
        say(f"{job.id} has been asked to stop, but no worker has stopped it yet.")
    elif job.best is None:
        say(f"{job.id} is cancelled. It had no ensemble yet.")
    else:
        score = f"{job.spec.metric} {number(job.best.score)}"
        say(f"{job.id} is cancelled. It keeps its best: {score}, size {job.best.ensemble.size}.")
