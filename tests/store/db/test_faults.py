"""Only an outage is called one."""

import asyncio
import sqlite3
from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa
from fastapi import FastAPI

from qprune.api.errors.handlers import install_handlers
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.errors import StorageQuotaError, UnavailableError
from tests.store.samples import submit


def answer_to(work):
    app = FastAPI()
    install_handlers(app)
    app.get("/")(work)
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    return asyncio.run(httpx.AsyncClient(transport=transport).get("http://localhost/"))


@pytest.mark.parametrize("statement", ["SELECT * FROM absent", "SELECT absent()", "SELEC 1"])
def test_a_statement_that_cannot_work_is_no_outage(db, statement):
    with pytest.raises(sa.exc.DBAPIError), db.read() as connection:
        connection.exec_driver_sql(statement)


@pytest.mark.parametrize(
    ("condition", "status", "words"),
    [
        ("program_limit_exceeded", 500, "refused a statement"),
        ("query_canceled", 500, "statement_timeout"),
        ("object_not_in_prerequisite_state", 500, "The server failed"),
        ("deadlock_detected", 503, "is busy"),
        ("admin_shutdown", 503, "is unavailable"),
    ],
)
def test_a_caller_is_told_to_retry_only_what_may_pass(postgres, condition, status, words):
    with closing(Database(Settings(database_url=postgres.url("postgres")))) as db:

        def work():
            with db.write() as connection:
                connection.exec_driver_sql(f"DO 'BEGIN RAISE {condition}; END'")

        response = answer_to(work)
    assert response.status_code == status
    assert words in response.json()["detail"]
    assert ("Retry-After" in response.headers) == (status == 503)


def test_a_tenant_past_its_quota_is_not_told_to_retry():
    def work():
        raise StorageQuotaError("Delete datasets.")

    response = answer_to(work)
    assert (response.status_code, response.json()["detail"]) == (413, "Delete datasets.")


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_locked_sqlite_is_busy(db, settings):
    sa.event.listen(db.engine, "checkout", lambda c, *_: c.execute("PRAGMA busy_timeout = 0"))
    with closing(sqlite3.connect(settings.data_dir / "qprune.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(UnavailableError, match="is busy"):
            submit(db)
