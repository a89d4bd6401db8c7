"""A bounded folder of datasets, which the workers of one machine map into memory."""

import logging
import mmap
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.db.periodic import Periodic
from qprune.store.retention import deleted_datasets
from qprune.store.serialization import Parts, in_memory

SMALL_BYTES = 2**20
"""The database serves this much sooner than a file could be written."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DatasetCache:
    """Needs no lock: a file appears whole, never changes, and a map outlives its deletion."""

    folder: Path
    max_bytes: int

    def get(self, dataset_id: str, size: int, fetch: Callable[[], Parts]) -> memoryview:
        """The dataset's matrix, read-only, and fetched only if it is not here."""
        if not SMALL_BYTES < size <= self.max_bytes:
            return in_memory(size, fetch())
        path = self.folder / dataset_id
        with suppress(OSError), path.open("rb") as file:
            if os.fstat(file.fileno()).st_size == size:
                os.utime(file.fileno())
                return _mapped(file.fileno())
        try:
            return self._add(path, size, fetch())
        except OSError as error:
            log.warning("Cannot cache %s, so it is held in memory: %s", dataset_id, error)
        return in_memory(size, fetch())

    def sweep(self, db: Database) -> None:
        """Remove what is over the limit, and the files, whole or partial, of deleted datasets."""
        owners = {path: path.name.partition(".")[0] for path in self.folder.glob("ds_*")}
        deleted = deleted_datasets(db, set(owners.values()))
        for path, dataset_id in owners.items():
            if dataset_id in deleted:
                path.unlink(missing_ok=True)
        self._shrink()

    def _add(self, path: Path, size: int, parts: Parts) -> memoryview:
        self.folder.mkdir(parents=True, exist_ok=True)
        # What a killed worker leaves of this file is evicted like any other.
        descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", dir=self.folder)
        try:
            with os.fdopen(descriptor, "w+b") as file:
                # At its full size from the start, so that other workers count it too.
                file.truncate(size)
                self._shrink()
                for offset, part in parts:
                    if not os.fstat(descriptor).st_nlink:
                        raise OSError("another worker needed its room")
                    file.seek(offset)
                    file.write(part)
                file.flush()
                # Otherwise a power cut could leave a file of the right size that holds zeros.
                os.fsync(descriptor)
                with suppress(FileNotFoundError):  # Another worker has evicted it already.
                    Path(name).replace(path)
                return _mapped(descriptor)
        finally:
            Path(name).unlink(missing_ok=True)

    def _shrink(self) -> None:
        files = []
        for path in self.folder.glob("ds_*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self.max_bytes:
                path.unlink(missing_ok=True)


def _mapped(descriptor: int) -> memoryview:
    return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))


def cache_sweeper(db: Database, settings: Settings) -> Periodic:
    """Asks instead of listening, so that a worker that was down misses no deletion."""
    cache = DatasetCache(settings.cache_dir, settings.cache_bytes)
    return Periodic("cache sweep", settings.reconcile_seconds, lambda: cache.sweep(db))
