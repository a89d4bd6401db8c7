"""Pages of Q-tables, with the last few tables kept in memory."""

import re
import threading

from cachetools.func import ttl_cache

from qprune.api.schemas import QTablePage
from qprune.engine.qtable import QTable
from qprune.errors import InputError
from qprune.store import datasets, jobs
from qprune.store.db.database import Database
from qprune.store.pages import fill_page

# A table at the cap on states takes some hundred megabytes.
_CACHED_TABLES = 2
# Another server, or retention, may delete a job without this process hearing of it.
_TTL_SECONDS = 60


class QTables:
    """Reads a checkpoint once for all of its pages."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._load = ttl_cache(_CACHED_TABLES, _TTL_SECONDS)(self._read)
        self._loading = threading.Lock()

    def page(self, tenant: str, job_id: str, cursor: str | None, limit: int) -> QTablePage:
        """A page of the table in the job's latest checkpoint."""
        if cursor is not None and not re.fullmatch("[0-9]{1,15}", cursor):
            raise InputError(f"cursor: {cursor!r} is not valid. Pass the previous page's `next`.")
        job = jobs.get_job(self._db, tenant, job_id)
        # One load at a time, so that concurrent requests do not each hold a copy.
        with self._loading:
            table, models = self._load(tenant, job.id, job.dataset_id, job.checkpoint_version)
        start = int(cursor or 0)
        numbered = enumerate(table.entries(models, start), start + 1)
        page = fill_page(numbered, limit, lambda pair: pair[1], lambda pair: str(pair[0]))
        return QTablePage(items=page.items, next=page.next)

    def forget(self) -> None:
        """Drop what is in memory, after a deletion."""
        self._load.cache_clear()

    def _read(
        self, tenant: str, job_id: str, dataset_id: str, _version: int
    ) -> tuple[QTable, list[str]]:
        checkpoint = jobs.get_checkpoint(self._db, tenant, job_id)
        models = datasets.get_dataset(self._db, tenant, dataset_id).models
        return QTable.from_checkpoint(checkpoint), [model.name for model in models]
