"""Let a dataset grow from another, and share its bytes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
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
    (old,) = sa.inspect(op.get_bind()).get_foreign_keys("dataset_chunks")
    with op.batch_alter_table("dataset_chunks") as chunks:
        chunks.drop_constraint(str(old["name"]), type_="foreignkey")
        chunks.create_foreign_key(
            "fk_dataset_chunks_owner_id", "blobs", ["owner_id"], ["id"], ondelete="CASCADE"
        )
