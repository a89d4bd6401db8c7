"""`qprune projects` shows a server's projects, and `qprune project` feeds or steers one."""

from pathlib import Path
from typing import Annotated

import typer

import qprune
from qprune.cli.options import LOCAL_SERVER, AsJson, Files, Labels, OptionsJson, Server, argument
from qprune.cli.output import BLOCKED, print_findings, print_json, print_table, say
from qprune.cli.parsing import parse_options
from qprune.engine.numerals import number

app = typer.Typer(no_args_is_help=True, help="Feed a project, or choose its current job.")

Name = Annotated[str, argument("The project's name.", "PROJECT")]
Batch = Annotated[str, argument("A batch's id, as `qprune projects NAME` lists it.", "BATCH")]


def projects(
    name: Annotated[str | None, argument("Show this project's history.", "[NAME]")] = None,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """List a server's projects, or show one's history and track record."""
    with qprune.Client(server) as client:
        found = list(client.projects()) if name is None else [client.project(name)]
    if as_json:
        print_json(found if name is None else found[0])
    elif not found:
        say("There are no projects. One begins when a job with --project succeeds.")
    else:
        _print_current(found)
        if name is not None:
            _print_history(found[0])


def _print_current(projects: list["qprune.Project"]) -> None:
    rows = [["project", "job", "members"]]
    for project in projects:
        members = ", ".join(member.model for member in project.best.ensemble.members)
        rows.append([project.name, project.job_id, members])
    print_table(rows, unwrapped=["job"])
    for project in projects:
        print_findings(project.findings, stderr=False, prefix=f"{project.name}: ")
        if project.pinned:
            say(f"{project.name} is pinned.")
        if project.held:
            say(f"{project.name}: {project.held.job_id} is held. {project.held.reason}")


def _print_history(project: "qprune.Project") -> None:
    say()
    for entry in project.history:
        say(f"{entry.finished_at:%Y-%m-%d} {entry.job_id} {entry.action}: {entry.reason}")
    if batches := project.track_record:
        rows = [["batch", "rows", batches[0].metric, "expected", "best single", "used"]]
        for batch in batches:
            scores = (batch.score, batch.expected, batch.best_single_score)
            shown = ("" if score is None else number(score) for score in scores)
            rows.append([batch.batch_id, f"{batch.rows:,}", *shown, "yes" if batch.used else "no"])
        say()
        print_table(rows, unwrapped=["batch"])


@app.command("add-models", help="Add models, and wait for the project's next job.")
@app.command("add-rows", help="Add a batch of rows, and wait for the project's next job.")
def add(
    context: typer.Context,
    name: Name,
    files: Files,
    labels: Labels = None,
    options: OptionsJson = None,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    with qprune.Client(server) as client:
        send = {"add-rows": client.add_project_rows, "add-models": client.add_project_models}
        job = send[str(context.info_name)](name, files, labels, **parse_options(options))
        _wait(client, job.id, as_json)


@app.command()
def correct_labels(
    name: Name,
    batch: Batch,
    labels: Annotated[Path, argument("The right labels, with any ids.", "FILE")],
    options: OptionsJson = None,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Replace labels of a batch, and wait for the project's next job."""
    with qprune.Client(server) as client:
        job = client.correct_labels(name, batch, labels, **parse_options(options))
        _wait(client, job.id, as_json)


@app.command()
def take_back(
    name: Name, batch: Batch, server: Server = LOCAL_SERVER, as_json: AsJson = False
) -> None:
    """Remove a batch, and wait for the project's next job."""
    with qprune.Client(server) as client:
        _wait(client, client.take_back(name, batch).id, as_json)


def _wait(client: "qprune.Client", job_id: str, as_json: bool) -> None:
    decision, job = client.wait(job_id).decision, client.job(job_id)
    print_findings(job.findings)
    if as_json:
        print_json(job)
    else:
        say(f"{job.id} is {'held' if job.held else 'current'}.")
        if decision:
            say(f"{decision.action}: {decision.reason}")
    if job.held:
        raise typer.Exit(BLOCKED)


@app.command()
def promote(
    name: Name,
    job: Annotated[str, argument("One of its jobs that succeeded.", "JOB")],
    server: Server = LOCAL_SERVER,
) -> None:
    """Make a job current, whether it is held or was current before."""
    with qprune.Client(server) as client:
        _print_deployed(client.promote(name, job))


@app.command()
def pin(name: Name, server: Server = LOCAL_SERVER) -> None:
    """Keep the current job. Later jobs run, and are held."""
    with qprune.Client(server) as client:
        _print_deployed(client.pin(name))


@app.command()
def unpin(name: Name, server: Server = LOCAL_SERVER) -> None:
    """Let the next job take over again."""
    with qprune.Client(server) as client:
        _print_deployed(client.unpin(name))


def _print_deployed(project: "qprune.Project") -> None:
    say(f"{project.name} {'is pinned to' if project.pinned else 'deploys'} {project.job_id}.")


@app.command()
def delete(name: Name, server: Server = LOCAL_SERVER) -> None:
    """End a project. Its jobs and datasets stay."""
    with qprune.Client(server) as client:
        client.delete_project(name)
