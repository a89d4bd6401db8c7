"""A tenant's jobs and what they have produced. The workers' side is in `leases`."""

import time
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from qprune.engine.recipe.file import to_fields
from qprune.engine.results import Progress, Result, Snapshot
from qprune.errors import InputError
from qprune.resources import Job, Page, Status
from qprune.spec import Spec
from qprune.store.chunks import read_chunks
from qprune.store.datasets import insert_dataset, lock_dataset, read_findings
from qprune.store.db.database import Database
from qprune.store.endings import end_job
from qprune.store.errors import (
    ConflictError,
    NotFoundError,
    NotReadyError,
    ProjectGrewError,
    TooManyJobsError,
)
from qprune.store.idempotency import IdempotentRequest, store_key
from qprune.store.ids import checked_cursor, checked_id, is_id, new_id
from qprune.store.pages import query_page
from qprune.store.project_rows import ProjectRows, refuse_deleting_current
from qprune.store.quota import check_quota, checkpoint_bytes, count_job, within_quota
from qprune.store.records import UNFINISHED, Joining, NewDataset, Precondition, StoredJob
from qprune.store.tables import checkpoint_chunks, jobs, projects, results, snapshots
from qprune.store.track_record import forget_batch, record_batches
from qprune.text import check_text

_POLL_SECONDS = 0.05
_QUOTA_LOCKS = int.from_bytes(b"jobs")
_SHORTEST_ID_ENDING = 6
"""A search for fewer characters would match ids by chance."""
_ID_ENDING = sa.func.substr(jobs.c.id, sa.func.length(jobs.c.id) - _SHORTEST_ID_ENDING + 1)
_UNNAMED = sa.func.trim(sa.func.coalesce(jobs.c.name, "")) == ""
_DEFAULT_TITLE = sa.literal("job ").concat(_ID_ENDING)
"""What the dashboard calls a job that has no name, in lower case."""
# To its caller a job is queued until its worker's first report, which for a search holds a
# snapshot. So only a baseline is ever running without a best.
_UNREPORTED = (jobs.c.best_seq == 0) & (jobs.c.search_seconds == 0)
_STATUS = sa.case(((jobs.c.status == "running") & _UNREPORTED, "queued"), else_=jobs.c.status)
_WITH_BEST = sa.select(jobs, snapshots, _STATUS.label("shown_status")).outerjoin_from(
    jobs, snapshots, (snapshots.c.job_id == jobs.c.id) & (snapshots.c.seq == jobs.c.best_seq)
)
# Built once: for the queries that callers poll, building costs more than running.
_NAMED = (jobs.c.tenant == sa.bindparam("tenant")) & (jobs.c.id == sa.bindparam("job_id"))
_ONE = _WITH_BEST.where(_NAMED)
_MANY = _WITH_BEST.where(jobs.c.id.in_(sa.bindparam("ids", expanding=True)))
_IDS_A_QUERY = 1000


class JobBatch:
    """Jobs of any tenants. Each is parsed on demand, so an unreadable one fails only its caller."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self._rows = {(row.tenant, row.id): row for row in rows}
        self._parsed: dict[str, StoredJob] = {}

    def job(self, tenant: str, job_id: str) -> StoredJob:
        """One of them, if it is this tenant's."""
        if (row := self._rows.get((tenant, job_id))) is None:
            raise NotFoundError("job", job_id)
        if job_id not in self._parsed:
            self._parsed[job_id] = _job(row)
        return self._parsed[job_id]


def create_job(
    db: Database,
    tenant: str,
    dataset: str | NewDataset,
    spec: Spec,
    request: IdempotentRequest | None = None,
    max_unfinished: int | None = None,
    joining: Joining | None = None,
) -> StoredJob:
    """Queue a resolved spec on a dataset's id, or on a new dataset: both are stored or neither."""
    check_text("name", spec.name)
    with db.write() as connection:
        if isinstance(dataset, NewDataset):
            dataset_id = insert_dataset(db, connection, tenant, dataset)
        else:
            dataset_id = dataset
            lock_dataset(connection, tenant, dataset_id, shared=True)
            check_quota(db, connection, tenant)
        # The ids' order decides which settings a project has, so all servers must use one clock.
        now = connection.execute(sa.select(db.now())).scalar_one()
        job_id = new_id("job", now)
        connection.execute(
            sa.insert(jobs).values(
                id=job_id,
                tenant=tenant,
                dataset_id=dataset_id,
                status="queued",
                spec=spec.model_dump(mode="json")
                | {"incumbent_recipe": to_fields(spec.incumbent_recipe)},
                name=spec.name and spec.name.casefold(),
                progress=Progress().model_dump(),
                settings=joining and joining.settings,
                findings=read_findings(connection, dataset_id),
                checkpoint_version=int(spec.continue_from is not None),
                created_at=now,
            )
        )
        count_job(connection, job_id)
        if spec.continue_from is not None:
            _inherit_checkpoint(db, connection, tenant, dataset_id, spec.continue_from, job_id)
        store_key(connection, tenant, request, job_id=job_id)
        if spec.project is not None:
            rows = ProjectRows(connection, tenant, spec.project)
            _join_project(db, rows, job_id, dataset_id, joining or Joining({}))
        job = read_job(connection, tenant, job_id)
        if max_unfinished is not None:
            _check_unfinished(db, connection, tenant, max_unfinished)
        return job


def get_job(db: Database, tenant: str, job_id: str) -> StoredJob:
    """One job, with its best snapshot."""
    with db.read_once() as connection:
        return read_job(connection, tenant, job_id)


def find_jobs(db: Database, job_ids: Iterable[str]) -> JobBatch:
    """Those of these jobs that exist."""
    ids = [job_id for job_id in set(job_ids) if is_id("job", job_id)]
    rows: list[Any] = []
    with db.read_once() as connection:
        for start in range(0, len(ids), _IDS_A_QUERY):
            rows += connection.execute(_MANY, {"ids": ids[start : start + _IDS_A_QUERY]}).all()
    return JobBatch(rows)


def get_settled_job(db: Database, tenant: str, job_id: str) -> StoredJob:
    """One job, once a checkpoint that follows its end is stored or overdue."""
    while True:
        due = sa.select(jobs.c.id).where(_owned(tenant, job_id), jobs.c.checkpoint_due > db.now())
        with db.read() as connection:
            if connection.scalar(due) is None:
                return read_job(connection, tenant, job_id)
        time.sleep(_POLL_SECONDS)


def list_jobs(
    db: Database,
    tenant: str,
    *,
    limit: int,
    cursor: str | None = None,
    status: Status | None = None,
    dataset_id: str | None = None,
    project: str | None = None,
    name: str | None = None,
) -> Page[StoredJob]:
    """A page of jobs, newest first.

    `name` is any part of theirs, the end of their id, or the start of an unnamed job's title.
    """
    query = _WITH_BEST.where(jobs.c.tenant == tenant).order_by(jobs.c.id.desc())
    if cursor is not None:
        query = query.where(jobs.c.id < checked_cursor("job", cursor))
    if status is not None:
        query = query.where(
            jobs.c.status.in_(UNFINISHED if status in UNFINISHED else [status]),
            _STATUS.in_([status]),
        )
    if dataset_id is not None:
        check_text("dataset_id", dataset_id)
        query = query.where(jobs.c.dataset_id == dataset_id)
    if project is not None:
        check_text("project", project)
        query = query.where(jobs.c.project == project)
    if name:
        check_text("name", name)
        matches = jobs.c.name.contains(name.casefold(), autoescape=True)
        matches |= _UNNAMED & _DEFAULT_TITLE.startswith(name.casefold(), autoescape=True)
        if len(name) >= _SHORTEST_ID_ENDING:
            matches |= jobs.c.id.endswith(name.casefold(), autoescape=True)
        query = query.where(matches)
    with db.read() as connection:
        return query_page(connection, query, limit, _job, lambda row: row.id)


def best_of(job: Job) -> Snapshot:
    """The latest snapshot, however the job ended."""
    if job.best is None:
        raise _missing(job, "snapshot")
    return job.best


def list_snapshots(
    db: Database, tenant: str, job_id: str, *, limit: int, after: int = 0
) -> Page[Snapshot]:
    """A page of snapshots, oldest first. Its cursor is the `after` of the next page."""
    query = sa.select(snapshots).where(snapshots.c.job_id == job_id, snapshots.c.seq > after)
    with db.read() as connection:
        read_job(connection, tenant, job_id)
        oldest_first = query.order_by(snapshots.c.seq)
        return query_page(connection, oldest_first, limit, read_snapshot, lambda row: str(row.seq))


def get_result(db: Database, tenant: str, job_id: str) -> Result:
    """The result of a job that succeeded, or was cancelled with a best."""
    with db.read() as connection:
        job = read_job(connection, tenant, job_id)
        result = connection.scalar(sa.select(results.c.result).where(results.c.job_id == job_id))
    if result is None or job.stop_reason is None or job.best is None:
        raise _missing(job, "result")
    return Result.model_validate(result)


def get_checkpoint(db: Database, tenant: str, job_id: str) -> bytes:
    """The latest checkpoint."""
    with db.read() as connection:
        job = read_job(connection, tenant, job_id)
        if not job.checkpoint_version:
            raise _missing(job, "checkpoint")
        return b"".join(read_chunks(connection, checkpoint_chunks, job_id))


def cancel_job(db: Database, tenant: str, job_id: str) -> StoredJob:
    """End a job that has no best yet; ask a worker to end any other, with a result."""
    asked = sa.update(jobs).where(
        _owned(tenant, job_id), jobs.c.status.in_(UNFINISHED), jobs.c.cancel_requested_at.is_(None)
    )
    with db.write() as connection:
        if connection.execute(asked.values(cancel_requested_at=db.now())).rowcount:
            end_job(db, connection, job_id, jobs.c.best_seq == 0, stop_reason="cancelled")
            db.announce(connection, job_id)
        return read_job(connection, tenant, job_id)


def delete_job(
    db: Database, tenant: str, job_id: str, precondition: Precondition | None = None
) -> None:
    """Remove a job and all that it produced. A worker that holds it stops at its next chunk."""
    with db.deleting() as connection:
        refuse_deleting_current(connection, _owned(tenant, job_id))
        if precondition:
            precondition(read_job(connection, tenant, job_id))
        if not connection.execute(sa.delete(jobs).where(_owned(tenant, job_id))).rowcount:
            raise NotFoundError("job", job_id)
        db.announce(connection, job_id)


def read_job(connection: sa.Connection, tenant: str, job_id: str) -> StoredJob:
    """One job, as the caller's transaction sees it."""
    row = connection.execute(_ONE, {"tenant": tenant, "job_id": checked_id("job", job_id)}).first()
    if row is None:
        raise NotFoundError("job", job_id)
    return _job(row)


def _join_project(
    db: Database, rows: ProjectRows, job_id: str, dataset_id: str, joining: Joining
) -> None:
    insert = (postgresql if db.is_postgres else sqlite).insert(projects)
    insert = insert.values(tenant=rows.tenant, name=rows.name, pinned=False)
    while (project := rows.read(lock=True)) is None:
        rows.connection.execute(insert.on_conflict_do_nothing())
    if joining.check:
        joining.check(rows)
    if joining.grows is not None and joining.grows != rows.latest_dataset():
        raise ProjectGrewError("The project's dataset changed meanwhile. Send the request again.")
    rows.connection.execute(sa.update(jobs).where(jobs.c.id == job_id).values(project=rows.name))
    if joining.takes_back is not None:
        forget_batch(rows, joining.takes_back)
    if rows.latest_dataset() == dataset_id:
        rows.update(dataset_id=dataset_id)
        if project.job_id is not None:
            record_batches(rows, project.job_id, dataset_id)


def _check_unfinished(db: Database, connection: sa.Connection, tenant: str, most: int) -> None:
    # A tenant's submissions take turns from here to their commit, so each counts those before it.
    # On SQLite all writers do.
    if db.is_postgres:
        turn = sa.func.pg_advisory_xact_lock(_QUOTA_LOCKS, sa.func.hashtext(tenant))
        connection.execute(sa.select(turn))
    unfinished = (jobs.c.tenant == tenant) & jobs.c.status.in_(UNFINISHED)
    if connection.execute(sa.select(sa.func.count()).where(unfinished)).scalar_one() > most:
        raise TooManyJobsError(
            f"Your queued and running jobs have reached this server's limit of {most:,}. "
            "Wait for one to end, cancel one, or raise QPRUNE_MAX_UNFINISHED_JOBS."
        )


def _inherit_checkpoint(
    db: Database,
    connection: sa.Connection,
    tenant: str,
    dataset_id: str,
    parent_id: str,
    job_id: str,
) -> None:
    # A copy, so that the parent may be deleted while its child waits.
    lock = sa.select(jobs.c.id).where(_owned(tenant, parent_id)).with_for_update(read=True)
    connection.execute(lock)
    parent = read_job(connection, tenant, parent_id)
    if parent.dataset_id != dataset_id:
        raise InputError(
            f"continue_from: job {parent_id} ran on another dataset. "
            f"Send dataset_id {parent.dataset_id!r}."
        )
    if not parent.ended:
        raise InputError(
            f"continue_from: job {parent_id} is still {parent.status}. "
            "Cancel it or wait for its end."
        )
    if not parent.checkpoint_version:
        raise InputError(
            f"continue_from: job {parent_id} ended before its first checkpoint. "
            "Leave continue_from out to start afresh."
        )
    chunks = checkpoint_chunks.c
    copy = sa.select(sa.literal(job_id), chunks.position, chunks.data)
    with within_quota(db, connection, tenant, checkpoint_bytes(connection, parent_id)):
        connection.execute(
            sa.insert(checkpoint_chunks).from_select(
                ["owner_id", "position", "data"], copy.where(chunks.owner_id == parent_id)
            )
        )


def _missing(job: Job, what: str) -> ConflictError:
    if not job.ended:
        return NotReadyError(f"Job {job.id} is {job.status} and has no {what} yet. Ask again.")
    why = f"it failed. {job.error}" if job.error else "it was cancelled before it had one."
    rest = " Its best ensemble is still at the job's /best." if job.best else ""
    return ConflictError(f"Job {job.id} has no {what}: {why}{rest}")


def _owned(tenant: str, job_id: str) -> sa.ColumnElement[bool]:
    return (jobs.c.tenant == tenant) & (jobs.c.id == checked_id("job", job_id))


def read_snapshot(row: Any) -> Snapshot:
    """A row of the table of snapshots."""
    return Snapshot.model_validate({name: getattr(row, name) for name in Snapshot.model_fields})


def _job(row: Any) -> StoredJob:
    derived = {
        "status": row.shown_status,
        "best": read_snapshot(row) if row.best_seq else None,
        "started_at": None if row.shown_status == "queued" else row.started_at,
    }
    return StoredJob.model_validate(row._asdict() | derived)
