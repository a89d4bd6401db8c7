"""A tenant's datasets."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import sqlalchemy as sa

from qprune.formats.options import Options
from qprune.resources import Dataset, Page
from qprune.store.blobs import NewBlobs, read_contents, remove_datasets
from qprune.store.chunks import read_range
from qprune.store.db.database import Database, Transaction
from qprune.store.errors import ConflictError
from qprune.store.idempotency import IdempotentRequest, store_key
from qprune.store.ids import find, new_id
from qprune.store.pages import newest_first
from qprune.store.project_rows import refuse_deleting_current
from qprune.store.quota import json_bytes, within_quota
from qprune.store.records import NewDataset, Precondition, StoredDataset
from qprune.store.serialization import Manifest, Read
from qprune.store.tables import UNFINISHED, dataset_chunks, datasets, jobs, sizes
from qprune.text import check_text

_SELECT = sa.select(*(c for c in datasets.c if c.name not in ("tenant", "manifest", "as_of")))
SHARE_DATASET = sa.select(datasets.c.as_of).with_for_update(read=True)
"""This lock keeps a deletion from passing a submission or a growth."""


def create_dataset(
    db: Database, tenant: str, new: NewDataset, request: IdempotentRequest | None = None
) -> Dataset:
    """Store a library."""
    with db.write() as tx:
        dataset_id = insert_dataset(tx, tenant, new)
        if request:
            store_key(tx, tenant, request, dataset_id=dataset_id)
        # Not by RETURNING, which SQLite lacks before 3.35.
        return _dataset(find(tx, _SELECT, tenant, dataset_id))


def get_dataset(db: Database, tenant: str, dataset_id: str) -> Dataset:
    with db.read_once() as tx:
        return _dataset(find(tx, _SELECT, tenant, dataset_id))


def get_options(db: Database, tenant: str, dataset_id: str) -> Options:
    """A dataset's options, without its summary, which grows with the number of models."""
    with db.read_once() as tx:
        row = find(tx, sa.select(datasets.c.options), tenant, dataset_id)
    return Options.model_validate(row.options)


def find_stored(db: Database, tenant: str, dataset_id: str) -> StoredDataset:
    """One dataset, and where its arrays are."""
    with db.read() as tx:
        row = find(tx, _SELECT.add_columns(datasets.c.manifest), tenant, dataset_id)
        manifest = Manifest.model_validate(row.manifest)
        contents = read_contents(tx, manifest, [batch["id"] for batch in row.batches])
    return StoredDataset(_dataset(row), manifest, contents)


@contextmanager
def reading(db: Database, tenant: str, dataset_id: str) -> Iterator[Read]:
    """Read a dataset's blobs, even if it is deleted meanwhile."""
    with db.read() as tx:
        find(tx, sa.select(datasets.c.id), tenant, dataset_id)
        yield partial(read_range, tx, dataset_chunks)


def list_datasets(
    db: Database, tenant: str, *, limit: int, cursor: str | None = None
) -> Page[Dataset]:
    return newest_first(db, _SELECT.where(datasets.c.tenant == tenant), limit, cursor, _dataset)


def delete_dataset(
    db: Database, tenant: str, dataset_id: str, precondition: Precondition | None = None
) -> None:
    """Remove a dataset with its jobs, unless one of them is unfinished or current."""
    with db.write(deletes=True) as tx:
        find(tx, sa.select(datasets.c.id).with_for_update(), tenant, dataset_id)
        own = jobs.c.dataset_id == dataset_id
        if job_id := tx.scalar(sa.select(jobs.c.id).where(own, UNFINISHED).limit(1)):
            raise ConflictError(
                f"Job {job_id} still uses dataset {dataset_id}. Cancel it or wait for its end."
            )
        refuse_deleting_current(tx, own)
        if precondition:
            precondition(_dataset(find(tx, _SELECT, tenant, dataset_id)))
        remove_datasets(tx, [dataset_id])


def insert_dataset(tx: Transaction, tenant: str, new: NewDataset) -> str:
    """Store a library as part of the caller's transaction, and return its id."""
    check_text("options.name", name := new.options.get("name"))
    now, parent_id = tx.time(), new.parent and new.parent.dataset.id
    dataset_id = new_id(datasets, now)
    row = {"id": dataset_id, "name": name, "parent_id": parent_id, "as_of": now, "created_at": now}
    if parent_id:
        parent = find(tx, SHARE_DATASET, tenant, parent_id)
        row["as_of"] = now if new.is_newer else parent.as_of
    stamp = {"id": dataset_id, "created_at": now}
    batches = [batch if batch.id else batch.model_copy(update=stamp) for batch in new.batches]
    contents = {batch.id: own for batch, own in zip(batches, new.contents, strict=True)}
    blobs = NewBlobs(dataset_id, contents, new.parent)
    described = {
        "summary": new.summary.model_dump(mode="json"),
        "report": new.report,
        "options": new.options,
        "manifest": new.manifest.model_dump(mode="json") | {"revised": blobs.revised},
        "batches": [batch.model_dump(mode="json", exclude_defaults=True) for batch in batches],
    }
    size = json_bytes(*described.values())
    with within_quota(tx, tenant, size + blobs.sizes.total()):
        tx.insert(datasets, tenant=tenant, **row, **described)
        tx.insert(sizes, tenant=tenant, bytes=size, dataset_id=dataset_id)
        blobs.write(tx, tenant)
    return dataset_id


def _dataset(row: Any) -> Dataset:
    return Dataset.model_validate({**row.summary, **row._mapping})
