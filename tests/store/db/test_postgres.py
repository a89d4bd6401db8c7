"""What the pool makes of a server that is slow, frozen or restarted."""

from contextlib import closing, suppress

import pytest
import sqlalchemy as sa

from qprune.settings import Settings
from qprune.store.db import postgres as pool
from qprune.store.db.database import Database
from qprune.store.errors import RefusedError, UnavailableError
from tests.servers import Postgres, wait_until


@pytest.fixture(scope="module")
def server():
    with Postgres() as own:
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


def test_a_frozen_server_is_left_for_the_next_that_the_url_names(server, postgres, monkeypatch):
    monkeypatch.setattr(pool, "_SILENT_SECONDS", 0.1)
    hosts = f"host=127.0.0.1:{server.port}&host=127.0.0.1:{postgres.port}"
    url = f"postgresql://qprune@/postgres?{hosts}&connect_timeout=2"
    with closing(Database(Settings(database_url=url))) as db:

        def port():
            with suppress(UnavailableError), db.read_once() as connection:
                return connection.scalar(sa.select(sa.func.inet_server_port()))

        assert port() == server.port
        with server.frozen():
            assert port() is None
            wait_until(lambda: port() == postgres.port)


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
