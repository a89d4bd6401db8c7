"""The routes under /v1/datasets."""

from functools import partial

from fastapi import APIRouter, Request, Response

from qprune.api.dependencies import Caller, Cursor, Limit, Service
from qprune.api.errors.problems import Kind, documented
from qprune.api.openapi.document import DATASET_REQUEST
from qprune.api.polling.etags import IfMatch, WithETag
from qprune.api.routes.growth import Change, change_dataset
from qprune.api.routes.intake import Intake
from qprune.api.schemas import DatasetPage, Preview
from qprune.api.uploads.bodies import read_dataset, read_preview
from qprune.api.uploads.isolation import read_isolated
from qprune.formats.growth import Addition
from qprune.resources import Dataset
from qprune.store import datasets

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.post("", status_code=201, openapi_extra=DATASET_REQUEST)
async def create_dataset(intake: Intake) -> Dataset:
    """Upload predictions and labels once, for any number of jobs."""
    return await intake.dataset(partial(read_isolated, read_dataset, intake.caller.service.caps))


@router.post("/preview", openapi_extra=DATASET_REQUEST)
async def preview_dataset(request: Request, service: Service) -> Preview:
    """Read an upload and store nothing. The columns are listed even if it would be refused."""
    return await service.uploads.take(request, partial(read_isolated, read_preview, service.caps))


@router.post("/{dataset_id}/models", status_code=201, openapi_extra=DATASET_REQUEST)
async def add_models(dataset_id: str, intake: Intake) -> Dataset:
    """Make a new dataset with more models for this one's rows. The labels may be left out."""
    return await _grow(intake, dataset_id, "models")


@router.post("/{dataset_id}/rows", status_code=201, openapi_extra=DATASET_REQUEST)
async def add_rows(dataset_id: str, intake: Intake) -> Dataset:
    """Make a new dataset with more rows for this one's models."""
    return await _grow(intake, dataset_id, "rows")


@router.get("")
def list_datasets(caller: Caller, limit: Limit = 50, cursor: Cursor = None) -> DatasetPage:
    """A page of datasets, newest first."""
    page = datasets.list_datasets(caller.db, caller.tenant, limit=limit, cursor=cursor)
    return DatasetPage(items=page.items, next=page.next)


@router.get("/{dataset_id}", response_model=Dataset)
def get_dataset(dataset_id: str, caller: Caller, with_etag: WithETag) -> Response:
    """A dataset's task, classes and models, and how its files were read."""
    return with_etag(datasets.get_dataset(caller.db, caller.tenant, dataset_id))


@router.delete("/{dataset_id}", status_code=204, responses=documented(Kind.CONFLICT))
def delete_dataset(dataset_id: str, caller: Caller, if_match: IfMatch) -> None:
    """Remove a dataset and its jobs. Refused while one of them is unfinished or current."""
    datasets.delete_dataset(caller.db, caller.tenant, dataset_id, if_match)
    caller.service.q_tables.forget()


async def _grow(intake: Intake, parent_id: str, adds: Addition) -> Dataset:
    change = Change(adds, has_job=False)
    read = partial(change_dataset, intake.caller, parent_id, change)
    return await intake.dataset(lambda body: read(body)[1])
