"""`qprune projects`: a server's projects and their current ensembles."""

from typing import TYPE_CHECKING, Annotated

import typer

from qprune.cli.errors import exit_on_error
from qprune.cli.options import LOCAL_SERVER, AsJson, Server

if TYPE_CHECKING:
    from qprune.resources import BatchRecord, Project


def projects(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Show this project's history.")
    ] = None,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """List a server's projects, or show one's history and track record."""
    from rich.table import Column

    from qprune.cli.terminal import print_findings, print_json, print_table, say
    from qprune.client.client import Client

    with exit_on_error(), Client(server) as client:
        found = list(client.projects()) if name is None else [client.project(name)]
    if as_json:
        dumped = [project.model_dump(mode="json") for project in found]
        print_json(dumped if name is None else dumped[0])
        return
    if not found:
        say("There are no projects. One begins when a job with --project succeeds.")
        return
    columns = [Column("project", overflow="fold"), Column("job", no_wrap=True)]
    print_table([*columns, Column("members", overflow="fold")], list(map(_row, found)))
    for project in found:
        print_findings(project.findings, prefix=f"{project.name}: ")
    for project in found:
        if project.pinned:
            say(f"{project.name} is pinned.")
        if project.held:
            say(f"{project.name}: {project.held.job_id} is held. {project.held.reason}")
    if name is None:
        return
    say("")
    for entry in found[0].history:
        say(f"{entry.finished_at:%Y-%m-%d} {entry.job_id} {entry.action}: {entry.reason}")
    if batches := found[0].track_record:
        say("")
        heads = ("rows", batches[0].metric, "expected", "best single", "used")
        print_table(
            [Column("batch", no_wrap=True), *map(Column, heads)], list(map(_record, batches))
        )


def _record(batch: "BatchRecord") -> list[str]:
    from qprune.engine.numerals import number

    scores = (batch.score, batch.expected, batch.best_single_score)
    shown = ("" if score is None else number(score) for score in scores)
    return [batch.batch_id, f"{batch.rows:,}", *shown, "yes" if batch.used else "no"]


def _row(project: "Project") -> list[str]:
    members = ", ".join(member.model for member in project.best.ensemble.members)
    return [project.name, project.job_id, members]
