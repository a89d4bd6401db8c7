"""What the pool makes of a server that is slow, frozen or restarted."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import quote

import psycopg
import pytest
import sqlalchemy as sa

from qprune.settings import Settings
from qprune.store.db import postgres as pool
from qprune.store.db.database import Database
from qprune.store.db.postgres import postgres_engine
from qprune.store.errors import RefusedError, UnavailableError, UnusableDatabaseError
from tests.servers import PgBouncer, Postgres, wait_until


class PostgresWithSocket(Postgres):
    def command(self):
        return [*super().command(), "-k", self.folder]


@pytest.fixture(scope="module")
def server():
    with PostgresWithSocket() as own:
        yield own


@pytest.fixture
def db(server, monkeypatch):
    monkeypatch.setattr(pool, "_SILENT_SECONDS", 0.1)
    url = f"{server.new_database()}?connect_timeout=2"
    with closing(Database(Settings(database_url=url))) as database:
        database.ping()
        yield database


def test_a_slow_statement_on_a_living_server_is_left_to_finish(db):
    with db.read() as connection:
        assert connection.scalar(sa.text("SELECT 7 FROM pg_sleep(0.6)")) == 7


def test_a_frozen_server_is_unavailable_until_it_thaws(db, server):
    def answers():
        try:
            db.ping()
        except UnavailableError:
            return False
        return True

    with server.frozen():
        for cause in ("stopped answering", "a moment ago"):
            with pytest.raises(UnavailableError) as raised:
                db.ping()
            assert cause in str(raised.value.__cause__)
            assert not isinstance(raised.value, RefusedError)
    wait_until(answers)


def port_of(db):
    with suppress(UnavailableError), db.read_once() as connection:
        return int(connection.exec_driver_sql("SHOW port").scalar())


def is_heard(db, heard):
    with db.write() as connection:
        connection.announce("job")
    return heard


@pytest.mark.parametrize("by_socket", [False, True])
def test_the_pool_and_the_listener_leave_a_frozen_server_for_the_urls_next(
    server, postgres, monkeypatch, by_socket
):
    monkeypatch.setattr(pool, "_SILENT_SECONDS", 0.1)
    monkeypatch.setattr(pool, "_RENEW_SECONDS", 0.1)
    first = quote(str(server.folder), safe="") if by_socket else "127.0.0.1"
    hosts = f"{first}:{server.port},127.0.0.1:{postgres.port}"
    url, heard = f"postgresql://qprune@{hosts}/postgres?connect_timeout=2", []
    with closing(Database(Settings(database_url=url))) as db, db.watch(heard.append):
        with db.read() as connection:
            assert connection.scalar(sa.text("SELECT 7 FROM pg_sleep(0.4)")) == 7
        assert port_of(db) == server.port
        with db.write() as connection:
            connection.announce("first")
        wait_until(lambda: heard)
        heard.clear()
        with server.frozen():
            assert port_of(db) is None
            wait_until(lambda: port_of(db) == postgres.port)
            wait_until(lambda: is_heard(db, heard))


def test_of_several_servers_one_that_takes_writes_is_chosen(server, postgres):
    for each in (server, postgres):
        with psycopg.connect(each.url("postgres"), autocommit=True) as connection:
            connection.execute("CREATE DATABASE replicated")
    with psycopg.connect(server.url("postgres")) as connection:
        connection.execute("ALTER DATABASE replicated SET default_transaction_read_only = on")
    url = f"postgresql://qprune@127.0.0.1:{server.port},127.0.0.1:{postgres.port}/replicated"
    with closing(Database(Settings(database_url=url))) as db:
        assert port_of(db) == postgres.port


def test_a_restart_between_two_statements_fails_neither(db, server):
    def started():
        with db.read_once() as connection:
            return connection.scalar(sa.select(sa.func.pg_postmaster_start_time()))

    before = started()
    server.restart()
    assert started() > before


def test_a_read_only_server_is_unavailable_to_writers_until_it_writes_again(db):
    with db.write() as connection:
        connection.exec_driver_sql("SET default_transaction_read_only = on")
    with pytest.raises(UnavailableError, match="read-only"):
        db.migrate()
    db.migrate()


@pytest.mark.parametrize(
    "rest", ["me:secret@db:x", "me:top@secret@db", "me:secret", "me:secret@[::1"]
)
def test_a_malformed_url_is_refused_without_its_password(rest):
    with pytest.raises(UnusableDatabaseError, match="must have the form") as refused:
        postgres_engine(f"postgresql://{rest}")
    assert "secret" not in str(refused.value)


def test_a_pooler_in_session_mode_carries_announcements(server):
    heard = []
    with (
        PgBouncer(server, "session") as pooler,
        closing(Database(Settings(database_url=pooler.new_database()))) as db,
    ):
        db.migrate()
        with db.watch(heard.append):
            with db.write() as connection:
                connection.announce("job")
            assert wait_until(lambda: heard) == ["job"]


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_the_default_isolation_level_changes_nothing(server, level):
    url = server.new_database()
    with psycopg.connect(url) as owner:
        name = owner.info.dbname
        owner.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")

    def start(_):
        with closing(Database(Settings(database_url=url))) as db:
            db.migrate()
            levels = []
            for transaction in (db.write, db.read, db.write, db.read_once, db.write):
                with transaction() as connection:
                    levels.append(connection.scalar(sa.text("SHOW transaction_isolation")))
            return levels

    with ThreadPoolExecutor(4) as threads:
        for levels in threads.map(start, range(4)):
            assert levels == ["read committed", "repeatable read", *["read committed"] * 3]
