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
from qprune.store.db.database import Database
from qprune.store.errors import ConflictError, NotFoundError
from qprune.store.idempotency import IdempotentRequest, store_key
from qprune.store.ids import checked_cursor, checked_id, new_id
from qprune.store.pages import query_page
from qprune.store.project_rows import refuse_deleting_current
from qprune.store.quota import count, json_bytes, within_quota
from qprune.store.records import UNFINISHED, NewBatch, NewDataset, Precondition, StoredDataset
from qprune.store.serialization import Contents, Read, to_blocks, to_manifest
from qprune.store.tables import dataset_chunks, datasets, jobs
from qprune.text import check_text

_SELECT = sa.select(*(c for c in datasets.c if c.name not in ("tenant", "manifest", "as_of")))


def create_dataset(
    db: Database, tenant: str, new: NewDataset, request: IdempotentRequest | None = None
) -> Dataset:
    """Store a library."""
    with db.write() as connection:
        dataset_id = insert_dataset(db, connection, tenant, new)
        store_key(connection, tenant, request, dataset_id=dataset_id)
        # Not by RETURNING, which SQLite lacks before 3.35.
        return _read(connection, tenant, dataset_id)


def get_dataset(db: Database, tenant: str, dataset_id: str) -> Dataset:
    """One dataset."""
    with db.read_once() as connection:
        return _read(connection, tenant, dataset_id)


def get_options(db: Database, tenant: str, dataset_id: str) -> Options:
    """A dataset's options, without its summary, which grows with the number of models."""
    query = _SELECT.with_only_columns(datasets.c.options).where(_owned(tenant, dataset_id))
    with db.read_once() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise NotFoundError("dataset", dataset_id)
    return Options.model_validate(row.options)


def find_stored(db: Database, tenant: str, dataset_id: str) -> StoredDataset:
    """One dataset, and where its arrays are."""
    query = _SELECT.add_columns(datasets.c.manifest).where(_owned(tenant, dataset_id))
    with db.read() as connection:
        if (row := connection.execute(query).first()) is None:
            raise NotFoundError("dataset", dataset_id)
        contents = read_contents(connection, row.manifest, [batch["id"] for batch in row.batches])
    return StoredDataset(_dataset(row), row.manifest, contents)


@contextmanager
def reading(db: Database, tenant: str, dataset_id: str) -> Iterator[Read]:
    """Read a dataset's blobs, even if it is deleted meanwhile."""
    with db.read() as connection:
        if not connection.scalar(sa.select(datasets.c.id).where(_owned(tenant, dataset_id))):
            raise NotFoundError("dataset", dataset_id)
        yield partial(read_range, connection, dataset_chunks)


def list_datasets(
    db: Database, tenant: str, *, limit: int, cursor: str | None = None
) -> Page[Dataset]:
    """A page of datasets, newest first."""
    query = _SELECT.where(datasets.c.tenant == tenant).order_by(datasets.c.id.desc())
    if cursor is not None:
        query = query.where(datasets.c.id < checked_cursor("dataset", cursor))
    with db.read() as connection:
        return query_page(connection, query, limit, _dataset, lambda row: row.id)


def delete_dataset(
    db: Database, tenant: str, dataset_id: str, precondition: Precondition | None = None
) -> None:
    """Remove a dataset with its jobs, unless one of them is unfinished or current."""
    with db.deleting() as connection:
        lock_dataset(connection, tenant, dataset_id, shared=False)
        unfinished = sa.select(jobs.c.id).where(
            jobs.c.dataset_id == dataset_id, jobs.c.status.in_(UNFINISHED)
        )
        if job_id := connection.scalar(unfinished.limit(1)):
            raise ConflictError(
                f"Job {job_id} still uses dataset {dataset_id}. Cancel it or wait for its end."
            )
        refuse_deleting_current(connection, jobs.c.dataset_id == dataset_id)
        if precondition:
            precondition(_read(connection, tenant, dataset_id))
        remove_datasets(connection, [dataset_id])


def insert_dataset(db: Database, connection: sa.Connection, tenant: str, new: NewDataset) -> str:
    """Store a library as part of the caller's transaction, and return its id."""
    check_text("options.name", new.name)
    now, parent = connection.execute(sa.select(db.now())).scalar_one(), new.parent
    dataset_id = new_id("dataset", now)
    as_of, batches = now, new.batches
    if parent is None:
        contents = new.profiled or Contents(rows=new.library.rows, blocks=[])
        contents = contents.with_blocks(to_blocks(new.library, new.keys), set(new.library.models))
        batches = [NewBatch.of_new_rows(contents, added=False)]
    else:
        lock_dataset(connection, tenant, parent.dataset.id, shared=True)
        if not new.is_newer:
            inherited = sa.select(datasets.c.as_of).where(datasets.c.id == parent.dataset.id)
            as_of = connection.execute(inherited).scalar_one()
    stamp = {"id": dataset_id, "created_at": now}
    batches = [NewBatch(b if b.id else b.model_copy(update=stamp), own) for b, own in batches]
    blobs = NewBlobs(dataset_id, batches, parent)
    manifest = to_manifest(new.library, grown=parent is not None) | {
        "revised": blobs.revised,
        "fed": batches[-1].batch.added or bool(parent and parent.manifest.get("fed")),
    }
    described = {
        "summary": new.summary.model_dump(mode="json"),
        "report": new.report,
        "options": new.options,
        "manifest": manifest,
        "batches": [batch.model_dump(mode="json", exclude_defaults=True) for batch, _ in batches],
    }
    insert = sa.insert(datasets).values(
        **described,
        id=dataset_id,
        tenant=tenant,
        name=new.name,
        parent_id=parent and parent.dataset.id,
        as_of=as_of,
        created_at=now,
    )
    size = json_bytes(*described.values())
    with within_quota(db, connection, tenant, size + sum(blobs.sizes.values())):
        connection.execute(insert)
        blobs.write(connection)
        count(connection, tenant, size, dataset_id=dataset_id)
        for blob_id, blob_size in blobs.sizes.items():
            count(connection, tenant, blob_size, blob_id=blob_id)
    return dataset_id


def read_findings(connection: sa.Connection, dataset_id: str) -> list[Any]:
    """A dataset's findings, as they are stored."""
    query = sa.select(datasets.c.report).where(datasets.c.id == dataset_id)
    return list(connection.execute(query).scalar_one().get("findings", ()))


def lock_dataset(connection: sa.Connection, tenant: str, dataset_id: str, *, shared: bool) -> None:
    """Keep a submission or a growth (shared) and a deletion from passing each other."""
    query = sa.select(datasets.c.id).where(_owned(tenant, dataset_id))
    if connection.scalar(query.with_for_update(read=shared)) is None:
        raise NotFoundError("dataset", dataset_id)


def _owned(tenant: str, dataset_id: str) -> sa.ColumnElement[bool]:
    return (datasets.c.tenant == tenant) & (datasets.c.id == checked_id("dataset", dataset_id))


def _read(connection: sa.Connection, tenant: str, dataset_id: str) -> Dataset:
    if (row := connection.execute(_SELECT.where(_owned(tenant, dataset_id))).first()) is None:
        raise NotFoundError("dataset", dataset_id)
    return _dataset(row)


def _dataset(row: Any) -> Dataset:
    return Dataset.model_validate({**row.summary, **row._mapping})
