"""A project's track record. A submission opens a batch's entry, and a worker scores it."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from qprune.engine.recipe import Recipe
from qprune.engine.results import BatchScores, Result
from qprune.engine.spec import Spec
from qprune.resources import Batch, BatchRecord
from qprune.store.db.database import Condition, Database
from qprune.store.project_rows import ProjectRows
from qprune.store.quota import json_bytes
from qprune.store.tables import datasets, jobs, results, sizes, track_records

_SCORING = {"metric", "operating_point", "scale_series"}
_SCORED = sa.func.coalesce(track_records.c.scored_corrections, -1)


class Deployed(BaseModel):
    """What was deployed when a batch arrived. A copy, since that job may be deleted."""

    spec: Spec
    best: Recipe
    best_single: Recipe


def entry_of(rows: ProjectRows, batch_id: str) -> Condition:
    return rows.of(track_records) & (track_records.c.batch_id == batch_id)


def record_batches(rows: ProjectRows, current: str, dataset_id: str) -> None:
    """Open an entry for each batch of the project's latest dataset that is new to the project."""
    tx, entries = rows.tx, _by_batch(rows, track_records.c.entry)
    job = tx.first(sa.select(jobs).filter_by(id=current))
    seen = {batch["id"] for batch in tx.value(datasets.c.batches, job.dataset_id)}
    for batch in map(Batch.model_validate, tx.value(datasets.c.batches, dataset_id)):
        if (entry := entries.get(batch.id)) is None:
            if batch.added and batch.id not in seen:
                _open_entry(rows, job, batch)
        elif entry["used"] != batch.used:
            tx.update(track_records, entry_of(rows, batch.id), entry=entry | {"used": batch.used})


def score_batches(
    db: Database,
    tenant: str,
    project: str,
    batches: list[Batch],
    score: Callable[[slice, Deployed], BatchScores],
) -> None:
    """Score those of a dataset's batches that have no score yet, or have had labels corrected."""
    due, end = [], 0
    with db.read() as tx:
        scored = _by_batch(rows := ProjectRows(tx, tenant, project), _SCORED)
        for batch in batches:
            part, end = slice(end, end + batch.rows), end + batch.rows
            if batch.id in scored and scored[batch.id] < batch.corrections:
                own = entry_of(rows, batch.id) & (batch.corrections > _SCORED)
                deployed = tx.scalar(sa.select(track_records.c.deployed).where(own))
                due.append((batch, part, own, Deployed.model_validate(deployed)))
    for batch, part, own, deployed in due:
        scores = score(part, deployed).model_dump() | {"rows": batch.rows}
        with db.write() as tx:
            ProjectRows(tx, tenant, project).read(lock=True)
            if entry := tx.scalar(sa.select(track_records.c.entry).where(own)):
                corrections = batch.corrections
                tx.update(track_records, own, entry=entry | scores, scored_corrections=corrections)


def _open_entry(rows: ProjectRows, job: Any, batch: Batch) -> None:
    result = Result.model_validate(rows.tx.value(results.c.result, job.id))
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
    rows.tx.insert(sizes, tenant=rows.tenant, bytes=size, project=rows.name, position=position)


def _by_batch(rows: ProjectRows, column: sa.ColumnElement[Any]) -> dict[str, Any]:
    query = sa.select(track_records.c.batch_id, column).where(rows.of(track_records))
    return {row.batch_id: row[1] for row in rows.tx.execute(query)}
