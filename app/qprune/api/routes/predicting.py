"""Applying one of a job's ensembles to new rows, here or as an export."""

import re
from functools import partial

from fastapi import Response

from qprune.api.dependencies import Resources
from qprune.api.uploads.admission import StreamWithTimeout
from qprune.api.uploads.bodies import read_new_rows
from qprune.api.uploads.isolation import read_isolated
from qprune.api.uploads.multipart import Body
from qprune.engine.recipe import Recipe
from qprune.export import FORMATS, to_source
from qprune.export.source import Source
from qprune.formats.writing.answers import Answer, csv_pieces, json_pieces
from qprune.resources import Job
from qprune.store import datasets, jobs
from qprune.store.db.database import Database


def predict(service: Resources, tenant: str, job_id: str, pick: str, body: Body) -> Answer:
    """Read the new rows as the job's dataset was read, and combine them."""
    db = service.db
    job = jobs.get_job(db, tenant, job_id)
    recipe = _picked(db, tenant, job, pick)
    stored = datasets.get_options(db, tenant, job.dataset_id)
    options = stored.model_copy(update={"missing": recipe.missing})
    rows = read_isolated(partial(read_new_rows, recipe, options), service.caps, body)
    return Answer.of(recipe, rows)


def export(
    db: Database,
    tenant: str,
    job_id: str,
    pick: str,
    format: str,
    id_column: str | None,
    missing: str | None,
    dialect: str | None,
) -> Response:
    """A file that reads new rows as the job's dataset was read, and combines them."""
    job = jobs.get_job(db, tenant, job_id)
    options = datasets.get_options(db, tenant, job.dataset_id)
    recipe = Source(options, job.id, job.dataset_id).attach(_picked(db, tenant, job, pick))
    return Response(
        to_source(recipe.with_missing(missing), format, id_column=id_column, dialect=dialect),
        media_type=FORMATS[format].media_type,
        headers={"Content-Disposition": f'attachment; filename="{FORMATS[format].file_name}"'},
    )


def respond(answer: Answer, accept: str) -> Response:
    """The answer in the form that an Accept header ranks higher."""
    if _prefers_csv(accept):
        media_type, pieces = "text/csv", csv_pieces(answer)
    else:
        media_type, pieces = "application/json", json_pieces(answer)
    if len(answer.blocks) > 1:
        return StreamWithTimeout(pieces, media_type=media_type)
    return Response(b"".join(pieces), media_type=media_type)


def _prefers_csv(accept: str) -> bool:
    ranks = {}
    for entry in accept.lower().split(","):
        quality = re.search(r";\s*q=([01](\.[0-9]*)?)", entry)
        ranks[entry.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0
    return ranks.get("text/csv", 0.0) > ranks.get("application/json", 0.0)


def _picked(db: Database, tenant: str, job: Job, pick: str) -> Recipe:
    if pick == "best":
        return jobs.best_of(job).ensemble
    return jobs.get_result(db, tenant, job.id).recipe(pick)
