"""Give each job its warnings, which begin as its dataset's."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("warnings", sa.JSON, nullable=False, server_default="[]"))
    datasets = sa.table("datasets", sa.column("id"), sa.column("report", sa.JSON))
    jobs = sa.table("jobs", sa.column("dataset_id"), sa.column("warnings", sa.JSON))
    connection = op.get_bind()
    # In Python, because Postgres's JSON operators refuse some text that its JSON columns hold.
    for dataset_id, report in connection.execute(sa.select(datasets)).all():
        if warnings := report.get("warnings"):
            of_dataset = sa.update(jobs).where(jobs.c.dataset_id == dataset_id)
            connection.execute(of_dataset.values(warnings=warnings))
