"""The routes that give out, and apply, what a job has found."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from qprune.api.dependencies import Caller, Cursor, Limit, Wait
from qprune.api.errors.problems import Kind, documented
from qprune.api.openapi.document import PREDICT_REQUEST
from qprune.api.polling.etags import WithETag
from qprune.api.schemas import Predictions, QTablePage, SnapshotPage
from qprune.api.uploads.admission import StreamWithTimeout
from qprune.api.uploads.bodies import read_new_rows
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.multipart import Body
from qprune.engine.recipe import Recipe
from qprune.engine.results import Result, Snapshot
from qprune.export import FORMATS, DialectName, FormatName, to_source
from qprune.export.source import Source
from qprune.formats.options import Options
from qprune.formats.writing.answers import Answer, csv_pieces, json_pieces
from qprune.resources import Job
from qprune.store import datasets, jobs

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["ensembles"])

_TOO_EARLY = documented(Kind.NOT_READY, Kind.CONFLICT)
_FILES: dict[str, Any] = {"content": {f.media_type: {"schema": {}} for f in FORMATS.values()}}

Pick = Annotated[
    str,
    Query(
        description="Which ensemble to use: `best`, `policy`, `best_single`, or an `id` from the "
        "result's `front`."
    ),
]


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


@router.get("/export", response_class=Response, responses={200: _FILES, **_TOO_EARLY})
def export(
    job_id: str,
    caller: Caller,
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
    job, recipe, options = _picked(caller, job_id, pick)
    recipe = Source(options, job.id, job.dataset_id).attach(recipe).with_missing(missing)
    return Response(
        to_source(recipe, format, id_column=id_column, dialect=dialect),
        media_type=FORMATS[format].media_type,
        headers={"Content-Disposition": f'attachment; filename="{FORMATS[format].file_name}"'},
    )


async def _until_answered() -> AsyncIterator[AsyncExitStack]:
    async with AsyncExitStack() as stack:
        yield stack


@router.post(
    "/predict", response_model=Predictions, responses=_TOO_EARLY, openapi_extra=PREDICT_REQUEST
)
async def predict(
    job_id: str,
    request: Request,
    caller: Caller,
    answered: Annotated[AsyncExitStack, Depends(_until_answered)],
    pick: Pick = "best",
) -> Response:
    """Combine predictions for new rows. Only the ensemble's members need to be sent."""

    def apply(body: Body) -> Response:
        _, recipe, stored = _picked(caller, job_id, pick)
        options = stored.model_copy(update={"missing": recipe.missing})
        rows = read_isolated(partial(read_new_rows, recipe, options), caller.service.caps, body)
        answer = Answer(recipe, rows)
        if _prefers_csv(request.headers.get("accept", "")):
            media_type, pieces = "text/csv", csv_pieces(answer)
        else:
            media_type, pieces = "application/json", json_pieces(answer)
        if len(answer.blocks) > 1:
            return StreamWithTimeout(pieces, media_type=media_type)
        return Response(b"".join(pieces), media_type=media_type)

    # A large answer is in memory until its last piece is sent.
    return await caller.service.uploads.take(request, apply, until=answered)


def _picked(caller: Caller, job_id: str, pick: str) -> tuple[Job, Recipe, Options]:
    """A job, one of its ensembles, and the options that its dataset was read with."""
    job = jobs.get_job(caller.db, caller.tenant, job_id)
    if pick == "best":
        recipe = jobs.best_of(job).ensemble
    else:
        recipe = jobs.get_result(caller.db, caller.tenant, job_id).recipe(pick)
    return job, recipe, datasets.get_options(caller.db, caller.tenant, job.dataset_id)


def _prefers_csv(accept: str) -> bool:
    ranks = {}
    for entry in accept.lower().split(","):
        quality = re.search(r";\s*q=([01](\.[0-9]*)?)", entry)
        ranks[entry.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0
    return ranks.get("text/csv", 0.0) > ranks.get("application/json", 0.0)
