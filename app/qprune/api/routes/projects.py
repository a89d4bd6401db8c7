"""The routes that tell what each project deploys now."""

from fastapi import APIRouter, Response

from qprune.api.dependencies import Cursor, Limit, Service, Tenant
from qprune.api.errors.problems import documented
from qprune.api.polling.etags import UNCHANGED, IfNoneMatch, with_etag
from qprune.api.schemas import ProjectPage
from qprune.resources import Project
from qprune.store import projects

router = APIRouter(prefix="/projects", tags=["projects"])


@router.get("", response_model=ProjectPage, responses=UNCHANGED)
def list_projects(
    service: Service,
    tenant: Tenant,
    limit: Limit = 50,
    cursor: Cursor = None,
    if_none_match: IfNoneMatch = "",
) -> Response:
    """A page of the projects in which a job has succeeded, sorted by name."""
    page = projects.list_projects(service.db, tenant, limit=limit, cursor=cursor)
    return with_etag(page, if_none_match)


@router.get("/{name}", response_model=Project, responses={**UNCHANGED, **documented("not-found")})
def get_project(
    name: str, service: Service, tenant: Tenant, if_none_match: IfNoneMatch = ""
) -> Response:
    """The ensemble to deploy now, and the latest decisions. 404 until a job has succeeded."""
    return with_etag(projects.get_project(service.db, tenant, name), if_none_match)
