"""Today's server on each release's database: the SQLite file itself, and its rows in Postgres."""

from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tests.deployments import embedded
from tests.releases.fixtures import database_bytes


@pytest.fixture(scope="session")
def servers(request, tmp_path_factory):
    """A function from a release and a kind of database to a client. It starts each server once."""
    with ExitStack() as stack:

        @cache
        def client(release, kind):
            folder = tmp_path_factory.mktemp(f"{release.name}-{kind}")
            file = folder / "released.db"
            file.write_bytes(database_bytes(release))
            url = f"sqlite:///{file}"
            if kind == "postgres":
                url = copy_to_postgres(url, request.getfixturevalue("postgres").new_database())
            return stack.enter_context(embedded(folder, database_url=url))

        yield client


@pytest.fixture(params=["sqlite", "postgres"])
def api(request, servers, release):
    return servers(release, request.param)


def copy_to_postgres(sqlite_url, url):
    """Migrate to the release's revision and insert its rows. The server migrates the rest."""
    source = sa.create_engine(sqlite_url, poolclass=sa.NullPool)
    target = sa.create_engine(
        sa.make_url(url).set(drivername="postgresql+psycopg"), poolclass=sa.NullPool
    )
    with source.connect() as sqlite, target.begin() as postgres:
        config = Config(attributes={"connection": postgres})
        config.set_main_option("script_location", "qprune_migrations:")
        stored, migrated = sa.MetaData(), sa.MetaData()
        stored.reflect(sqlite)
        (version,) = (name for name in stored.tables if name.endswith("_version"))
        command.upgrade(config, sqlite.scalar(stored.tables[version].select()))
        if version != "qprune_version":
            postgres.exec_driver_sql(
                f"ALTER TABLE qprune_version RENAME TO {version}; "
                f"ALTER INDEX qprune_version_pkc RENAME TO {version}_pkc"
            )
        migrated.reflect(postgres, only=[name for name in stored.tables if name != version])
        for table in migrated.sorted_tables:
            for row in sqlite.execute(stored.tables[table.name].select()).mappings():
                postgres.execute(table.insert(), {name: in_utc(v) for name, v in row.items()})
            if (serial := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
                postgres.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial))))
    return url


def in_utc(value):
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value
