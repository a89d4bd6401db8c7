"""A tenant's jobs and what they have produced. The workers' side is in `leases`."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from qprune.engine.recipe.file import to_fields
from qprune.engine.results import Progress, Result, Snapshot
from qprune.errors import InputError
from qprune.resources import Job, Page, Status
from qprune.spec import Spec
from qprune.store import tables
from qprune.store.chunks import checkpoint_bytes, read_checkpoint
from qprune.store.datasets import SHARE_DATASET, insert_dataset
from qprune.store.db.database import Database, Transaction
from qprune.store.endings import end_job
from qprune.store.errors import (
    ConflictError,
    NotFoundError,
    NotReadyError,
    ProjectGrewError,
    TooManyJobsError,
)
from qprune.store.idempotency import IdempotentRequest, store_key
from qprune.store.ids import find, is_id, new_id, owned
from qprune.store.pages import newest_first, query_page
from qprune.store.project_rows import ProjectRows, refuse_deleting_current
from qprune.store.quota import check_quota, count_job, within_quota
from qprune.store.records import Joining, NewDataset, Precondition, StoredJob
from qprune.store.tables import UNFINISHED, checkpoint_chunks, jobs, results, snapshots
from qprune.store.track_record import entry_of, record_batches
from qprune.text import check_text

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
# Built once: for the query that callers poll, building costs more than running.
_MANY = _WITH_BEST.where(jobs.c.id.in_(sa.bindparam("ids", expanding=True)))
_IDS_A_QUERY = 900
"""SQLite takes 999 parameters before 3.32."""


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
    stored = spec.model_dump(mode="json") | {"incumbent_recipe": to_fields(spec.incumbent_recipe)}
    with db.write() as tx:
        if isinstance(dataset, NewDataset):
            dataset = insert_dataset(tx, tenant, dataset)
        else:
            find(tx, SHARE_DATASET, tenant, dataset)
            check_quota(tx, tenant)
        # The ids' order decides which settings a project has, so all servers must use one clock.
        job_id = new_id(jobs, now := tx.time())
        tx.insert(
            jobs,
            id=job_id,
            tenant=tenant,
            dataset_id=dataset,
            status="queued",
            spec=stored,
            name=spec.name and spec.name.casefold(),
            progress=Progress().model_dump(),
            settings=joining and joining.settings,
            findings=tx.value(tables.datasets.c.report, dataset).get("findings", []),
            checkpoint_version=int(spec.continue_from is not None),
            created_at=now,
        )
        count_job(tx, job_id)
        if spec.continue_from is not None:
            _inherit_checkpoint(tx, tenant, dataset, spec.continue_from, job_id)
        if request:
            store_key(tx, tenant, request, job_id=job_id)
        if spec.project is not None:
            _join(ProjectRows(tx, tenant, spec.project), job_id, dataset, joining or Joining({}))
        job = read_job(tx, tenant, job_id)
        if max_unfinished is not None:
            tx.take_turns(b"jobs", tenant)  # So each submission counts those before it.
            unfinished = sa.select(sa.func.count()).where(jobs.c.tenant == tenant, UNFINISHED)
            if tx.first(unfinished)[0] > max_unfinished:
                raise TooManyJobsError(
                    "Your queued and running jobs have reached this server's limit of "
                    f"{max_unfinished:,}. Wait, cancel one, or raise QPRUNE_MAX_UNFINISHED_JOBS."
                )
        return job


def get_job(db: Database, tenant: str, job_id: str) -> StoredJob:
    """One job, with its best snapshot."""
    return find_jobs(db, [job_id])(tenant, job_id)


def find_jobs(db: Database, job_ids: Iterable[str]) -> Callable[[str, str], StoredJob]:
    """Read jobs of any tenants at once, and return a function like `get_job` for them."""
    ids, rows = [job_id for job_id in set(job_ids) if is_id(jobs, job_id)], {}
    with db.read_once() as tx:
        for start in range(0, len(ids), _IDS_A_QUERY):
            for row in tx.execute(_MANY, {"ids": ids[start : start + _IDS_A_QUERY]}):
                rows[row.tenant, row.id] = row

    @cache  # Each is parsed on demand, so an unreadable one fails only its caller.
    def job(tenant: str, job_id: str) -> StoredJob:
        if (tenant, job_id) not in rows:
            raise NotFoundError("job", job_id)
        return _job(rows[tenant, job_id])

    return job


def list_jobs(
    db: Database,
    tenant: str,
    *,
    limit: int,
    cursor: str | None = None,
    status: Status | None = None,
    name: str | None = None,
    **equal: str | None,
) -> Page[StoredJob]:
    """A page of jobs. `equal` may give their `dataset_id` and their `project`.

    `name` is any part of theirs, the end of their id, or the start of an unnamed job's title.
    """
    query = _WITH_BEST.where(jobs.c.tenant == tenant)
    if status is not None:
        # The stored status is there for its index.
        query = query.where(jobs.c.status.in_([status, "running"]), _STATUS.in_([status]))
    for column, value in equal.items():
        if value is not None:
            check_text(column, value)
            query = query.where(jobs.c[column] == value)
    if name:
        check_text("name", name)
        matches = jobs.c.name.contains(name.casefold(), autoescape=True)
        matches |= _UNNAMED & _DEFAULT_TITLE.startswith(name.casefold(), autoescape=True)
        if len(name) >= _SHORTEST_ID_ENDING:
            matches |= jobs.c.id.endswith(name.casefold(), autoescape=True)
        query = query.where(matches)
    return newest_first(db, query, limit, cursor, _job)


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
    with db.read() as tx:
        find(tx, sa.select(jobs.c.id), tenant, job_id)
        return query_page(tx, query.order_by(snapshots.c.seq), limit, read_snapshot, "seq")


def get_result(db: Database, tenant: str, job_id: str) -> Result:
    """The result of a job that succeeded, or was cancelled with a best."""
    with db.read() as tx:
        job, result = read_job(tx, tenant, job_id), tx.value(results.c.result, job_id)
    if result is None or job.stop_reason is None or job.best is None:
        raise _missing(job, "result")
    return Result.model_validate(result)


def get_checkpoint(db: Database, tenant: str, job_id: str) -> bytes:
    """The latest checkpoint."""
    with db.read() as tx:
        if not (job := read_job(tx, tenant, job_id)).checkpoint_version:
            raise _missing(job, "checkpoint")
        return read_checkpoint(tx, job_id)


def cancel_job(db: Database, tenant: str, job_id: str) -> StoredJob:
    """End a job that has no best yet; ask a worker to end any other, with a result."""
    unasked = owned(jobs, tenant, job_id) & jobs.c.cancel_requested_at.is_(None)
    with db.write() as tx:
        if tx.update(jobs, unasked, UNFINISHED, cancel_requested_at=db.now()):
            tx.announce(job_id)
            if not tx.value(jobs.c.best_seq, job_id):
                end_job(tx, job_id, "cancelled")
        return read_job(tx, tenant, job_id)


def delete_job(
    db: Database, tenant: str, job_id: str, precondition: Precondition | None = None
) -> None:
    """Remove a job and all that it produced. A worker that holds it stops at its next chunk."""
    with db.write(deletes=True) as tx:
        refuse_deleting_current(tx, own := owned(jobs, tenant, job_id))
        if precondition:
            precondition(read_job(tx, tenant, job_id))
        if not tx.delete(jobs, own):
            raise NotFoundError("job", job_id)
        tx.announce(job_id)


def read_job(tx: Transaction, tenant: str, job_id: str) -> StoredJob:
    """One job, as the caller's transaction sees it."""
    return _job(find(tx, _WITH_BEST, tenant, job_id))


def _join(rows: ProjectRows, job_id: str, dataset_id: str, joining: Joining) -> None:
    tx = rows.tx
    insert = (postgresql if tx.db.is_postgres else sqlite).insert(tables.projects)
    insert = insert.values(tenant=rows.tenant, name=rows.name, pinned=False)
    while (project := rows.read(lock=True)) is None:
        tx.execute(insert.on_conflict_do_nothing())
    if joining.check:
        joining.check(rows)
    if joining.grows is not None and joining.grows != rows.latest_dataset():
        raise ProjectGrewError("The project's dataset changed meanwhile. Send the request again.")
    tx.update(jobs, jobs.c.id == job_id, project=rows.name)
    if joining.takes_back is not None:
        tx.delete(tables.track_records, entry_of(rows, joining.takes_back))
    if rows.latest_dataset() == dataset_id:
        rows.update(dataset_id=dataset_id)
        if project.job_id is not None:
            record_batches(rows, project.job_id, dataset_id)


def _inherit_checkpoint(
    tx: Transaction, tenant: str, dataset_id: str, parent_id: str, job_id: str
) -> None:
    """A copy, so that the parent may be deleted while its child waits."""
    find(tx, sa.select(jobs.c.id).with_for_update(read=True), tenant, parent_id)
    parent, job = read_job(tx, tenant, parent_id), f"continue_from: job {parent_id}"
    if parent.dataset_id != dataset_id:
        raise InputError(f"{job} ran on another dataset. Send dataset_id {parent.dataset_id!r}.")
    if not parent.ended:
        raise InputError(f"{job} is still {parent.status}. Cancel it or wait for its end.")
    if not parent.checkpoint_version:
        raise InputError(f"{job} ended before its first checkpoint. Leave continue_from out.")
    chunks = checkpoint_chunks.c
    copy = sa.select(sa.literal(job_id), chunks.position, chunks.data)
    copy = copy.where(chunks.owner_id == parent_id)
    with within_quota(tx, tenant, checkpoint_bytes(tx, parent_id)):
        tx.execute(sa.insert(checkpoint_chunks).from_select(chunks.keys(), copy))


def _missing(job: Job, what: str) -> ConflictError:
    if not job.ended:
        return NotReadyError(f"Job {job.id} is {job.status} and has no {what} yet. Ask again.")
    why = f"it failed. {job.error}" if job.error else "it was cancelled before it had one."
    rest = " Its best ensemble is still at the job's /best." if job.best else ""
    return ConflictError(f"Job {job.id} has no {what}: {why}{rest}")


def read_snapshot(row: Any) -> Snapshot:
    """A row of the table of snapshots."""
    return Snapshot.model_validate({name: getattr(row, name) for name in Snapshot.model_fields})


def _job(row: Any) -> StoredJob:
    fields = row._asdict() | {"status": row.shown_status}
    fields["best"] = read_snapshot(row) if row.best_seq else None
    fields["started_at"] = None if row.shown_status == "queued" else row.started_at
    return StoredJob.model_validate(fields)
