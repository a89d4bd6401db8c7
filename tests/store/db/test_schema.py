"""Databases that qprune shares, that a release left, or that cannot serve."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory

from qprune.errors import InputError
from qprune.settings import Settings
from qprune.store import tables
from qprune.store.datasets import create_dataset
from qprune.store.db.database import Database
from qprune.store.errors import UnusableDatabaseError
from tests.store.samples import TENANT, contents, new_dataset, submit


@pytest.fixture
def empty(settings):
    with closing(Database(settings)) as db:
        yield db


def migrate_as_the_first_release(db):
    """It knows only the first revision, and looks for it in Alembic's default table."""
    config = Config()
    config.set_main_option("script_location", "qprune_migrations:")
    script = ScriptDirectory.from_config(config)

    def steps(revision, _):
        return script._upgrade_revs("0001", revision)

    with db.write() as connection, EnvironmentContext(config, script, fn=steps) as context:
        context.configure(connection, target_metadata=tables.metadata, transactional_ddl=True)
        context.run_migrations()


def execute(db, *statements):
    with db.write() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def table_names(db):
    with db.read() as connection:
        return set(sa.inspect(connection).get_table_names())


def in_encoding(postgres, encoding):
    name = f"in_{encoding.lower()}"
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    return closing(Database(Settings(database_url=postgres.url(name))))


@pytest.mark.parametrize("theirs", ["ae1027a6acf", "0001"])
def test_another_applications_revision_is_left_alone(empty, theirs):
    execute(empty, f"CREATE TABLE alembic_version AS SELECT '{theirs}' AS version_num")
    for _ in range(2):
        empty.migrate()
        submit(empty)
    with empty.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [(theirs,)]


def test_another_applications_table_of_the_same_name_is_refused(empty):
    execute(empty, "CREATE TABLE jobs (title text)")
    with pytest.raises(
        UnusableDatabaseError, match=r"did not create: jobs\. Point QPRUNE_DATABASE_URL"
    ):
        empty.migrate()
    assert table_names(empty) == {"jobs"}


def test_a_schema_of_its_own_avoids_the_clash(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE jobs (title text); CREATE SCHEMA own")
    with closing(Database(Settings(database_url=f"{url}?options=-csearch_path%3Down"))) as db:
        db.migrate()
        assert submit(db).status == "queued"


def test_a_released_database_is_carried_over_and_the_release_then_leaves_it_alone(empty):
    migrate_as_the_first_release(empty)
    empty.migrate()
    submit(empty)
    assert table_names(empty) == {*tables.metadata.tables, "qprune_version"}
    before = table_names(empty), contents(empty)
    with pytest.raises(sa.exc.DBAPIError, match="already exists"):
        migrate_as_the_first_release(empty)
    assert (table_names(empty), contents(empty)) == before


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_new_database_must_be_in_utf8(postgres, encoding):
    with in_encoding(postgres, encoding) as db:
        with pytest.raises(UnusableDatabaseError, match=f"is {encoding}.*--encoding=UTF8"):
            db.migrate()
        assert not table_names(db)


def test_a_released_database_in_another_encoding_still_opens(postgres, caplog):
    with in_encoding(postgres, "LATIN9") as db:
        migrate_as_the_first_release(db)
        db.migrate()
        assert "--encoding=UTF8" in caplog.text
        assert create_dataset(db, TENANT, new_dataset(name="été")).name == "été"
        with pytest.raises(InputError, match="cannot hold"):
            create_dataset(db, TENANT, new_dataset(name="夏"))


def test_the_environment_cannot_change_the_connections_encoding(postgres, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with closing(Database(Settings(database_url=postgres.new_database()))) as db:
        db.migrate()
        assert create_dataset(db, TENANT, new_dataset(name="夏")).name == "夏"


def test_an_old_sqlite_is_refused_at_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 29, 0))
    with pytest.raises(UnusableDatabaseError, match=r"needs 3\.30 or later"):
        Database(Settings(data_dir=tmp_path))


def test_an_upload_needs_no_returning_which_sqlite_lacks_before_3_35(tmp_path):
    with closing(Database(Settings(data_dir=tmp_path))) as db:
        db.migrate()
        statements = []
        sa.event.listen(db.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
        submit(db)
    assert statements
    assert not [statement for statement in statements if "RETURNING" in statement]


@pytest.mark.parametrize("legacy", ["ON", "OFF"])
def test_chunks_belong_to_blobs_however_sqlite_renames_by_default(tmp_path, legacy):
    """Otherwise deleting a dataset would take the chunks that its children share."""
    with closing(Database(Settings(data_dir=tmp_path))) as db:
        default = f"PRAGMA legacy_alter_table = {legacy}"
        sa.event.listen(db.engine, "connect", lambda connection, _: connection.execute(default))
        db.migrate()
        with db.read() as connection:
            (key,) = sa.inspect(connection).get_foreign_keys("dataset_chunks")
    assert key["referred_table"] == "blobs"
