"""A tenant's quota of stored bytes."""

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
from qprune.store.serialization import to_blocks
from tests.libraries import make_library
from tests.releases.fixtures import RELEASES
from tests.store.samples import TENANT, contents, new_dataset, result, submit, update
from tests.store.test_blobs import add_model, root, stored_bytes

SIZE = sum(block.unwritten.nbytes for block in to_blocks(make_library(), b""))


def upload(db, tenant=TENANT, request=None):
    return create_dataset(db, tenant, new_dataset(), request)


def test_a_refusal_names_the_use_the_limit_and_the_fix_and_stores_nothing(db):
    db.max_stored_bytes = 2 * SIZE + 10
    first, _ = upload(db), upload(db)
    before = contents(db)
    for store in (upload, submit):
        with pytest.raises(StorageQuotaError) as refused:
            store(db)
        numbers = [int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", str(refused.value))]
        assert numbers == [2 * SIZE, SIZE, 2 * SIZE + 10, SIZE - 10]
        assert re.search("Delete datasets.*QPRUNE_MAX_STORED_BYTES", str(refused.value))
    assert contents(db) == before
    upload(db, "other")
    delete_dataset(db, TENANT, first.id)
    upload(db)


def test_shared_bytes_count_once_and_until_their_last_dataset_goes(db):
    first = root(db)
    db.max_stored_bytes = stored_bytes(db) + 8 * make_library().rows
    second, _ = add_model(db, first, "a")
    delete_dataset(db, TENANT, first)
    with pytest.raises(StorageQuotaError, match=f"take {db.max_stored_bytes:,} bytes"):
        add_model(db, second, "b")


def test_a_checkpoint_is_never_refused_but_counts_against_what_comes_next(db):
    db.max_stored_bytes = SIZE + 100
    job = submit(db)
    claim(db, "w", 60).finish(update(1, bytes(1000)), "budget", result(1))
    assert get_job(db, TENANT, job.id).status == "succeeded"
    with pytest.raises(StorageQuotaError, match=f"take {SIZE + 1000:,} bytes"):
        submit(db, dataset_id=job.dataset_id)
    db.max_stored_bytes = SIZE + 1999
    with pytest.raises(StorageQuotaError, match="would add 1,000"):
        submit(db, dataset_id=job.dataset_id, continue_from=job.id)
    db.max_stored_bytes = SIZE
    delete_job(db, TENANT, job.id)
    submit(db, dataset_id=job.dataset_id)


def test_uploads_at_once_cannot_pass_the_quota_together(db, monkeypatch):
    db.max_stored_bytes = 2 * SIZE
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
    assert stored_bytes(db) == 2 * SIZE


def test_a_repeat_gets_the_dataset_that_took_the_last_room(db):
    db.max_stored_bytes = SIZE
    request, first = IdempotentRequest("key", "same"), []

    def overtaken():
        first.append(upload(db, request=request))
        return upload(db, request=request)

    assert [create_once(db, TENANT, request, overtaken, get_dataset)] == first


def test_what_a_release_stored_counts(tmp_path):
    (tmp_path / "qprune.db").write_bytes(
        lzma.decompress((RELEASES[0] / "qprune.db.xz").read_bytes())
    )
    with closing(Database(Settings(data_dir=tmp_path, max_stored_bytes=SIZE))) as db:
        db.migrate()
        with db.write() as connection:
            for table in (tables.datasets, tables.jobs):
                connection.execute(sa.update(table).values(tenant=TENANT))
        used = stored_bytes(db) + sum(len(row.data) for row in contents(db)["checkpoint_chunks"])
        with pytest.raises(StorageQuotaError, match=f"take {used:,} bytes"):
            upload(db)
