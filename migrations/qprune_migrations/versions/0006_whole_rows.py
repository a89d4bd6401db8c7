"""Bring stored specs, options, summaries and results to the shape that the code reads."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_REMOVED = {"_implicit", "rules"}


def _table(name: str, *plain: str, json: tuple[str, ...]) -> sa.TableClause:
    return sa.table(name, *map(sa.column, plain), *(sa.column(c, sa.JSON) for c in json))


datasets = _table("datasets", "id", json=("summary", "options", "manifest"))
jobs = _table("jobs", "id", "dataset_id", "best_seq", "stop_reason", json=("spec", "warnings"))
results = _table("results", "job_id", json=("result",))
snapshots = _table(
    "snapshots", "job_id", "seq", "episode", "elapsed", "objective", "score", json=("ensemble",)
)


def upgrade() -> None:
    _rewrite(datasets, datasets.c.id, _dataset)
    _rewrite(jobs, jobs.c.id, lambda job: {"spec": _without_removed(job.spec)})
    _rewrite(results, results.c.job_id, _result)


def _rewrite(
    table: sa.TableClause, key: sa.ColumnClause[Any], changes: Callable[[Any], dict[str, Any]]
) -> None:
    """In Python and a row at a time: Postgres's JSON operators refuse some text that it holds."""
    for value in op.get_bind().scalars(sa.select(key)).all():
        op.get_bind().execute(
            table.update().where(key == value).values(changes(_row(table, key == value)))
        )


def _row(table: sa.TableClause, *conditions: Any) -> Any:
    return op.get_bind().execute(sa.select(table).where(*conditions)).first()


def _without_removed(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if name not in _REMOVED}


def _dataset(dataset: Any) -> dict[str, Any]:
    summary = dataset.summary | {"has_groups": "groups" in dataset.manifest["arrays"]}
    return {"summary": summary, "options": _without_removed(dataset.options)}


def _result(stored: Any) -> dict[str, Any]:
    """The row of an unfinished job holds only its baselines, and stays so."""
    job, result = _row(jobs, jobs.c.id == stored.job_id), stored.result
    single = result["baselines"]["best_single"]
    if not single.get("ensemble"):
        summary = _row(datasets, datasets.c.id == job.dataset_id).summary
        single["ensemble"] = {
            **{name: summary[name] for name in ("task", "classes")},
            **{name: single[name] for name in ("size", "cost")},
            "combiner": "mean",
            "members": [{"model": single["model"], "weight": 1.0}],
        }
    best = _row(snapshots, snapshots.c.job_id == job.id, snapshots.c.seq == job.best_seq)
    if job.stop_reason is not None and best is not None:
        snapshot = {name: value for name, value in best._mapping.items() if name != "job_id"}
        result = {"best": snapshot, "policy": None, "warnings": job.warnings} | result
    return {"result": result}
