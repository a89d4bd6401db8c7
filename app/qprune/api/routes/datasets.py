"""The routes under /v1/datasets."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from qprune.api.dependencies import Cursor, IdempotencyKey, Limit, Service, Tenant
from qprune.api.errors.problems import documented
from qprune.api.openapi.document import DATASET_REQUEST
from qprune.api.polling.etags import UNCHANGED, IfMatch, IfNoneMatch, with_etag
from qprune.api.routes.growth import accept_addition
from qprune.api.routes.intake import accept_dataset
from qprune.api.schemas import DatasetPage
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.previews import Preview, read_preview
from qprune.resources import Dataset
from qprune.store import datasets

router = APIRouter(prefix="/datasets", tags=["datasets"])

_GROWS: dict[str, Any] = {
    "status_code": 201,
    "responses": documented(
        "not-found", "stalled", "not-ready", "too-large", "unsupported-media-type"
    ),
    "openapi_extra": DATASET_REQUEST,
}


@router.post(
    "",
    status_code=201,
    responses=documented("stalled", "not-ready", "too-large", "unsupported-media-type"),
    openapi_extra=DATASET_REQUEST,
)
async def create_dataset(
    request: Request,
    response: Response,
    service: Service,
    tenant: Tenant,
    key: IdempotencyKey = None,
) -> Dataset:
    """Upload predictions and labels once, for any number of jobs."""
    dataset = await service.uploads.take(request, partial(accept_dataset, service, tenant, key))
    response.headers["Location"] = f"{request.url.path}/{dataset.id}"
    return dataset


@router.post(
    "/preview",
    responses=documented("stalled", "too-large", "unsupported-media-type"),
    openapi_extra=DATASET_REQUEST,
)
async def preview_dataset(request: Request, service: Service) -> Preview:
    """Read an upload and store nothing. The columns are listed even if it would be refused."""
    return await service.uploads.take(request, partial(read_isolated, read_preview, service.caps))


@router.post("/{dataset_id}/models", **_GROWS)
async def add_models(
    dataset_id: str,
    request: Request,
    response: Response,
    service: Service,
    tenant: Tenant,
    key: IdempotencyKey = None,
) -> Dataset:
    """Make a new dataset with more models for this one's rows. The labels may be left out."""
    accept = partial(accept_addition, service, tenant, key, dataset_id, "models")
    dataset = await service.uploads.take(request, accept)
    response.headers["Location"] = _location(request, dataset)
    return dataset


@router.post("/{dataset_id}/rows", **_GROWS)
async def add_rows(
    dataset_id: str,
    request: Request,
    response: Response,
    service: Service,
    tenant: Tenant,
    key: IdempotencyKey = None,
) -> Dataset:
    """Make a new dataset with more rows for this one's models."""
    accept = partial(accept_addition, service, tenant, key, dataset_id, "rows")
    dataset = await service.uploads.take(request, accept)
    response.headers["Location"] = _location(request, dataset)
    return dataset


@router.get("")
def list_datasets(
    service: Service, tenant: Tenant, limit: Limit = 50, cursor: Cursor = None
) -> DatasetPage:
    """A page of datasets, newest first."""
    page = datasets.list_datasets(service.db, tenant, limit=limit, cursor=cursor)
    return DatasetPage(items=page.items, next=page.next)


@router.get("/{dataset_id}", response_model=Dataset, responses=UNCHANGED | documented("not-found"))
def get_dataset(
    dataset_id: str, service: Service, tenant: Tenant, if_none_match: IfNoneMatch = ""
) -> Response:
    """A dataset's task, classes and models, and how its files were read."""
    return with_etag(datasets.get_dataset(service.db, tenant, dataset_id), if_none_match)


@router.delete(
    "/{dataset_id}",
    status_code=204,
    responses=documented("not-found", "conflict", "precondition-failed"),
)
def delete_dataset(dataset_id: str, service: Service, tenant: Tenant, if_match: IfMatch) -> None:
    """Remove a dataset and its jobs. Refused while one of them is unfinished or current."""
    datasets.delete_dataset(service.db, tenant, dataset_id, if_match)
    service.q_tables.forget()


def _location(request: Request, grown: Dataset) -> str:
    return f"{request.url.path.rsplit('/', 2)[0]}/{grown.id}"
