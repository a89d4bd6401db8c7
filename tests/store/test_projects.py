"""Which job a project deploys when jobs and requests meet, and what retention leaves of it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from qprune.store.datasets import delete_dataset
from qprune.store.errors import ConflictError, NotFoundError, NotReadyError
from qprune.store.jobs import cancel_job, delete_job, get_job
from qprune.store.leases import claim
from qprune.store.projects import delete_project, get_project, promote
from qprune.store.retention import remove_old
from tests.store.samples import TENANT, contents, result, submit, update
from tests.store.test_retention import HALF_AN_HOUR, age_everything


def succeed(lease):
    lease.finish(update(1, b"state"), "budget", result(1))
    return lease.job


def run(db, *arguments, **spec):
    submit(db, *arguments, **spec)
    return succeed(claim(db, "worker", 60))


def together(*calls):
    def attempt(call):
        with suppress(ConflictError, NotFoundError):
            call()

    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(attempt, calls))


def test_a_project_is_not_ready_while_its_first_job_runs_and_in_conflict_if_that_fails(db):
    job = submit(db, project="churn")
    with pytest.raises(NotReadyError, match=job.id):
        get_project(db, TENANT, "churn")
    claim(db, "worker", 60).fail("Out of memory.")
    with pytest.raises(ConflictError, match="Out of memory") as refusal:
        get_project(db, TENANT, "churn")
    assert refusal.type is ConflictError


def test_of_jobs_that_end_together_one_takes_over_and_the_rest_are_held(db):
    first = run(db, project="churn")
    for _ in range(6):
        submit(db, project="churn", dataset_id=first.dataset_id, incumbent=first.id)
    leases = [claim(db, "worker", 60) for _ in range(6)]
    together(*(lambda lease=lease: succeed(lease) for lease in leases))
    ended = [get_job(db, TENANT, lease.job.id) for lease in leases]
    [winner] = [job.id for job in ended if job.became_current]
    project = get_project(db, TENANT, "churn")
    assert [entry.job_id for entry in project.history] == [winner, first.id]
    assert [job.held.code for job in ended if job.id != winner] == ["not_compared"] * 5


@pytest.mark.parametrize("deletes", ["job", "dataset"])
def test_a_promotion_that_races_a_deletion_leaves_a_current_job(db, deletes):
    current = run(db, project="churn")
    for _ in range(5):
        held = run(db, project="churn")
        together(
            lambda job=held: promote(db, TENANT, "churn", job.id),
            lambda job=held: (
                delete_job(db, TENANT, job.id)
                if deletes == "job"
                else delete_dataset(db, TENANT, job.dataset_id)
            ),
        )
        now = get_project(db, TENANT, "churn").job_id
        assert now in (current.id, held.id)
        current = get_job(db, TENANT, now)


def test_a_job_that_ends_while_its_project_is_deleted_leaves_no_project(db):
    for _ in range(5):
        submit(db, project="churn")
        lease = claim(db, "worker", 60)
        together(lambda own=lease: succeed(own), lambda: delete_project(db, TENANT, "churn"))
        assert get_job(db, TENANT, lease.job.id).status == "succeeded"
        assert not {"projects", "project_history"} & contents(db).keys()


def test_retention_leaves_each_projects_current_and_held_job_and_their_datasets(db):
    replaced = run(db, project="churn")
    kept = [
        run(db, project="churn", incumbent=replaced.id),
        run(db, project="fraud"),
        run(db, "another tenant", project="churn"),
        cancel_job(db, TENANT, submit(db, project="churn").id),
    ]
    run(db)
    age_everything(db)

    assert remove_old(db, HALF_AN_HOUR) == 4
    left = contents(db)
    assert {row.id for row in left["jobs"]} == {job.id for job in kept}
    assert {row.id for row in left["datasets"]} == {job.dataset_id for job in kept}
    assert len(get_project(db, TENANT, "churn").history) == 2
