"""The routes that start, watch, stop and remove jobs."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from starlette.concurrency import run_in_threadpool

from qprune.api.dependencies import Caller, Cursor, Limit, Wait
from qprune.api.errors.problems import Kind, documented
from qprune.api.openapi.document import JOB_REQUEST
from qprune.api.polling.etags import IfMatch, WithETag
from qprune.api.routes.intake import Intake
from qprune.api.schemas import JobPage
from qprune.api.uploads.bodies import read_submission
from qprune.api.uploads.isolation import read_isolated
from qprune.resources import Job, Status
from qprune.store import datasets, jobs

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], responses=documented(Kind.NOT_FOUND))

NamePart = Annotated[
    str | None,
    Query(
        max_length=1000,
        description="Any part of the job's name, in any case, or the last six or more "
        "characters of its id, also as in the title `Job 3fa9c1`.",
    ),
]


@router.post("", status_code=202, openapi_extra=JOB_REQUEST)
async def create_job(intake: Intake, if_match: IfMatch, wait: Wait = 0) -> Job:
    """Start a search on a stored dataset, or on the data in the same request.

    With `wait`, the answer is held until the job ends or that many seconds pass. `If-Match` takes
    the `ETag` of the job's `project`.
    """
    read = partial(read_isolated, read_submission, intake.caller.service.caps)
    return await intake.job(read, if_match, wait)


@router.get("")
def list_jobs(
    caller: Caller,
    status: Status | None = None,
    dataset_id: str | None = None,
    project: str | None = None,
    name: NamePart = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> JobPage:
    """A page of jobs, newest first."""
    if dataset_id is not None:
        # A mistyped id must not pass for a dataset without jobs.
        datasets.get_dataset(caller.db, caller.tenant, dataset_id)
    page = jobs.list_jobs(
        caller.db,
        caller.tenant,
        limit=limit,
        cursor=cursor,
        status=status,
        dataset_id=dataset_id,
        project=project,
        name=name,
    )
    return JobPage(items=page.items, next=page.next)


@router.get("/{job_id}", response_model=Job)
async def get_job(job_id: str, caller: Caller, with_etag: WithETag, wait: Wait = 0) -> Response:
    """A job. With `wait`, the answer is held until it ends or that many seconds pass."""
    return with_etag(await caller.service.polls.wait(caller.tenant, job_id, wait))


@router.post("/{job_id}/cancel")
async def cancel_job(job_id: str, caller: Caller, wait: Wait = 0) -> Job:
    """Stop a search at its next chunk and keep its best. Repeating this is harmless.

    With `wait`, the answer is held until the job has stopped.
    """
    job = await run_in_threadpool(jobs.cancel_job, caller.db, caller.tenant, job_id)
    if not job.ended:
        # A job that has given up its worker to another needs one again, to write its result.
        caller.service.workers.ring()
    return await caller.service.polls.wait(caller.tenant, job_id, wait) if wait else job


@router.delete("/{job_id}", status_code=204, responses=documented(Kind.CONFLICT))
def delete_job(job_id: str, caller: Caller, if_match: IfMatch) -> None:
    """Stop a job if it runs, and remove all that it produced. Refused for a current job."""
    jobs.delete_job(caller.db, caller.tenant, job_id, if_match)
    caller.service.q_tables.forget()
