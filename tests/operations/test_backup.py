"""A backup, taken as the operations page says, restores a job that was under way."""

import sqlite3
import subprocess
from contextlib import closing

from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune_worker import runner
from tests.store.samples import contents, submit
from tests.worker.runs import outcome, run_next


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
        # What the shell's `.backup` calls.
        with db.read() as connection, closing(sqlite3.connect(folder / "qprune.db")) as file:
            connection.connection.driver_connection.backup(file)

    with closing(Database(restored)) as copy:
        copy.migrate()
        assert contents(copy) == contents(db)
        assert run_next(copy, restored)
        assert run_next(db, settings)
        assert outcome(copy, job.id) == outcome(db, job.id)
