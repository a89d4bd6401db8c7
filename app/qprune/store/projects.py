"""A tenant's projects: reading them, and changing them by hand."""

from typing import Any

import sqlalchemy as sa

from qprune.errors import InputError
from qprune.resources import Job, Page, Project
from qprune.store.db.database import Database
from qprune.store.endings import make_current
from qprune.store.errors import ConflictError, NotReadyError
from qprune.store.ids import find
from qprune.store.jobs import best_of, read_job
from qprune.store.pages import fill_page
from qprune.store.project_rows import ProjectRows
from qprune.store.records import Precondition
from qprune.store.tables import UNFINISHED, jobs, project_history, projects, track_records
from qprune.text import check_text

_HISTORY_LENGTH = 100
_TRACK_RECORD_LENGTH = 1000
_PROJECTS_A_PAGE = 100


def get_inheritance(db: Database, tenant: str, name: str) -> tuple[Job | None, dict[str, Any]]:
    """What a project gives to its next job: the current job and the settings, if it has any."""
    with db.read() as tx:
        rows = ProjectRows(tx, tenant, name)
        job_id = (project := rows.read()) and project.job_id
        return read_job(tx, tenant, job_id) if job_id else None, rows.settings()


def latest_dataset(db: Database, tenant: str, name: str) -> str:
    """The id of the dataset that an addition to the project grows."""
    with db.read() as tx:
        rows = ProjectRows(tx, tenant, name)
        rows.existing()
        if (dataset_id := rows.latest_dataset()) is None:
            raise ConflictError(
                f"The project {name!r} has no dataset left. Submit a job with data and its name."
            )
        return dataset_id


def get_project(db: Database, tenant: str, name: str) -> Project:
    """One project, which exists from its first submission. It is a conflict until it has a job."""
    with db.read() as tx:
        return _read_project(ProjectRows(tx, tenant, name))


def list_projects(
    db: Database, tenant: str, *, limit: int, cursor: str | None = None
) -> Page[Project]:
    """A page of those with a current job, by name. Each takes queries, so a page is short."""
    check_text("cursor", cursor)
    limit = min(limit, _PROJECTS_A_PAGE)
    query = sa.select(projects.c.name).filter_by(tenant=tenant).order_by(projects.c.name)
    query = query.where(projects.c.job_id.is_not(None), projects.c.name > (cursor or ""))
    with db.read() as tx:
        names = tx.scalars(query.limit(limit + 1)).all()
        rows = [ProjectRows(tx, tenant, name) for name in names]
        return fill_page(rows, limit, _read_project, lambda own: own.name)


def promote(
    db: Database, tenant: str, name: str, job_id: str, precondition: Precondition | None = None
) -> Project:
    """Make any of the project's succeeded jobs current, even while the project is pinned."""
    with db.write() as tx:
        rows = ProjectRows(tx, tenant, name)
        rows.existing()
        query = sa.select(jobs.c.project, jobs.c.status).with_for_update(key_share=True)
        job = find(tx, query, tenant, job_id)
        if job.project != name:
            raise InputError(
                f"job_id: {job_id} is not in the project {name!r}. "
                f"GET /v1/jobs?project={name} lists those that are."
            )
        if job.status != "succeeded":
            raise ConflictError(f"Job {job_id} is {job.status}. Promote one that has succeeded.")
        before = rows.existing(lock=True).job_id
        check_project(precondition, rows)
        if before != job_id:
            make_current(rows, job_id, before, promoted=True)
        return _read_project(rows)


def set_pinned(
    db: Database, tenant: str, name: str, precondition: Precondition | None = None, *, pinned: bool
) -> Project:
    """Freeze or free the current job. Freeing it promotes none of those that were held."""
    with db.write() as tx:
        rows = ProjectRows(tx, tenant, name)
        check_project(precondition, rows)
        rows.update(pinned=pinned)
        return _read_project(rows)


def delete_project(
    db: Database, tenant: str, name: str, precondition: Precondition | None = None
) -> None:
    """Remove a project with its history and track record. Its jobs stay, in no project."""
    with db.write() as tx:
        rows = ProjectRows(tx, tenant, name)
        own = sa.select(jobs.c.id).where(rows.of(jobs)).order_by(jobs.c.id)
        tx.execute(own.with_for_update(key_share=True))
        rows.existing(lock=True)
        check_project(precondition, rows)
        tx.update(jobs, rows.of(jobs), project=None)
        tx.delete(projects, rows.of(projects))


def check_project(precondition: Precondition | None, rows: ProjectRows) -> None:
    """If there is a precondition, lock the project and test it."""
    if precondition:
        precondition(_read_project(rows) if rows.existing(lock=True).job_id else None)


def _read_project(rows: ProjectRows) -> Project:
    project, tx = rows.existing(), rows.tx
    held = tx.value(jobs.c.held, project.held_job_id)
    if project.job_id is None:
        raise _no_current_job(rows, held)
    job = read_job(tx, rows.tenant, project.job_id)
    return Project(
        name=rows.name,
        job_id=job.id,
        best=best_of(job),
        findings=job.findings,
        held=held,
        pinned=project.pinned,
        dataset_id=rows.latest_dataset() or job.dataset_id,
        spec=rows.settings(),
        history=rows.entries(project_history, _HISTORY_LENGTH),
        track_record=rows.entries(track_records, _TRACK_RECORD_LENGTH),
    )


def _no_current_job(rows: ProjectRows, held: dict[str, Any] | None) -> ConflictError:
    nothing = f"The project {rows.name!r} has nothing to deploy yet."
    unfinished = sa.select(jobs.c.id).where(rows.of(jobs), UNFINISHED)
    if job_id := rows.tx.scalar(unfinished.limit(1)):
        return NotReadyError(f"{nothing} Job {job_id} has not ended. Ask again.")
    why = f" Job {held['job_id']} is held. {held['reason']}" if held else ""
    return ConflictError(
        f"{nothing}{why} Submit another job to the project, or POST the `job_id` of one that "
        f"succeeded to /v1/projects/{rows.name}/promote."
    )
