"""`qprune project`: feeding a project, and steering it by hand."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qprune.cli.errors import BLOCKED, exit_on_error
from qprune.cli.options import LOCAL_SERVER, AsJson, Files, Labels, OptionsJson, Server

if TYPE_CHECKING:
    from qprune.client.client import Client
    from qprune.resources import Job, Project

app = typer.Typer(no_args_is_help=True, help="Feed a project, or choose its current job.")

Name = Annotated[str, typer.Argument(metavar="PROJECT", help="The project's name.")]
Batch = Annotated[
    str, typer.Argument(metavar="BATCH", help="A batch's id, as `qprune projects NAME` lists it.")
]


@app.command()
def add_rows(
    name: Name,
    files: Files,
    labels: Labels = None,
    options: OptionsJson = "{}",
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Add a batch of rows, and wait for the project's next job."""
    _feed(server, as_json, lambda c: c.add_project_rows(name, files, labels, **_given(options)))


@app.command()
def add_models(
    name: Name,
    files: Files,
    labels: Labels = None,
    options: OptionsJson = "{}",
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Add models, and wait for the project's next job."""
    _feed(server, as_json, lambda c: c.add_project_models(name, files, labels, **_given(options)))


@app.command()
def correct_labels(
    name: Name,
    batch: Batch,
    labels: Annotated[Path, typer.Argument(metavar="FILE", help="The right labels, with any ids.")],
    options: OptionsJson = "{}",
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Replace labels of a batch, and wait for the project's next job."""
    _feed(server, as_json, lambda c: c.correct_labels(name, batch, labels, **_given(options)))


@app.command()
def take_back(
    name: Name, batch: Batch, server: Server = LOCAL_SERVER, as_json: AsJson = False
) -> None:
    """Remove a batch, and wait for the project's next job."""
    _feed(server, as_json, lambda client: client.take_back(name, batch))


@app.command()
def promote(
    name: Name,
    job: Annotated[str, typer.Argument(metavar="JOB", help="One of its jobs that succeeded.")],
    server: Server = LOCAL_SERVER,
) -> None:
    """Make a job current, whether it is held or was current before."""
    _steer(server, lambda client: client.promote(name, job))


@app.command()
def pin(name: Name, server: Server = LOCAL_SERVER) -> None:
    """Keep the current job. Later jobs run, and are held."""
    _steer(server, lambda client: client.pin(name))


@app.command()
def unpin(name: Name, server: Server = LOCAL_SERVER) -> None:
    """Let the next job take over again."""
    _steer(server, lambda client: client.unpin(name))


@app.command()
def delete(name: Name, server: Server = LOCAL_SERVER) -> None:
    """End a project. Its jobs and datasets stay."""
    from qprune.client.client import Client

    with exit_on_error(), Client(server) as client:
        client.delete_project(name)


def _given(options: str) -> dict[str, Any]:
    from qprune.cli.parsing import parse_options

    return parse_options(options).model_dump(exclude_unset=True)


def _feed(server: str, as_json: bool, send: Callable[["Client"], "Job"]) -> None:
    from qprune.cli.terminal import print_findings, print_json, say
    from qprune.client.client import Client

    with exit_on_error(), Client(server) as client:
        job_id = send(client).id
        decision, job = client.wait(job_id).decision, client.job(job_id)
    print_findings(job.findings, stderr=True)
    if as_json:
        print_json(job.model_dump(mode="json"))
    else:
        say(f"{job.id} is {'held' if job.held else 'current'}.")
        if decision:
            say(f"{decision.action}: {decision.reason}")
    if job.held:
        raise typer.Exit(BLOCKED)


def _steer(server: str, send: Callable[["Client"], "Project"]) -> None:
    from qprune.cli.terminal import say
    from qprune.client.client import Client

    with exit_on_error(), Client(server) as client:
        project = send(client)
    say(f"{project.name} {'is pinned to' if project.pinned else 'deploys'} {project.job_id}.")
