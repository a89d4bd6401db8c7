"""The routes that give out, and apply, what a job has found."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from qprune.api.dependencies import Cursor, Limit, Service, Tenant, UntilAnswered, Wait
from qprune.api.errors.problems import documented
from qprune.api.openapi.document import CSV_PREDICTIONS, PREDICT_REQUEST
from qprune.api.polling.etags import UNCHANGED, IfNoneMatch, with_etag
from qprune.api.routes import predicting
from qprune.api.schemas import Predictions, QTablePage, SnapshotPage
from qprune.api.uploads.multipart import Body
from qprune.engine.results import Result, Snapshot
from qprune.export import FORMATS, DialectName, FormatName
from qprune.resources import Job
from qprune.store import jobs

router = APIRouter(prefix="/jobs/{job_id}", tags=["ensembles"], responses=documented("not-found"))

_TOO_EARLY = documented("not-ready", "conflict")
_FILES: dict[str, Any] = {"content": {f.media_type: {"schema": {}} for f in FORMATS.values()}}

Pick = Annotated[
    str,
    Query(
        description="Which ensemble to use: `best`, `policy`, `best_single`, or an `id` from the "
        "result's `front`."
    ),
]


@router.get("/best", response_model=Snapshot, responses={**UNCHANGED, **_TOO_EARLY})
async def get_best(
    job_id: str, service: Service, tenant: Tenant, if_none_match: IfNoneMatch = ""
) -> Response:
    """The best ensemble so far. It stays readable after a cancel or a failure.

    If it proves worse than the best single model on held-out rows, the job ends with that model.
    """
    return with_etag(jobs.best_of(await service.polls.job(tenant, job_id)), if_none_match)


@router.get("/snapshots", response_model=SnapshotPage, responses=UNCHANGED)
async def list_snapshots(
    job_id: str,
    service: Service,
    tenant: Tenant,
    after: Annotated[
        int, Query(ge=0, lt=2**31, description="List only the snapshots with a higher `seq`.")
    ] = 0,
    wait: Wait = 0,
    limit: Limit = 100,
    cursor: Annotated[
        int, Query(ge=0, lt=2**31, description="The `next` value of the previous page.")
    ] = 0,
    if_none_match: IfNoneMatch = "",
) -> Response:
    """A page of snapshots, oldest first.

    With `wait`, the answer is held until there is a new snapshot or the job ends.
    """
    after = max(after, cursor)

    def has_news(job: Job) -> bool:
        return job.ended or (job.best is not None and job.best.seq > after)

    if wait:
        fetch = partial(service.polls.job, tenant, job_id)
        await service.changes.wait_for(job_id, wait, fetch, has_news)
    page = await run_in_threadpool(
        jobs.list_snapshots, service.db, tenant, job_id, limit=limit, after=after
    )
    return with_etag(SnapshotPage(items=page.items, next=page.next), if_none_match)


@router.get("/result", response_model=Result, responses={**UNCHANGED, **_TOO_EARLY})
def get_result(
    job_id: str, service: Service, tenant: Tenant, if_none_match: IfNoneMatch = ""
) -> Response:
    """An ended job's ensembles, the score to expect on new rows, and why each model was chosen."""
    return with_etag(jobs.get_result(service.db, tenant, job_id), if_none_match)


@router.get("/q-table", responses=_TOO_EARLY)
def get_q_table(
    job_id: str, service: Service, tenant: Tenant, limit: Limit = 1000, cursor: Cursor = None
) -> QTablePage:
    """A page of the Q-table in the job's latest checkpoint."""
    return service.q_tables.page(tenant, job_id, cursor, limit)


@router.get("/export", response_class=Response, responses={200: _FILES, **_TOO_EARLY})
def export(
    job_id: str,
    service: Service,
    tenant: Tenant,
    format: FormatName = "python",
    pick: Pick = "best",
    id_column: Annotated[
        str | None, Query(description="For `sql`: an id column that the query should also return.")
    ] = None,
    missing: Annotated[
        Literal["keep", "refuse"] | None,
        Query(description="Whether the file answers rows with gaps. The default is the recipe's."),
    ] = None,
    dialect: Annotated[
        DialectName | None,
        Query(description="For `sql`: the database. The default, `postgres`, also runs on SQLite."),
    ] = None,
) -> Response:
    """An ensemble to deploy: a Python file that needs only numpy, a SQL query, or the recipe."""
    return predicting.export(service.db, tenant, job_id, pick, format, id_column, missing, dialect)


@router.post(
    "/predict",
    response_model=Predictions,
    responses={
        200: CSV_PREDICTIONS,
        **documented("stalled", "too-large", "unsupported-media-type"),
        **_TOO_EARLY,
    },
    openapi_extra=PREDICT_REQUEST,
)
async def predict(
    job_id: str,
    request: Request,
    service: Service,
    tenant: Tenant,
    answered: UntilAnswered,
    pick: Pick = "best",
) -> Response:
    """Combine predictions for new rows. Only the ensemble's members need to be sent."""

    def apply(body: Body) -> Response:
        answer = predicting.predict(service, tenant, job_id, pick, body)
        return predicting.respond(answer, request.headers.get("accept", ""))

    # A large answer is in memory until its last piece is sent.
    return await service.uploads.take(request, apply, until=answered)
