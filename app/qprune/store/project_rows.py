"""One project's rows, within a caller's transaction.

Whoever changes a project locks its row, and does so after any dataset and job that it locks.
"""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from qprune.store.errors import ConflictError
from qprune.store.tables import datasets, jobs, projects

_NEWEST_DATA_FIRST = (datasets.c.as_of.desc(), datasets.c.created_at.desc())


@dataclass(frozen=True)
class ProjectRows:
    """A project by its name, which need not exist."""

    connection: sa.Connection
    tenant: str
    name: str

    def of(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """The condition for its rows in a table."""
        name = table.c.name if table is projects else table.c.project
        return (table.c.tenant == self.tenant) & (name == self.name)

    def read(self, *, lock: bool = False) -> Any:
        """Its row, or None."""
        query = sa.select(projects).where(self.of(projects))
        return self.connection.execute(query.with_for_update() if lock else query).first()

    def update(self, **values: Any) -> None:
        self.connection.execute(sa.update(projects).where(self.of(projects)).values(values))

    def append(self, table: sa.Table, **values: Any) -> int:
        """Add an entry to its history or its track record, and return its position."""
        last = self.connection.scalar(
            sa.select(sa.func.max(table.c.position)).where(self.of(table))
        )
        position = (last or 0) + 1
        place = {"tenant": self.tenant, "project": self.name, "position": position}
        self.connection.execute(sa.insert(table), place | values)
        return position

    def entries(self, table: sa.Table, limit: int) -> list[Any]:
        """The newest of its history or its track record."""
        query = sa.select(table.c.entry).where(self.of(table)).order_by(table.c.position.desc())
        return list(self.connection.scalars(query.limit(limit)))

    def latest_dataset(self) -> str | None:
        """The one with the newest data that a job brought, even if that job has been deleted."""
        of_jobs = sa.select(jobs.c.dataset_id).where(self.of(jobs))
        stored = sa.select(projects.c.dataset_id).where(self.of(projects))
        query = sa.select(datasets.c.id).where(datasets.c.id.in_(of_jobs.union(stored)))
        latest: str | None = self.connection.scalar(query.order_by(*_NEWEST_DATA_FIRST).limit(1))
        return latest

    def settings(self) -> dict[str, Any]:
        """Those of the last job that was submitted, unless that failed or was cancelled."""
        is_void = jobs.c.status.in_(("failed", "cancelled"))
        query = sa.select(jobs.c.settings).where(self.of(jobs)).order_by(is_void, jobs.c.id.desc())
        return self.connection.scalar(query.limit(1)) or {}


def has_older_data(connection: sa.Connection, job_id: str, than_job_id: str) -> bool:
    """Whether a job's dataset is older than another's: by its rows, and then by its models."""
    ages = sa.select(datasets.c.as_of, datasets.c.created_at).join_from(jobs, datasets)
    own, other = (
        tuple(connection.execute(ages.where(jobs.c.id == id)).one()) for id in (job_id, than_job_id)
    )
    return own < other


def refuse_deleting_current(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    """Lock these jobs, and raise `ConflictError` if a project deploys one of them."""
    connection.execute(sa.select(jobs.c.id).where(which).order_by(jobs.c.id).with_for_update())
    query = sa.select(projects).join(jobs, jobs.c.id == projects.c.job_id).where(which)
    if project := connection.execute(query).first():
        raise ConflictError(
            f"Job {project.job_id} is the current job of the project {project.name!r}, so it and "
            "its dataset must stay. Promote another job, or delete the project first."
        )
