"""Migrations, constraints and announcements."""

import queue
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from qprune.settings import Settings
from qprune.store import tables
from qprune.store.db.database import Database
from qprune.store.errors import UnavailableError
from tests.servers import Postgres, wait_until
from tests.store.samples import submit

MIGRATE_WHEN_TOLD = """
import sys, alembic.command
from qprune.settings import Settings
from qprune.store.db.database import Database
db = Database(Settings.model_validate_json(sys.argv[1]))
print(flush=True)
sys.stdin.read()
db.migrate()
"""


def check_constraints(connection):
    inspector = sa.inspect(connection)
    return {
        (table, check["name"], check["sqltext"])
        for table in tables.metadata.tables
        for check in inspector.get_check_constraints(table)
    }


def test_the_migrations_build_the_tables_that_the_code_declares(db):
    with db.write() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "qprune_version"})
        assert compare_metadata(context, tables.metadata) == []
        # Alembic does not compare these.
        migrated = check_constraints(connection)
        tables.metadata.drop_all(connection)
        tables.metadata.create_all(connection)
        assert migrated == check_constraints(connection) != set()


def test_processes_that_start_together_all_migrate(settings):
    command = [sys.executable, "-c", MIGRATE_WHEN_TOLD, settings.model_dump_json()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(command, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
        process.stdout.close()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0, 0]


@pytest.mark.parametrize(
    "values",
    [{"status": "paused"}, {"status": "succeeded"}, {"error": "no"}, {"worker": "w"}],
    ids=str,
)
def test_the_database_refuses_an_impossible_job(db, values):
    submit(db)
    with pytest.raises(sa.exc.IntegrityError), db.write() as connection:
        connection.execute(sa.update(tables.jobs).values(values))


def test_only_a_committed_change_is_announced(db):
    heard = queue.SimpleQueue()

    def announce_and_fail():
        with db.write() as connection:
            connection.announce("undone")
            raise RuntimeError

    with db.watch(heard.put):
        with pytest.raises(RuntimeError):
            announce_and_fail()
        with db.write() as connection:
            connection.announce("done")
        assert heard.get(timeout=60) == "done"


def test_a_stopped_postgres_is_unavailable_and_is_heard_again_once_back():
    with Postgres() as server:
        db, heard = Database(Settings(database_url=server.new_database())), []

        def announcement_arrives():
            with db.write() as connection:
                connection.announce("back")
            return heard

        with db.watch(heard.append):
            db.ping()
            server.stop()
            with pytest.raises(UnavailableError):
                db.ping()
            server.start()
            assert wait_until(announcement_arrives)[0] == "back"
        db.close()
