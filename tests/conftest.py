"""Fixtures for every suite, the `quick` marker, and the rule that CI skips nothing."""

import os

import pytest

from qprune.settings import Settings
from qprune.store.db.database import Database
from tests.certificates import make_certificates
from tests.servers import Postgres, Redis

QUICK = ("tests/engine/", "tests/formats/", "tests/test_")
"""The suites that start no server: the engine, the readers, local calls and the estimators."""


def pytest_configure():
    # A developer's own settings must never point a test at a real database.
    for name in [name for name in os.environ if name.upper().startswith("QPRUNE_")]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(QUICK):
            item.add_marker("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_a_skip_in_ci((yield))


def fail_a_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI is set, so nothing may be skipped. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def postgres():
    """Shared: a test that stops a server starts its own."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    """Shared: a test that stops a server starts its own."""
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    """Settings for an empty database of each kind."""
    if request.param == "sqlite":
        return Settings(data_dir=tmp_path)
    url = request.getfixturevalue("postgres").new_database()
    return Settings(data_dir=tmp_path, database_url=url)


@pytest.fixture
def db(settings):
    """That database, migrated."""
    database = Database(settings)
    database.migrate()
    yield database
    database.close()
