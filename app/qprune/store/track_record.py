"""A project's track record. A submission opens a batch's entry, and a worker scores it."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from qprune.engine.recipe import Recipe
from qprune.engine.results import BatchScores, Result
from qprune.engine.spec import Spec
from qprune.resources import Batch, BatchRecord
from qprune.store.db.database import Database
from qprune.store.project_rows import ProjectRows
from qprune.store.quota import count, json_bytes
from qprune.store.tables import datasets, jobs, results, track_records

_SCORING = {"metric", "operating_point", "scale_series"}


class Deployed(BaseModel):
    """What was deployed when a batch arrived. A copy, since that job may be deleted."""

    spec: Spec
    best: Recipe
    best_single: Recipe


def record_batches(rows: ProjectRows, current: str, dataset_id: str) -> None:
    """Open an entry for each batch of the project's latest dataset that is new to the project."""
    connection = rows.connection
    job = connection.execute(sa.select(jobs).where(jobs.c.id == current)).one()
    seen, entries = {batch.id for batch in _batches(connection, job.dataset_id)}, _entries(rows)
    for batch in _batches(connection, dataset_id):
        if (stored := entries.get(batch.id)) is not None:
            if stored.entry["used"] != batch.used:
                _update(rows, batch.id, entry=stored.entry | {"used": batch.used})
        elif batch.added and batch.id not in seen:
            _open_entry(rows, job, batch)


def forget_batch(rows: ProjectRows, batch_id: str) -> None:
    """Remove the entry of a batch that was taken back."""
    own = rows.of(track_records) & (track_records.c.batch_id == batch_id)
    rows.connection.execute(sa.delete(track_records).where(own))


def score_batches(
    db: Database,
    tenant: str,
    project: str,
    batches: list[Batch],
    score: Callable[[slice, Deployed], BatchScores],
) -> None:
    """Score those of a dataset's batches that have no score yet, or have had labels corrected."""
    with db.read() as connection:
        entries = _entries(ProjectRows(connection, tenant, project))
    end = 0
    for batch in batches:
        start, end = end, end + batch.rows
        stored = entries.get(batch.id)
        if stored is None or stored.scored >= batch.corrections:
            continue
        own = track_records.c.batch_id == batch.id
        with db.read() as connection:
            of_project = ProjectRows(connection, tenant, project).of(track_records)
            deployed = connection.scalar(sa.select(track_records.c.deployed).where(of_project, own))
        if deployed is None:
            continue
        scores = score(slice(start, end), Deployed.model_validate(deployed)).model_dump()
        with db.write() as connection:
            rows = ProjectRows(connection, tenant, project)
            rows.read(lock=True)
            stored = _entries(rows, own).get(batch.id)
            if stored is not None and stored.scored < batch.corrections:
                entry = stored.entry | scores | {"rows": batch.rows}
                _update(rows, batch.id, entry=entry, scored_corrections=batch.corrections)


def _open_entry(rows: ProjectRows, job: Any, batch: Batch) -> None:
    stored = rows.connection.execute(sa.select(results).where(results.c.job_id == job.id)).one()
    result = Result.model_validate(stored.result)
    single = result.baselines.best_single
    entry = BatchRecord(
        **batch.model_dump(include={"rows", "used", "created_at"}),
        batch_id=batch.id,
        job_id=job.id,
        metric=job.spec["metric"],
        expected=result.estimate.score if result.estimate else None,
        best_single=single.model,
    )
    spec = Spec.model_validate({name: job.spec[name] for name in _SCORING & job.spec.keys()})
    deployed = Deployed(spec=spec, best=result.best.ensemble, best_single=single.ensemble)
    values = {"entry": entry.model_dump(mode="json"), "deployed": deployed.model_dump(mode="json")}
    position = rows.append(track_records, batch_id=batch.id, **values)
    size = json_bytes(*values.values())
    count(rows.connection, rows.tenant, size, project=rows.name, position=position)


def _batches(connection: sa.Connection, dataset_id: str) -> list[Batch]:
    stored = connection.execute(sa.select(datasets.c.batches).where(datasets.c.id == dataset_id))
    return list(map(Batch.model_validate, stored.scalar_one()))


def _entries(rows: ProjectRows, *conditions: sa.ColumnElement[bool]) -> dict[str, Any]:
    """By batch. `scored` is -1 until the batch has been scored."""
    scored = sa.func.coalesce(track_records.c.scored_corrections, -1).label("scored")
    query = sa.select(track_records.c.batch_id, track_records.c.entry, scored)
    found = rows.connection.execute(query.where(rows.of(track_records), *conditions))
    return {row.batch_id: row for row in found}


def _update(rows: ProjectRows, batch_id: str, **values: Any) -> None:
    own = rows.of(track_records) & (track_records.c.batch_id == batch_id)
    rows.connection.execute(sa.update(track_records).where(own).values(values))
