"""The routes that give out what a job has found."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from starlette.concurrency import run_in_threadpool

from qprune.api.dependencies import Caller, Cursor, Limit, Wait
from qprune.api.errors.problems import Kind, documented
from qprune.api.polling.etags import WithETag
from qprune.api.schemas import QTablePage, SnapshotPage
from qprune.engine.results import Result, Snapshot
from qprune.resources import Job
from qprune.store import jobs

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["ensembles"])

_TOO_EARLY = documented(Kind.NOT_READY, Kind.CONFLICT)


@router.get("/best", response_model=Snapshot, responses=_TOO_EARLY)
async def get_best(job_id: str, caller: Caller, with_etag: WithETag) -> Response:
    """The best ensemble so far. It stays readable after a cancel or a failure.

    If it proves worse than the best single model on held-out rows, the job ends with that model.
    """
    return with_etag(jobs.best_of(await caller.service.polls.job(caller.tenant, job_id)))


@router.get("/snapshots", response_model=SnapshotPage)
async def list_snapshots(
    job_id: str,
    caller: Caller,
    with_etag: WithETag,
    after: Annotated[
        int, Query(ge=0, lt=2**31, description="List only the snapshots with a higher `seq`.")
    ] = 0,
    wait: Wait = 0,
    limit: Limit = 100,
    cursor: Annotated[
        int, Query(ge=0, lt=2**31, description="The `next` value of the previous page.")
    ] = 0,
) -> Response:
    """A page of snapshots, oldest first.

    With `wait`, the answer is held until there is a new snapshot or the job ends.
    """
    after = max(after, cursor)

    def has_news(job: Job) -> bool:
        return job.best is not None and job.best.seq > after

    if wait:
        await caller.service.polls.wait(caller.tenant, job_id, wait, has_news)
    page = await run_in_threadpool(
        jobs.list_snapshots, caller.db, caller.tenant, job_id, limit=limit, after=after
    )
    return with_etag(page)


@router.get("/result", response_model=Result, responses=_TOO_EARLY)
def get_result(job_id: str, caller: Caller, with_etag: WithETag) -> Response:
    """An ended job's ensembles, the score to expect on new rows, and why each model was chosen."""
    return with_etag(jobs.get_result(caller.db, caller.tenant, job_id))


@router.get("/q-table", responses=_TOO_EARLY)
def get_q_table(
    job_id: str, caller: Caller, limit: Limit = 1000, cursor: Cursor = None
) -> QTablePage:
    """A page of the Q-table in the job's latest checkpoint."""
    return caller.service.q_tables.page(caller.tenant, job_id, cursor, limit)
