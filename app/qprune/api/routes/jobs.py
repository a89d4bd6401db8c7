"""The routes that start, watch, stop and remove jobs."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from qprune.api.dependencies import Cursor, IdempotencyKey, Limit, Service, Tenant, Wait
from qprune.api.errors.problems import documented
from qprune.api.openapi.document import JOB_REQUEST
from qprune.api.polling.etags import UNCHANGED, IfMatch, IfNoneMatch, with_etag
from qprune.api.routes.intake import accept_job
from qprune.api.schemas import JobPage
from qprune.resources import Job, Status
from qprune.store import datasets, jobs
from qprune.store.errors import UnavailableError

router = APIRouter(prefix="/jobs", tags=["jobs"])

SUBMITS = documented(
    "not-found", "stalled", "not-ready", "too-large", "unsupported-media-type", "too-many-jobs"
)


@router.post("", status_code=202, responses=SUBMITS, openapi_extra=JOB_REQUEST)
async def create_job(
    request: Request,
    response: Response,
    service: Service,
    tenant: Tenant,
    wait: Wait = 0,
    key: IdempotencyKey = None,
) -> Job:
    """Start a search on a stored dataset, or on the data in the same request.

    With `wait`, the answer is held until the job ends or that many seconds pass.
    """
    job = await service.uploads.take(request, partial(accept_job, service, tenant, key))
    return await accepted(job, response, service, tenant, wait)


async def accepted(job: Job, response: Response, service: Service, tenant: str, wait: float) -> Job:
    """The answer to a request that has queued a job."""
    response.headers["Location"] = f"{service.settings.path_prefix}/v1/jobs/{job.id}"
    try:
        return await _awaited(job.id, service, tenant, wait) if wait else job
    except UnavailableError:
        # The job is stored, and a 503 would make its sender submit it again.
        return job


@router.get("", responses=documented("not-found"))
def list_jobs(
    service: Service,
    tenant: Tenant,
    status: Status | None = None,
    dataset_id: str | None = None,
    project: str | None = None,
    name: Annotated[
        str | None,
        Query(
            max_length=1000,
            description="Any part of the job's name, in any case, or the last six or more "
            "characters of its id, also as in the title `Job 3fa9c1`.",
        ),
    ] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> JobPage:
    """A page of jobs, newest first."""
    if dataset_id is not None:
        # A mistyped id must not pass for a dataset without jobs.
        datasets.get_dataset(service.db, tenant, dataset_id)
    page = jobs.list_jobs(
        service.db,
        tenant,
        limit=limit,
        cursor=cursor,
        status=status,
        dataset_id=dataset_id,
        project=project,
        name=name,
    )
    return JobPage(items=page.items, next=page.next)


@router.get("/{job_id}", response_model=Job, responses={**UNCHANGED, **documented("not-found")})
async def get_job(
    job_id: str, service: Service, tenant: Tenant, wait: Wait = 0, if_none_match: IfNoneMatch = ""
) -> Response:
    """A job. With `wait`, the answer is held until it ends or that many seconds pass."""
    return with_etag(await _awaited(job_id, service, tenant, wait), if_none_match)


@router.post("/{job_id}/cancel", responses=documented("not-found"))
async def cancel_job(job_id: str, service: Service, tenant: Tenant, wait: Wait = 0) -> Job:
    """Stop a search at its next chunk and keep its best. Repeating this is harmless.

    With `wait`, the answer is held until the job has stopped.
    """
    job = await run_in_threadpool(jobs.cancel_job, service.db, tenant, job_id)
    if not job.ended:
        # A job that has given up its worker to another needs one again, to write its result.
        service.workers.ring()
    return await _awaited(job_id, service, tenant, wait) if wait else job


@router.delete(
    "/{job_id}",
    status_code=204,
    responses=documented("not-found", "conflict", "precondition-failed"),
)
def delete_job(job_id: str, service: Service, tenant: Tenant, if_match: IfMatch) -> None:
    """Stop a job if it runs, and remove all that it produced. Refused for a current job."""
    jobs.delete_job(service.db, tenant, job_id, if_match)
    service.q_tables.forget()


async def _awaited(job_id: str, service: Service, tenant: str, wait: float) -> Job:
    fetch = partial(service.polls.job, tenant, job_id)
    return await service.changes.wait_for(job_id, wait, fetch, lambda job: job.ended)
