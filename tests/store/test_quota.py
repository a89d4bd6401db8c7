"""A tenant's quota of stored bytes."""

import json
import lzma
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Barrier

import pytest
import sqlalchemy as sa

from qprune.api.routes.intake import create_once
from qprune.settings import Settings
from qprune.store import datasets, tables
from qprune.store.datasets import create_dataset, delete_dataset, get_dataset
from qprune.store.db.database import Database
from qprune.store.errors import StorageQuotaError
from qprune.store.idempotency import IdempotentRequest
from qprune.store.jobs import delete_job, get_job
from qprune.store.leases import claim
from qprune.store.projects import delete_project
from qprune.store.quota import check_quota
from tests.releases.fixtures import RELEASES
from tests.store.samples import TENANT, contents, new_dataset, result, submit, update
from tests.store.test_blobs import add_model, adding, change, root, stored_bytes
from tests.store.test_blobs import upload as upload_values


def used(db, tenant=TENANT):
    """As a refusal tells it."""
    limit, db.max_stored_bytes = db.max_stored_bytes, -1
    with db.read() as connection, pytest.raises(StorageQuotaError) as refused:
        check_quota(connection, tenant)
    db.max_stored_bytes = limit
    return int(re.search(r"take ([\d,]+)", str(refused.value))[1].replace(",", ""))


def scanned(db):
    """The bytes of all chunks and JSON, but for the projects' history."""
    total = 0
    for name, rows in contents(db).items():
        for column in tables.metadata.tables[name].c if name != "project_history" else ():
            values = [row._mapping[column] for row in rows if row._mapping[column] is not None]
            if isinstance(column.type, sa.JSON):
                total += sum(len(json.dumps(value)) for value in values)
            elif isinstance(column.type, sa.LargeBinary):
                total += sum(map(len, values))
    return total


@pytest.fixture
def size(db):
    """Of one upload."""
    first, size = upload(db), scanned(db)
    delete_dataset(db, TENANT, first.id)
    return size


def upload(db, tenant=TENANT, request=None):
    return create_dataset(db, tenant, new_dataset(), request)


def test_a_refusal_names_the_use_the_limit_and_the_fix_and_stores_nothing(db, size):
    db.max_stored_bytes = 2 * size + 10
    first, _ = upload(db), upload(db)
    before = contents(db)
    for store in (upload, submit):
        with pytest.raises(StorageQuotaError) as refused:
            store(db)
        numbers = [int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", str(refused.value))]
        assert numbers == [2 * size, size, 2 * size + 10, size - 10]
        assert re.search("Delete datasets.*QPRUNE_MAX_STORED_BYTES", str(refused.value))
    assert contents(db) == before
    upload(db, "other")
    delete_dataset(db, TENANT, first.id)
    upload(db)


def test_shared_bytes_count_once_and_until_their_last_dataset_goes(db):
    first = root(db)
    second, _ = add_model(db, first, "a")
    assert used(db) == scanned(db)
    delete_dataset(db, TENANT, first)
    assert used(db) == scanned(db) > stored_bytes(db)
    delete_dataset(db, TENANT, second)
    assert used(db) == 0


def test_jobs_and_track_records_count_until_they_are_deleted(db):
    batch = {"m0": [0.1, 0.9, 0.2]}, ["no", "yes", "no"]
    first = upload_values(db, *batch)
    submit(db, dataset_id=first, project="p")
    claim(db, "w", 60).finish(update(1, bytes(10)), "budget", result(1))
    assert used(db) == scanned(db)
    grown = change(db, first, adding("rows", *batch))
    submit(db, dataset_id=grown, project="p")
    assert contents(db)["track_records"]
    assert (used(db), used(db, "other")) == (scanned(db), 0)
    delete_project(db, TENANT, "p")
    assert used(db) == scanned(db)


def test_a_checkpoint_is_never_refused_but_counts_against_what_comes_next(db):
    job = submit(db)
    db.max_stored_bytes = used(db) + 100
    claim(db, "w", 60).finish(update(1, bytes(9000)), "budget", result(1))
    assert get_job(db, TENANT, job.id).status == "succeeded"
    with pytest.raises(StorageQuotaError, match=f"take {scanned(db):,} bytes"):
        submit(db, dataset_id=job.dataset_id)
    db.max_stored_bytes = used(db) + 8999
    with pytest.raises(StorageQuotaError, match="would add 9,000"):
        submit(db, dataset_id=job.dataset_id, continue_from=job.id)
    delete_job(db, TENANT, job.id)
    db.max_stored_bytes = used(db)
    submit(db, dataset_id=job.dataset_id)


def test_uploads_at_once_cannot_pass_the_quota_together(db, size, monkeypatch):
    db.max_stored_bytes = 2 * size
    if db.is_postgres:
        all_have_written, write = Barrier(6), datasets.NewBlobs.write
        monkeypatch.setattr(
            datasets.NewBlobs, "write", lambda *a: (write(*a), all_have_written.wait(60))
        )

    def attempt(_):
        with suppress(StorageQuotaError):
            return upload(db)

    with ThreadPoolExecutor(6) as pool:
        assert len(list(filter(None, pool.map(attempt, range(6))))) == 2
    assert scanned(db) == 2 * size


def test_a_repeat_gets_the_dataset_that_took_the_last_room(db, size):
    db.max_stored_bytes = size
    request, first = IdempotentRequest("key", "same"), []

    def overtaken():
        first.append(upload(db, request=request))
        return upload(db, request=request)

    assert [create_once(db, TENANT, request, overtaken, get_dataset)] == first


def test_what_a_release_stored_counts(tmp_path):
    (tmp_path / "qprune.db").write_bytes(
        lzma.decompress((RELEASES[0] / "qprune.db.xz").read_bytes())
    )
    with closing(Database(Settings(data_dir=tmp_path))) as db:
        db.migrate()
        with db.write() as connection:
            for table in (tables.sizes, tables.jobs):
                connection.execute(sa.update(table).values(tenant=TENANT))
        assert used(db) == scanned(db)
