"""Store each project's current job, history and track record, and turn warnings into findings."""

from datetime import UTC
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_SETTINGS = (
    "method params metric scale_series operating_point "
    "max_members max_cost time_limit candidates include exclude"
)
_LEAKS = ("Right on every row:", "Implausibly far ahead")
_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.alter_column("jobs", "warnings", new_column_name="findings")
    op.add_column("jobs", sa.Column("settings", sa.JSON))
    op.add_column("jobs", sa.Column("became_current", sa.Boolean))
    op.add_column("jobs", sa.Column("held", sa.JSON))
    op.add_column("datasets", sa.Column("batches", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("datasets", sa.Column("as_of", _TIME))
    op.create_table(
        "projects",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id")),
        sa.Column("held_job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="SET NULL")),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id", ondelete="SET NULL")),
        sa.Column("pinned", sa.Boolean, nullable=False),
    )
    for column in ("job_id", "held_job_id", "dataset_id"):
        op.create_index(f"ix_projects_{column}", "projects", [column])
    _create_project_table("project_history")
    _create_project_table(
        "track_records",
        sa.Column("batch_id", sa.Text, nullable=False),
        sa.Column("deployed", sa.JSON, nullable=False),
        sa.Column("scored_corrections", sa.Integer),
    )
    tables = sa.MetaData()
    tables.reflect(op.get_bind(), only=["project_history", "results", "snapshots"])
    _convert_datasets(tables)
    _store_projects(tables)


def _create_project_table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("entry", sa.JSON, nullable=False),
        *columns,
        sa.ForeignKeyConstraint(
            ["tenant", "project"], ["projects.tenant", "projects.name"], ondelete="CASCADE"
        ),
    )


def _convert_datasets(tables: sa.MetaData) -> None:
    """Each becomes one batch. Its warnings, and those of its jobs and results, become findings."""
    datasets, jobs, results = (tables.tables[name] for name in ("datasets", "jobs", "results"))
    execute = op.get_bind().execute
    for dataset_id in execute(sa.select(datasets.c.id)).scalars().all():
        own = datasets.c.id == dataset_id
        dataset = execute(sa.select(datasets).where(own)).one()
        models = [model["name"] for model in dataset.summary["models"]]
        batch = {"id": dataset_id, "rows": dataset.summary["rows"], "added": False}
        changes = {
            "report": _with_findings(dataset.report, models),
            "batches": [batch | {"created_at": _in_utc(dataset.created_at)}],
            "as_of": datasets.c.created_at,
        }
        execute(datasets.update().where(own).values(changes))
        of_dataset = sa.select(jobs.c.id, jobs.c.findings).where(jobs.c.dataset_id == dataset_id)
        for job_id, warnings in execute(of_dataset).all():
            findings = [_finding(message, models) for message in warnings]
            execute(jobs.update().where(jobs.c.id == job_id).values(findings=findings))
            of_job = results.c.job_id == job_id
            result = execute(sa.select(results.c.result).where(of_job)).scalar()
            if result and result.get("warnings"):
                execute(
                    results.update().where(of_job).values(result=_with_findings(result, models))
                )


def _with_findings(stored: dict[str, Any], models: list[str]) -> dict[str, Any]:
    findings = [_finding(message, models) for message in stored.pop("warnings", ())]
    return stored | {"findings": findings}


def _finding(message: str, models: list[str]) -> dict[str, Any]:
    if not message.startswith(_LEAKS) or "left out" in message:
        return {"code": "unclassified", "message": message}
    # A long list is cut short, and the finding then concerns every model.
    named = [] if " more" in message else [model for model in models if repr(model) in message]
    return {"code": "leak", "models": named, "message": message, "blocking": True}


def _store_projects(tables: sa.MetaData) -> None:
    """The current job is the last one submitted of those that succeeded."""
    jobs, results, snapshots = (tables.tables[name] for name in ("jobs", "results", "snapshots"))
    execute = op.get_bind().execute
    named = sa.select(jobs.c.tenant, jobs.c.project).where(jobs.c.project.is_not(None)).distinct()
    for tenant, name in execute(named).all():
        current, history = None, []
        own = sa.select(jobs).where(jobs.c.tenant == tenant, jobs.c.project == name)
        for job in execute(own.order_by(jobs.c.id)).all():
            settings = {key: job.spec[key] for key in _SETTINGS.split() if job.spec.get(key)}
            took_over = job.finished_at and job.status == "succeeded"
            changes = {"settings": settings, "became_current": took_over}
            execute(jobs.update().where(jobs.c.id == job.id).values(changes))
            if not took_over:
                continue
            result = execute(sa.select(results.c.result).where(results.c.job_id == job.id)).one()
            last = (snapshots.c.job_id == job.id) & (snapshots.c.seq == job.best_seq)
            members = execute(sa.select(snapshots.c.ensemble).where(last)).one().ensemble["members"]
            decision = result.result.get("decision") or {
                "action": "switch",
                "added": [member["model"] for member in members],
                "removed": [],
                "reason": "The job had no incumbent.",
            }
            incumbent = job.spec.get("incumbent")
            compared_with = incumbent if isinstance(incumbent, str) else None
            entry = {"job_id": job.id, "finished_at": _in_utc(job.finished_at)}
            history.append(decision | entry | {"compared_with": compared_with})
            current = job.id
        project = {"tenant": tenant, "name": name, "job_id": current, "pinned": False}
        execute(tables.tables["projects"].insert(), project)
        for position, entry in enumerate(history):
            row = {"tenant": tenant, "project": name, "position": position, "entry": entry}
            execute(tables.tables["project_history"].insert(), row)


def _in_utc(time: Any) -> str:
    """SQLite keeps no zone."""
    return str((time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)).isoformat())
