"""The routes that tell what each project deploys, feed it, and steer it by hand."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from qprune.api.dependencies import Cursor, IdempotencyKey, Limit, Service, Tenant, Wait
from qprune.api.errors.problems import documented
from qprune.api.openapi.document import ADDITION_REQUEST, LABELS_REQUEST
from qprune.api.polling.etags import UNCHANGED, IfMatch, IfNoneMatch, with_etag
from qprune.api.routes.growth import accept_change
from qprune.api.routes.jobs import SUBMITS, accepted
from qprune.api.schemas import ProjectPage, PromoteBody
from qprune.api.uploads.bodies import Change
from qprune.resources import Job, Project
from qprune.store import projects

router = APIRouter(prefix="/projects", tags=["projects"])

_NEEDS_A_JOB = documented("not-found", "conflict", "not-ready")
_STEERS = _NEEDS_A_JOB | documented("precondition-failed")
_CHANGES: dict[str, Any] = {"status_code": 202, "responses": SUBMITS | _STEERS}


@dataclass
class _Feed:
    """A request that changes a project's dataset, and answers with the project's next job."""

    name: str
    request: Request
    response: Response
    service: Service
    tenant: Tenant
    if_match: IfMatch
    key: IdempotencyKey = None

    async def apply(self, change: Change, wait: float) -> Job:
        accept = partial(
            accept_change, self.service, self.tenant, self.key, self.name, change, self.if_match
        )
        job = await self.service.uploads.take(self.request, accept)
        return await accepted(job, self.response, self.service, self.tenant, wait)


Feed = Annotated[_Feed, Depends()]


@router.get("", response_model=ProjectPage, responses=UNCHANGED)
def list_projects(
    service: Service,
    tenant: Tenant,
    limit: Limit = 50,
    cursor: Cursor = None,
    if_none_match: IfNoneMatch = "",
) -> Response:
    """A page of the projects that have a current job, sorted by name."""
    page = projects.list_projects(service.db, tenant, limit=limit, cursor=cursor)
    return with_etag(page, if_none_match)


@router.get("/{name}", response_model=Project, responses=UNCHANGED | _NEEDS_A_JOB)
def get_project(
    name: str, service: Service, tenant: Tenant, if_none_match: IfNoneMatch = ""
) -> Response:
    """The ensemble to deploy now, and how the project is doing. 409 until a job is current."""
    return with_etag(projects.get_project(service.db, tenant, name), if_none_match)


@router.delete("/{name}", status_code=204, responses=documented("not-found", "precondition-failed"))
def delete_project(name: str, service: Service, tenant: Tenant, if_match: IfMatch) -> None:
    """End a project. Its jobs and datasets stay, and can then be deleted."""
    projects.delete_project(service.db, tenant, name, if_match)


@router.post("/{name}/rows", openapi_extra=ADDITION_REQUEST, **_CHANGES)
async def add_project_rows(feed: Feed, wait: Wait = 0) -> Job:
    """Add a batch of rows to the project's latest dataset, and start the next job."""
    return await feed.apply(Change("rows", has_job=True), wait)


@router.post("/{name}/models", openapi_extra=ADDITION_REQUEST, **_CHANGES)
async def add_project_models(feed: Feed, wait: Wait = 0) -> Job:
    """Add models to the project's latest dataset, and start the next job."""
    return await feed.apply(Change("models", has_job=True), wait)


@router.post("/{name}/batches/{batch_id}/labels", openapi_extra=LABELS_REQUEST, **_CHANGES)
async def correct_labels(batch_id: str, feed: Feed, wait: Wait = 0) -> Job:
    """Replace labels of a batch, and start the next job."""
    return await feed.apply(Change("labels", batch_id, has_job=True), wait)


@router.delete("/{name}/batches/{batch_id}", **_CHANGES)
async def take_back_batch(batch_id: str, feed: Feed, wait: Wait = 0) -> Job:
    """Remove a batch from the project's latest dataset, and start the next job."""
    return await feed.apply(Change("take_back", batch_id), wait)


@router.post("/{name}/promote", responses=_STEERS)
def promote(
    name: str, body: PromoteBody, service: Service, tenant: Tenant, if_match: IfMatch
) -> Project:
    """Make a job current, whether it is held or was current before."""
    return projects.promote(service.db, tenant, name, body.job_id, if_match)


@router.post("/{name}/pin", responses=_STEERS)
def pin(name: str, service: Service, tenant: Tenant, if_match: IfMatch) -> Project:
    """Keep the current job. Later jobs run, and are held."""
    return projects.set_pinned(service.db, tenant, name, if_match, pinned=True)


@router.delete("/{name}/pin", responses=_STEERS)
def unpin(name: str, service: Service, tenant: Tenant, if_match: IfMatch) -> Project:
    """Let the next job take over again."""
    return projects.set_pinned(service.db, tenant, name, if_match, pinned=False)
