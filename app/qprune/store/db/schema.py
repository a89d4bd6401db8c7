"""Brings the tables up to date, in a database that other applications may use too."""

import logging

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from qprune.store.errors import UnusableDatabaseError
from qprune.store.tables import VERSION_TABLE, metadata

# A database at revision 0001 keeps that under Alembic's default name, as other applications do.
_DEFAULT_VERSION_TABLE = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num"))
_FIRST_TABLES = {"datasets", "dataset_chunks", "jobs", "checkpoint_chunks"}

log = logging.getLogger(__name__)


def upgrade(connection: sa.Connection) -> None:
    """Run the missing revisions in the caller's transaction, which keeps other processes out."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "qprune_migrations:")
    tables = set(sa.inspect(connection).get_table_names())
    is_new = VERSION_TABLE not in tables and not _carry_over(connection, config, tables)
    if is_new and (taken := sorted(tables & set(metadata.tables))):
        raise UnusableDatabaseError(
            "qprune needs these table names, but the database has tables that it did not create: "
            f"{', '.join(taken)}. Point QPRUNE_DATABASE_URL at a database of its own or, on "
            "Postgres, at a schema of its own with ?options=-csearch_path%3DSCHEMA."
        )
    if connection.dialect.name == "postgresql":
        _check_encoding(connection, is_new)
    command.upgrade(config, "head")


def _carry_over(connection: sa.Connection, config: Config, tables: set[str]) -> bool:
    """Move our revision out of the default table. False if that holds none of ours."""
    old = _DEFAULT_VERSION_TABLE
    # The revision alone proves nothing: another application's may be called 0001 too.
    if not tables >= {old.name, *_FIRST_TABLES}:
        return False
    if not connection.execute(sa.delete(old).where(old.c.version_num == "0001")).rowcount:
        return False
    command.stamp(config, "0001")
    if connection.scalar(sa.select(old)) is None:
        old.drop(connection)
    return True


def _check_encoding(connection: sa.Connection, is_new: bool) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    if encoding == "UTF8":
        return
    advice = (
        f"encoding is {encoding}, which cannot hold every name. Make a database with "
        "`createdb --encoding=UTF8 --locale=C --template=template0 NAME`"
    )
    if is_new:
        raise UnusableDatabaseError(
            f"the database's {advice}, and point QPRUNE_DATABASE_URL at it."
        )
    # What is stored already must stay within reach.
    log.warning("The database's %s, and restore a backup into it.", advice)
