"""Jobs as their tenant sees them."""

from functools import partial

import pytest

from qprune.errors import InputError
from qprune.store import jobs
from qprune.store.errors import ConflictError, NotFoundError, NotReadyError
from qprune.store.leases import claim
from tests.store.samples import TENANT, contents, result, snapshot, submit, update


def get_best(db, tenant, job_id):
    return jobs.best_of(jobs.find_jobs(db, [job_id])(tenant, job_id))


def test_no_call_reaches_another_tenants_job(db):
    job = submit(db, "other")
    claim(db, "w", 60).finish(update(1, b"state"), "budget", result(1))
    before = contents(db)
    reads = (jobs.get_job, get_best, jobs.get_result, jobs.get_checkpoint)
    for call in (*reads, partial(jobs.list_snapshots, limit=9), jobs.cancel_job, jobs.delete_job):
        with pytest.raises(NotFoundError):
            call(db, TENANT, job.id)
    for reference in ({"dataset_id": job.dataset_id}, {"continue_from": job.id}):
        with pytest.raises(NotFoundError):
            submit(db, **reference)
    assert jobs.list_jobs(db, TENANT, limit=9).items == []
    assert contents(db) == before


def test_a_refused_job_leaves_no_dataset(db):
    with pytest.raises(NotFoundError):
        submit(db, continue_from="job_unknown")
    assert contents(db) == {}


def test_jobs_are_paged_and_filtered(db):
    first = submit(db)
    second, third = submit(db, dataset_id=first.dataset_id), submit(db)
    claim(db, "w", 60).save(update(1))
    claim(db, "w", 60)

    def ids(**query):
        return [job.id for job in jobs.list_jobs(db, TENANT, limit=2, **query).items]

    assert ids() == [third.id, second.id]
    assert ids(cursor=jobs.list_jobs(db, TENANT, limit=2).next) == [first.id]
    assert ids(status="running") == [first.id]
    assert ids(status="queued") == [third.id, second.id]
    assert ids(dataset_id=first.dataset_id) == [second.id, first.id]


def test_snapshots_are_paged_oldest_first(db):
    job, lease = submit(db), claim(db, "w", 60)
    for seq in (1, 2, 3):
        lease.save(update(seq))
    page = jobs.list_snapshots(db, TENANT, job.id, limit=2)
    rest = jobs.list_snapshots(db, TENANT, job.id, limit=2, after=int(page.next))
    assert page.items + rest.items == [snapshot(1), snapshot(2), snapshot(3)]
    assert rest.next is None
    assert jobs.list_snapshots(db, TENANT, job.id, limit=2, after=2**31 - 1).items == []


@pytest.mark.parametrize("call", [get_best, jobs.get_result, jobs.get_checkpoint])
def test_what_is_missing_is_worth_waiting_for_only_until_the_end(db, call):
    job = submit(db)
    with pytest.raises(NotReadyError):
        call(db, TENANT, job.id)
    jobs.cancel_job(db, TENANT, job.id)
    with pytest.raises(ConflictError, match="cancelled") as error:
        call(db, TENANT, job.id)
    assert not isinstance(error.value, NotReadyError)


def test_a_queued_job_is_cancelled_at_once_and_again_harmlessly(db):
    job = jobs.cancel_job(db, TENANT, submit(db).id)
    assert (job.status, job.stop_reason, job.best) == ("cancelled", "cancelled", None)
    assert jobs.cancel_job(db, TENANT, job.id) == job
    assert claim(db, "w", 60) is None


def test_a_failed_job_keeps_its_best(db):
    job, lease = submit(db), claim(db, "w", 60)
    lease.save(update(1))
    lease.fail("Out of luck\0.")
    assert get_best(db, TENANT, job.id) == snapshot(1)
    with pytest.raises(ConflictError, match="Out of luck"):
        jobs.get_result(db, TENANT, job.id)


def test_a_continuation_keeps_the_checkpoint_of_a_deleted_parent(db):
    parent, lease = submit(db), claim(db, "w", 60)
    again = partial(submit, db, dataset_id=parent.dataset_id, continue_from=parent.id)
    with pytest.raises(InputError, match="still queued"):
        again()
    lease.save(update(1, b"older"))
    lease.finish(update(None, b"state"), "budget", result(1))
    assert jobs.get_checkpoint(db, TENANT, parent.id) == b"state"
    with pytest.raises(InputError, match="another dataset"):
        again(dataset_id=None)
    again()
    jobs.delete_job(db, TENANT, parent.id)
    assert claim(db, "w", 60).checkpoint() == b"state"
