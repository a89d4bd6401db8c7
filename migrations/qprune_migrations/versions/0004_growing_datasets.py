"""Let a dataset grow from another, and share its bytes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    if is_sqlite:
        # SQLite changes a foreign key by copying its table, for which a disk full of chunks has no
        # room. So point every key at `blobs` by renaming, and copy only the small tables.
        op.execute("PRAGMA legacy_alter_table = OFF")  # A build of SQLite may start with it on.
        op.rename_table("datasets", "blobs")
        op.execute("PRAGMA legacy_alter_table = ON")  # Now the keys do not follow.
        op.rename_table("blobs", "datasets")
        op.execute("PRAGMA legacy_alter_table = OFF")
    op.add_column("datasets", sa.Column("parent_id", sa.Text))
    op.create_table("blobs", sa.Column("id", sa.Text, primary_key=True))
    op.create_table(
        "dataset_blobs",
        sa.Column(
            "dataset_id",
            sa.Text,
            sa.ForeignKey("datasets.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("blob_id", sa.Text, sa.ForeignKey("blobs.id"), primary_key=True),
    )
    op.create_index("ix_dataset_blobs_blob", "dataset_blobs", ["blob_id"])
    # The chunks of each stored dataset become a blob with the dataset's id.
    op.execute("INSERT INTO blobs (id) SELECT id FROM datasets")
    op.execute("INSERT INTO dataset_blobs (dataset_id, blob_id) SELECT id, id FROM datasets")
    if is_sqlite:
        _point("jobs", "dataset_id", "datasets")
        _point("idempotency_keys", "dataset_id", "datasets")
    else:
        _point("dataset_chunks", "owner_id", "blobs")


def _point(table: str, column: str, target: str) -> None:
    name = f"fk_{table}_{column}"
    with op.batch_alter_table(table) as batch:
        batch.drop_constraint(name, type_="foreignkey")
        batch.create_foreign_key(name, target, [column], ["id"], ondelete="CASCADE")
