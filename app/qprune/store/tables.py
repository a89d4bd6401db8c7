"""The tables. Their constraints hold a job's states; a change here needs a migration."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

VERSION_TABLE = "qprune_version"
"""Where Alembic keeps the revision. Another application may have its default, `alembic_version`."""


class UtcTime(sa.TypeDecorator[datetime]):
    """A time that comes back in UTC, also from SQLite, which keeps no zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("name", sa.Text),
    # No foreign key: a dataset never changes, not even when its parent is deleted.
    sa.Column("parent_id", sa.Text),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("report", sa.JSON, nullable=False),
    sa.Column("options", sa.JSON, nullable=False),
    # Turns the dataset's batches back into a library: see `serialization`.
    sa.Column("manifest", sa.JSON, nullable=False),
    sa.Column("batches", sa.JSON, nullable=False, server_default="[]"),
    # When its rows or labels last changed. Adding models leaves it as the parent has it.
    sa.Column("as_of", UtcTime),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Index("ix_datasets_tenant", "tenant", "id"),
)

# Owns a run of bytes in `dataset_chunks`. It goes with the last dataset that uses it: see `blobs`.
blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("batches", sa.JSON, nullable=False, server_default="{}"),
)

dataset_blobs = sa.Table(
    "dataset_blobs",
    metadata,
    sa.Column("dataset_id", sa.ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("blob_id", sa.ForeignKey("blobs.id"), primary_key=True),
    sa.Index("ix_dataset_blobs_blob", "blob_id"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("dataset_id", sa.ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("progress", sa.JSON, nullable=False),
    sa.Column("search_seconds", sa.Double, nullable=False, default=0.0),
    sa.Column("best_seq", sa.Integer, nullable=False, default=0),
    sa.Column("checkpoint_version", sa.Integer, nullable=False, default=0),
    sa.Column("stop_reason", sa.Text),
    sa.Column("error", sa.Text),
    # The dataset's, and then the result's. A copy, so that a poll reads neither.
    sa.Column("findings", sa.JSON, nullable=False, server_default="[]"),
    # Copies from the spec, to list jobs by. The name is case-folded: SQLite folds only ASCII.
    sa.Column("name", sa.Text),
    sa.Column("project", sa.Text),
    # What a project's later jobs inherit, and how the job fared in the project.
    sa.Column("settings", sa.JSON(none_as_null=True)),
    sa.Column("became_current", sa.Boolean),
    sa.Column("held", sa.JSON(none_as_null=True)),
    sa.Column("delivery", sa.JSON(none_as_null=True)),
    # A running job with no worker has yielded or lost its worker, and waits for another.
    sa.Column("worker", sa.Text),
    sa.Column("lease_until", UtcTime),
    sa.Column("token", sa.Integer, nullable=False, default=0),
    sa.Column("crashes", sa.Integer, nullable=False, default=0),
    sa.Column("served_seconds", sa.Double, nullable=False, default=0.0),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("started_at", UtcTime),
    sa.Column("cancel_requested_at", UtcTime),
    sa.Column("checkpoint_due", UtcTime),  # Unused. SQLite before 3.35 cannot drop a column.
    sa.Column("finished_at", UtcTime),
    sa.CheckConstraint(
        "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name="status"
    ),
    sa.CheckConstraint(
        "stop_reason IN ('converged', 'budget', 'time_limit', 'cancelled')", name="stop_reason"
    ),
    sa.CheckConstraint("(status IN ('queued', 'running')) = (finished_at IS NULL)", name="ended"),
    sa.CheckConstraint(
        "(status IN ('succeeded', 'cancelled')) = (stop_reason IS NOT NULL)", name="stopped"
    ),
    sa.CheckConstraint("(status = 'failed') = (error IS NOT NULL)", name="failed"),
    sa.CheckConstraint("status <> 'succeeded' OR best_seq > 0", name="answered"),
    sa.CheckConstraint("(worker IS NULL) = (lease_until IS NULL)", name="leased"),
    sa.CheckConstraint("worker IS NULL OR status = 'running'", name="held"),
    sa.Index("ix_jobs_tenant", "tenant", "id"),
    sa.Index("ix_jobs_dataset", "dataset_id", "id"),
    sa.Index("ix_jobs_project", "tenant", "project", "id"),
    sa.Index("ix_jobs_status", "status", "tenant"),
)
UNFINISHED = jobs.c.status.in_(("queued", "running"))
WAITING = UNFINISHED & jobs.c.worker.is_(None)

snapshots = sa.Table(
    "snapshots",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("episode", sa.BigInteger, nullable=False),
    sa.Column("elapsed", sa.Double, nullable=False),
    sa.Column("objective", sa.Double, nullable=False),
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("ensemble", sa.JSON, nullable=False),
    sa.CheckConstraint("seq > 0", name="seq"),
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("result", sa.JSON, nullable=False),
)

projects = sa.Table(
    "projects",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    # The key keeps the current job, and so its dataset, from being deleted.
    sa.Column("job_id", sa.ForeignKey("jobs.id"), index=True),
    sa.Column("held_job_id", sa.ForeignKey("jobs.id", ondelete="SET NULL"), index=True),
    sa.Column("dataset_id", sa.ForeignKey("datasets.id", ondelete="SET NULL"), index=True),
    sa.Column("pinned", sa.Boolean, nullable=False),
)


def _project_table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    """Its rows name jobs and batches without a key, so that they outlast those."""
    return sa.Table(
        name,
        metadata,
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("entry", sa.JSON, nullable=False),
        *columns,
        sa.ForeignKeyConstraint(
            ["tenant", "project"], ["projects.tenant", "projects.name"], ondelete="CASCADE"
        ),
    )


project_history = _project_table("project_history")
track_records = _project_table(
    "track_records",
    sa.Column("batch_id", sa.Text, nullable=False),
    # What to score, and the batch's count of corrections when that was last done.
    sa.Column("deployed", sa.JSON, nullable=False),
    sa.Column("scored_corrections", sa.Integer),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    # A claim moves it past the attempt's deadline, so a killed server's callbacks fall due again.
    sa.Column("due_at", UtcTime, nullable=False),
    sa.Index("ix_deliveries_due", "due_at"),
)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("dataset_id", sa.ForeignKey("datasets.id", ondelete="CASCADE")),
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE")),
    sa.CheckConstraint("(dataset_id IS NULL) <> (job_id IS NULL)", name="made"),
    sa.Index("ix_idempotency_keys_dataset", "dataset_id"),
    sa.Index("ix_idempotency_keys_job", "job_id"),
)

# The bytes of each dataset, blob, job and entry of a track record, which go with it: see `quota`.
sizes = sa.Table(
    "stored_sizes",
    metadata,
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("dataset_id", sa.ForeignKey("datasets.id", ondelete="CASCADE"), index=True),
    sa.Column("blob_id", sa.ForeignKey("blobs.id", ondelete="CASCADE"), index=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    sa.Column("project", sa.Text),
    sa.Column("position", sa.Integer),
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.ForeignKeyConstraint(
        ["tenant", "project", "position"], list(track_records.primary_key), ondelete="CASCADE"
    ),
    sa.Index("ix_stored_sizes_tenant", "tenant", "project", "position"),
)

# Counters that no deletion lowers: see `statistics`.
totals = sa.Table(
    "totals",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("bucket", sa.Integer, nullable=False),
    sa.Column("jobs", sa.BigInteger, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)


def _chunk_table(name: str, owner: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("owner_id", sa.ForeignKey(owner, ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


dataset_chunks = _chunk_table("dataset_chunks", "blobs.id")
checkpoint_chunks = _chunk_table("checkpoint_chunks", "jobs.id")
