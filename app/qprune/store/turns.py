"""Which waiting job a worker takes next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import sqlalchemy as sa

from qprune.store.tables import WAITING, jobs

_held = jobs.alias("held")
_RUNNING = (
    sa.select(_held.c.tenant, sa.func.count().label("count"))
    .where(_held.c.status == "running", _held.c.worker.isnot(None))
    .group_by(_held.c.tenant)
    .subquery()
)
_NEXT = (
    sa.select(jobs.c.id, jobs.c.tenant, jobs.c.token, jobs.c.served_seconds)
    .outerjoin(_RUNNING, _RUNNING.c.tenant == jobs.c.tenant)
    .where(WAITING)
    .with_for_update(skip_locked=True, of=jobs)
)
_SLICES_BEFORE_THE_OLDEST = 3
"""After so many, a tenant's oldest job goes on, or a stream of later jobs would starve it."""


@dataclass(frozen=True)
class Turn:
    """One worker's place in its round of the tenants, each of which gets a slice of its time.

    Every worker goes round by itself, so claims share no row and a new worker may start anywhere.
    """

    tenant: str = ""
    seconds_left: float = 0
    """Of that tenant's slice, which many short jobs may share."""
    newest_first: bool = False
    """The last job was long, as a whole backlog may be, so the newest job gets in ahead of it."""
    since_oldest: Mapping[str, float] = field(default_factory=dict)
    """For each tenant, the slices that have passed since it was its oldest job's turn."""

    def next_job(self) -> sa.Select[Any]:
        """The query that locks it. A cancelled job goes first, as it only needs its result."""
        tenant = jobs.c.tenant
        newest = sa.case((jobs.c.served_seconds == 0, jobs.c.id)).desc().nulls_last()
        due = [name for name in self.since_oldest if self._is_due(name)]
        return _NEXT.limit(1).order_by(
            jobs.c.cancel_requested_at.is_(None),
            *([newest] if self.newest_first else []),
            sa.func.coalesce(_RUNNING.c.count, 0),
            tenant < self.tenant if self.seconds_left > 0 else tenant <= self.tenant,
            tenant,
            *([sa.case((tenant.in_(due), jobs.c.id))] if due else []),
            jobs.c.served_seconds,
            jobs.c.id,
        )

    def after(
        self, tenant: str, seconds: float, slice_seconds: float, *, was_new: bool, yielded: bool
    ) -> Self:
        """The turn that follows `seconds` of work on a job of `tenant`."""
        if self.newest_first and was_new:
            # Never twice in a row, and the round goes on where it was: nothing starves.
            return replace(self, newest_first=False)
        goes_on = tenant == self.tenant and self.seconds_left > 0
        left = (self.seconds_left if goes_on else slice_seconds) - seconds
        slices = self.since_oldest.get(tenant, 0) + seconds / max(slice_seconds, 1e-9)
        counts = {**self.since_oldest, tenant: 0 if self._is_due(tenant) else slices}
        return replace(
            self, tenant=tenant, seconds_left=left, newest_first=yielded, since_oldest=counts
        )

    def _is_due(self, tenant: str) -> bool:
        return self.since_oldest.get(tenant, 0) >= _SLICES_BEFORE_THE_OLDEST
