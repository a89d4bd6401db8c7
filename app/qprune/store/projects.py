"""A tenant's projects. Nothing is stored for one: it is read from the jobs that name it."""

from typing import Any

import sqlalchemy as sa

from qprune.resources import Page, Project, ProjectDecision
from qprune.store.db.database import Database
from qprune.store.errors import NotFoundError
from qprune.store.jobs import best_of, read_job
from qprune.store.pages import fill_page
from qprune.store.records import StoredJob
from qprune.store.tables import jobs, results, snapshots
from qprune.text import check_text

_HISTORY_LENGTH = 20
_PROJECTS_A_PAGE = 100

_later = jobs.alias("later")
IS_CURRENT = (
    jobs.c.project.is_not(None)
    & (jobs.c.status == "succeeded")
    & ~sa.exists().where(
        _later.c.tenant == jobs.c.tenant,
        _later.c.project == jobs.c.project,
        _later.c.status == "succeeded",
        _later.c.id > jobs.c.id,
    )
)
"""Whether a job is its project's current one: of those that succeeded, the last submitted."""

_SUCCEEDED = (jobs.c.tenant == sa.bindparam("tenant")) & (jobs.c.status == "succeeded")
_NEWEST_FIRST = (
    sa.select(jobs.c.id)
    .where(_SUCCEEDED, jobs.c.project == sa.bindparam("name"))
    .order_by(jobs.c.id.desc())
)
_HISTORY = (
    _NEWEST_FIRST.add_columns(
        jobs.c.finished_at,
        results.c.result["decision"].label("decision"),
        snapshots.c.ensemble["members"].label("members"),
    )
    .join_from(
        jobs, snapshots, (snapshots.c.job_id == jobs.c.id) & (snapshots.c.seq == jobs.c.best_seq)
    )
    .outerjoin(results, results.c.job_id == jobs.c.id)
    .limit(_HISTORY_LENGTH)
)


def current_job(db: Database, tenant: str, name: str) -> StoredJob | None:
    """The job whose `best` the project deploys, or None until one has succeeded."""
    with db.read() as connection:
        job_id = connection.scalar(_NEWEST_FIRST.limit(1), {"tenant": tenant, "name": name})
        return None if job_id is None else read_job(connection, tenant, job_id)


def get_project(db: Database, tenant: str, name: str) -> Project:
    """One project, which exists once one of its jobs has succeeded."""
    with db.read() as connection:
        return _read_project(connection, tenant, name)


def list_projects(
    db: Database, tenant: str, *, limit: int, cursor: str | None = None
) -> Page[Project]:
    """A page of projects, by name. Each takes queries of its own, so a long page ends early."""
    check_text("cursor", cursor)
    limit = min(limit, _PROJECTS_A_PAGE)
    query = sa.select(jobs.c.project).distinct().where(_SUCCEEDED, jobs.c.project > (cursor or ""))
    query = query.order_by(jobs.c.project).limit(limit + 1)
    with db.read() as connection:
        names = connection.scalars(query, {"tenant": tenant}).all()
        return fill_page(names, limit, lambda name: _read_project(connection, tenant, name), str)


def _read_project(connection: sa.Connection, tenant: str, name: str) -> Project:
    rows = connection.execute(_HISTORY, {"tenant": tenant, "name": name}).all()
    if not rows:
        raise NotFoundError("project", name)
    job = read_job(connection, tenant, rows[0].id)
    return Project(
        name=name,
        job_id=job.id,
        best=best_of(job),
        warnings=job.warnings,
        history=list(map(_decision, rows)),
    )


def _decision(row: Any) -> ProjectDecision:
    decision = row.decision or {
        "action": "switch",
        "added": [member["model"] for member in row.members],
        "removed": [],
        "reason": "The job had no incumbent.",
    }
    return ProjectDecision(job_id=row.id, finished_at=row.finished_at, **decision)
