"""A backup, taken as the operations page says, restores a job that was under way."""

import re
import subprocess
import time
from contextlib import closing

import pytest

from qprune.settings import Settings
from qprune.store.datasets import create_dataset
from qprune.store.db.database import Database
from qprune.store.leases import claim
from qprune_worker import runner
from tests.operations.test_manual import PAGE
from tests.servers import find_program
from tests.store.samples import TENANT, contents, new_dataset, packed_keys, submit, update
from tests.worker.runs import outcome, run_next


def start_sqlite_backup(folder):
    """Run the manual's command, as it is printed, on this data folder."""
    find_program("sqlite3")
    (command,) = re.findall(r"^sqlite3 .*", PAGE, re.MULTILINE)
    (folder / "qprune-data").symlink_to(folder)
    return subprocess.Popen(f"exec {command}", shell=True, cwd=folder)


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_the_sqlite_backup_finishes_while_a_job_keeps_writing(db, tmp_path):
    keys = bytes(30 * 2**20)
    dataset = create_dataset(db, TENANT, new_dataset(keys=keys))
    submit(db, dataset_id=dataset.id)
    lease = claim(db, "w", 600)
    with start_sqlite_backup(tmp_path) as backup:
        deadline = time.monotonic() + 60
        try:
            # With no pause, so that a copy which each write restarts never gets through.
            while backup.poll() is None and time.monotonic() < deadline:
                lease.save(update(checkpoint=b"state"))
        finally:
            backup.kill()
    assert backup.returncode == 0
    with closing(Database(Settings(database_url=f"sqlite:///{tmp_path}/qprune.backup"))) as copy:
        assert packed_keys(copy, dataset.id) == keys


def test_a_restored_job_ends_as_the_original_does(db, settings, tmp_path, request, monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_SECONDS", 0)
    job = submit(db)
    run_next(db, settings, after_chunk=3, then=lambda: True)
    (folder := tmp_path / "restored").mkdir()
    if db.is_postgres:
        server = request.getfixturevalue("postgres")
        restored = Settings(data_dir=folder, database_url=(url := server.new_database()))
        source = server.url(db.engine.url.database)
        dump = subprocess.check_output([server.programs / "pg_dump", "--format=custom", source])
        subprocess.run([server.programs / "pg_restore", "--dbname", url], input=dump, check=True)
    else:
        restored = Settings(data_dir=folder)
        assert start_sqlite_backup(tmp_path).wait() == 0
        (tmp_path / "qprune.backup").rename(folder / "qprune.db")

    with closing(Database(restored)) as copy:
        copy.migrate()
        assert contents(copy) == contents(db)
        assert run_next(copy, restored)
        assert run_next(db, settings)
        assert outcome(copy, job.id) == outcome(db, job.id)
