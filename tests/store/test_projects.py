"""Which job a project deploys, and what retention leaves of it."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from qprune.store import ids, tables
from qprune.store.endings import end_job
from qprune.store.errors import NotFoundError
from qprune.store.jobs import cancel_job
from qprune.store.projects import current_job, get_project
from qprune.store.retention import remove_old
from tests.store.samples import TENANT, contents, snapshot, submit
from tests.store.test_retention import HALF_AN_HOUR, age_everything


def succeed(db, job):
    with db.write() as connection:
        best = snapshot(1).model_dump(mode="json")
        connection.execute(sa.insert(tables.snapshots).values(job_id=job.id, **best))
        row = sa.update(tables.jobs).where(tables.jobs.c.id == job.id)
        connection.execute(row.values(best_seq=1))
        assert end_job(db, connection, job.id, stop_reason="budget")
    return job


def test_the_later_submission_stands_even_from_a_server_whose_clock_is_slow(db, monkeypatch):
    class SlowClock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) - timedelta(hours=1)

    first = submit(db, project="churn")
    monkeypatch.setattr(ids, "datetime", SlowClock)
    second = submit(db, project="churn")
    with pytest.raises(NotFoundError, match="project 'churn'"):
        get_project(db, TENANT, "churn")
    succeed(db, second)
    succeed(db, first)
    cancel_job(db, TENANT, submit(db, project="churn").id)

    project = get_project(db, TENANT, "churn")
    assert project.job_id == current_job(db, TENANT, "churn").id == second.id
    assert [entry.job_id for entry in project.history] == [second.id, first.id]


def test_retention_leaves_each_projects_current_job_and_its_dataset(db):
    succeed(db, submit(db, project="churn"))
    kept = [
        succeed(db, submit(db, project="churn")),
        succeed(db, submit(db, project="fraud")),
        succeed(db, submit(db, "another tenant", project="churn")),
    ]
    cancel_job(db, TENANT, submit(db, project="churn").id)
    succeed(db, submit(db))
    age_everything(db)

    assert remove_old(db, HALF_AN_HOUR) == 6
    left = contents(db)
    assert [row.id for row in left["jobs"]] == [job.id for job in kept]
    assert [row.id for row in left["datasets"]] == [job.dataset_id for job in kept]
