"""Let jobs be listed by name and project, and show the state of their callback."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("name", sa.Text))
    op.add_column("jobs", sa.Column("project", sa.Text))
    op.add_column("jobs", sa.Column("delivery", sa.JSON))
    op.create_index("ix_jobs_project", "jobs", ["tenant", "project", "id"])
    jobs = sa.table("jobs", sa.column("id"), sa.column("spec", sa.JSON), sa.column("name"))
    connection = op.get_bind()
    for job_id, spec in connection.execute(sa.select(jobs.c.id, jobs.c.spec)).all():
        if name := spec.get("name"):
            named = sa.update(jobs).where(jobs.c.id == job_id)
            connection.execute(named.values(name=name.casefold()))
