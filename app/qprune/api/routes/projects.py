"""The routes that tell what each project deploys, feed it, and steer it by hand."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from qprune.api.dependencies import Caller, Cursor, Limit, Wait
from qprune.api.errors.problems import Kind, documented
from qprune.api.errors.validation import validate
from qprune.api.openapi.document import ADDITION_REQUEST, LABELS_REQUEST, PROMOTE_REQUEST
from qprune.api.polling.etags import IfMatch, WithETag
from qprune.api.routes.growth import Change, change_project
from qprune.api.routes.intake import Intake
from qprune.api.schemas import ProjectPage, PromoteBody
from qprune.api.uploads.bodies import json_fields
from qprune.api.uploads.multipart import Body
from qprune.resources import Job, Project
from qprune.store import projects

router = APIRouter(prefix="/v1/projects", tags=["projects"])

_NEEDS_A_JOB = documented(Kind.CONFLICT, Kind.NOT_READY)
_FEEDS: dict[str, Any] = {"status_code": 202, "responses": _NEEDS_A_JOB}


@router.get("", response_model=ProjectPage)
def list_projects(
    caller: Caller, with_etag: WithETag, limit: Limit = 50, cursor: Cursor = None
) -> Response:
    """A page of the projects that have a current job, sorted by name."""
    return with_etag(projects.list_projects(caller.db, caller.tenant, limit=limit, cursor=cursor))


@router.get("/{name}", response_model=Project, responses=_NEEDS_A_JOB)
def get_project(name: str, caller: Caller, with_etag: WithETag) -> Response:
    """The ensemble to deploy now, and how the project is doing. 409 until a job is current."""
    return with_etag(projects.get_project(caller.db, caller.tenant, name))


@router.delete("/{name}", status_code=204)
def delete_project(name: str, caller: Caller, if_match: IfMatch) -> None:
    """End a project. Its jobs and datasets stay, and can then be deleted."""
    projects.delete_project(caller.db, caller.tenant, name, if_match)


@router.post("/{name}/rows", openapi_extra=ADDITION_REQUEST, **_FEEDS)
async def add_project_rows(name: str, intake: Intake, if_match: IfMatch, wait: Wait = 0) -> Job:
    """Add a batch of rows to the project's latest dataset, and start the next job."""
    return await _feed(intake, name, Change("rows"), if_match, wait)


@router.post("/{name}/models", openapi_extra=ADDITION_REQUEST, **_FEEDS)
async def add_project_models(name: str, intake: Intake, if_match: IfMatch, wait: Wait = 0) -> Job:
    """Add models to the project's latest dataset, and start the next job."""
    return await _feed(intake, name, Change("models"), if_match, wait)


@router.post("/{name}/batches/{batch_id}/labels", openapi_extra=LABELS_REQUEST, **_FEEDS)
async def correct_labels(
    name: str, batch_id: str, intake: Intake, if_match: IfMatch, wait: Wait = 0
) -> Job:
    """Replace labels of a batch, and start the next job."""
    return await _feed(intake, name, Change("labels", batch_id), if_match, wait)


@router.delete("/{name}/batches/{batch_id}", **_FEEDS)
async def take_back_batch(
    name: str, batch_id: str, intake: Intake, if_match: IfMatch, wait: Wait = 0
) -> Job:
    """Remove a batch from the project's latest dataset, and start the next job."""
    return await _feed(intake, name, Change("take_back", batch_id), if_match, wait)


@router.post("/{name}/promote", responses=_NEEDS_A_JOB, openapi_extra=PROMOTE_REQUEST)
async def promote(name: str, request: Request, caller: Caller, if_match: IfMatch) -> Project:
    """Make a job current, whether it is held or was current before."""

    def use(body: Body) -> Project:
        job_id = validate(PromoteBody, json_fields(body)).job_id
        return projects.promote(caller.db, caller.tenant, name, job_id, if_match)

    return await caller.service.uploads.take(request, use)


@router.post("/{name}/pin", responses=_NEEDS_A_JOB)
def pin(name: str, caller: Caller, if_match: IfMatch) -> Project:
    """Keep the current job. Later jobs run, and are held."""
    return projects.set_pinned(caller.db, caller.tenant, name, if_match, pinned=True)


@router.delete("/{name}/pin", responses=_NEEDS_A_JOB)
def unpin(name: str, caller: Caller, if_match: IfMatch) -> Project:
    """Let the next job take over again."""
    return projects.set_pinned(caller.db, caller.tenant, name, if_match, pinned=False)


async def _feed(intake: Intake, name: str, change: Change, if_match: IfMatch, wait: float) -> Job:
    read = partial(change_project, intake.caller, name, change)
    takes_back = change.batch_id if change.kind == "take_back" else None
    return await intake.job(read, if_match, wait, takes_back)
