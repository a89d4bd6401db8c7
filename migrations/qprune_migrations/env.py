"""Runs the revisions in the transaction that `Database.migrate` has opened and locked."""

from alembic import context

from qprune.store.tables import VERSION_TABLE, metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    transactional_ddl=True,
)
context.run_migrations()
