"""Deleting gives SQLite's disk back, and needs next to no room to do so."""

import lzma
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from qprune.settings import Settings
from qprune.store import tables
from qprune.store.chunks import write_chunks
from qprune.store.datasets import create_dataset, delete_dataset, list_datasets
from qprune.store.db.database import Database
from qprune.store.db.sqlite_space import RESERVE_BYTES
from qprune.store.errors import DiskFullError
from qprune.store.jobs import delete_job
from qprune.store.retention import remove_old
from qprune_worker.reconciler import reconciling
from tests.releases.fixtures import RELEASES
from tests.servers import wait_until
from tests.store.samples import TENANT, contents, new_dataset, packed_keys, submit

MB = 2**20
LARGE = 12 * MB


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path)


@pytest.fixture
def on_disk(tmp_path):
    return lambda: sum(file.stat().st_size for file in tmp_path.glob("qprune.db*"))


@pytest.fixture
def set_free_bytes(monkeypatch):
    return lambda free: monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=free)
    )


@pytest.fixture
def released(settings):
    """The first release's database, not yet migrated, with one of its datasets made large."""
    file = settings.data_dir / "qprune.db"
    file.write_bytes(lzma.decompress((RELEASES[0] / "qprune.db.xz").read_bytes()))
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("PRAGMA foreign_keys = ON")
        tenant, dataset_id = connection.execute("SELECT tenant, id FROM datasets").fetchone()
        connection.execute("DELETE FROM jobs WHERE finished_at IS NULL")
        grow = "INSERT INTO dataset_chunks VALUES (?, 99, randomblob(?))"
        connection.execute(grow, (dataset_id, LARGE))
    with closing(Database(settings)) as db:
        yield db, lambda: delete_dataset(db, tenant, dataset_id)


def large_dataset(db, fill=b"a"):
    return create_dataset(db, TENANT, new_dataset(keys=fill * LARGE)).id


def test_deleting_a_dataset_gives_its_space_back_and_keeps_a_later_one(db, on_disk):
    first, second = large_dataset(db, b"a"), large_dataset(db, b"b")
    delete_dataset(db, TENANT, first)
    wait_until(lambda: db.tidy() or on_disk() < LARGE + 8 * MB)
    assert packed_keys(db, second) == b"b" * LARGE
    delete_dataset(db, TENANT, second)
    assert on_disk() < MB


def test_deleting_a_job_gives_its_checkpoints_space_back(db, on_disk):
    job = submit(db)
    with db.write() as connection:
        write_chunks(connection, tables.checkpoint_chunks, job.id, [bytes(LARGE)])
    delete_job(db, TENANT, job.id)
    assert on_disk() < MB


def test_retention_gives_space_back(db, on_disk):
    large_dataset(db)
    with db.write() as connection:
        connection.execute(sa.update(tables.datasets).values(created_at=db.now(-2 * 86_400)))
    assert remove_old(db, 1) == 1
    assert on_disk() < MB


def test_a_reader_only_delays_the_space_and_a_deletion_writes_little(db, settings, on_disk):
    dataset_id = large_dataset(db)
    db.tidy()
    before = on_disk()
    with db.read() as backup:
        backup.execute(sa.select(tables.datasets)).all()
        delete_dataset(db, TENANT, dataset_id)
        assert LARGE < on_disk() < before + MB / 4
    with reconciling(db, settings, print):
        wait_until(lambda: on_disk() < MB)


def test_an_upload_that_would_leave_no_room_for_deleting_is_refused(db, on_disk, set_free_bytes):
    kept = large_dataset(db)
    before = contents(db)
    set_free_bytes(LARGE + RESERVE_BYTES - MB)
    with pytest.raises(DiskFullError):
        large_dataset(db)
    assert contents(db) == before
    set_free_bytes(MB)
    delete_dataset(db, TENANT, kept)
    assert on_disk() < MB


def test_the_file_soon_takes_the_room_for_what_the_log_holds(db, tmp_path):
    create_dataset(db, TENANT, new_dataset(keys=bytes(MB)))
    db.tidy()
    assert (tmp_path / "qprune.db").stat().st_size > MB


def test_a_released_database_gives_space_back(released, on_disk):
    db, delete_the_large_dataset = released
    db.migrate()
    with db.read() as connection:
        assert connection.exec_driver_sql("PRAGMA auto_vacuum").scalar() == 2
        assert not connection.exec_driver_sql("PRAGMA foreign_key_check").all()
    before = on_disk()
    delete_the_large_dataset()
    assert on_disk() <= before - LARGE


def test_a_released_database_on_a_nearly_full_disk_opens_and_shrinks_once_the_rest_fits(
    released, on_disk, set_free_bytes, caplog
):
    db, delete_the_large_dataset = released
    before = on_disk()
    set_free_bytes(before - LARGE + MB)
    db.migrate()
    assert "cannot shrink" in caplog.text
    assert on_disk() < before + MB
    delete_the_large_dataset()
    assert on_disk() < before - LARGE + MB


def test_a_deletion_stands_when_no_connection_can_be_opened_to_shrink(db, monkeypatch):
    dataset_id = create_dataset(db, TENANT, new_dataset()).id

    def refuse(*_, **__):
        raise sqlite3.OperationalError("unable to open database file")

    monkeypatch.setattr(sqlite3, "connect", refuse)
    delete_dataset(db, TENANT, dataset_id)
    db.tidy()
    assert not list_datasets(db, TENANT, limit=1).items


def test_a_file_that_is_named_by_a_uri_grows_and_shrinks(tmp_path, on_disk):
    url = f"sqlite:///file:{tmp_path}/qprune.db?uri=true"
    with closing(Database(Settings(database_url=url))) as db:
        db.migrate()
        dataset_id = large_dataset(db)
        assert on_disk() > LARGE
        delete_dataset(db, TENANT, dataset_id)
        wait_until(lambda: db.tidy() or on_disk() < 9 * MB)
