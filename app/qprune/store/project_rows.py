"""One project's rows, within a caller's transaction.

Whoever changes a project locks its row, and does so after any dataset and job that it locks.
"""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from qprune.store.db.database import Condition, Transaction
from qprune.store.errors import ConflictError, NotFoundError
from qprune.store.tables import datasets, jobs, projects

_NEWEST_DATA_FIRST = (datasets.c.as_of.desc(), datasets.c.created_at.desc())


@dataclass(frozen=True)
class ProjectRows:
    """A project by its name, which need not exist."""

    tx: Transaction
    tenant: str
    name: str

    def of(self, table: sa.Table) -> Condition:
        """The condition for its rows in a table."""
        name = table.c.name if table is projects else table.c.project
        return (table.c.tenant == self.tenant) & (name == self.name)

    def read(self, *, lock: bool = False) -> Any:
        """Its row, or None."""
        query = sa.select(projects).where(self.of(projects))
        return self.tx.first(query.with_for_update() if lock else query)

    def existing(self, *, lock: bool = False) -> Any:
        if (project := self.read(lock=lock)) is None:
            raise NotFoundError("project", self.name)
        return project

    def update(self, **values: Any) -> None:
        self.tx.update(projects, self.of(projects), **values)

    def append(self, table: sa.Table, **values: Any) -> int:
        """Add an entry to its history or its track record, and return its position."""
        last = self.tx.scalar(sa.select(sa.func.max(table.c.position)).where(self.of(table))) or 0
        self.tx.insert(table, tenant=self.tenant, project=self.name, position=last + 1, **values)
        return last + 1

    def entries(self, table: sa.Table, limit: int) -> list[Any]:
        """The newest of its history or its track record."""
        query = sa.select(table.c.entry).where(self.of(table)).order_by(table.c.position.desc())
        return list(self.tx.scalars(query.limit(limit)))

    def latest_dataset(self) -> str | None:
        """The one with the newest data that a job brought, even if that job has been deleted."""
        of_jobs = sa.select(jobs.c.dataset_id).where(self.of(jobs))
        stored = sa.select(projects.c.dataset_id).where(self.of(projects))
        query = sa.select(datasets.c.id).where(datasets.c.id.in_(of_jobs.union(stored)))
        latest: str | None = self.tx.scalar(query.order_by(*_NEWEST_DATA_FIRST).limit(1))
        return latest

    def settings(self) -> dict[str, Any]:
        """Those of the last job that was submitted, unless that failed or was cancelled."""
        is_void = jobs.c.status.in_(("failed", "cancelled"))
        query = sa.select(jobs.c.settings).where(self.of(jobs)).order_by(is_void, jobs.c.id.desc())
        return self.tx.scalar(query.limit(1)) or {}


def refuse_deleting_current(tx: Transaction, which: Condition) -> None:
    """Lock these jobs, and raise `ConflictError` if a project deploys one of them."""
    tx.execute(sa.select(jobs.c.id).where(which).order_by(jobs.c.id).with_for_update())
    query = sa.select(projects).join(jobs, jobs.c.id == projects.c.job_id).where(which)
    if project := tx.first(query):
        raise ConflictError(
            f"Job {project.job_id} is the current job of the project {project.name!r}, so it and "
            "its dataset must stay. Promote another job, or delete the project first."
        )
