"""Claims, fencing and recovery."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from qprune.store.errors import LeaseLostError
from qprune.store.jobs import cancel_job, delete_job, get_job
from qprune.store.leases import claim
from qprune.store.recovery import reconcile
from qprune.store.tables import jobs
from tests.store.samples import TENANT, backdate, contents, result, snapshot, submit, update


def test_racing_workers_claim_each_job_once(db):
    submitted = [submit(db).id for _ in range(12)]

    def drain(worker):
        return [lease.job.id for lease in iter(lambda: claim(db, worker, 60), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [job_id for ids in pool.map(drain, "abcd") for job_id in ids]
    assert sorted(claimed) == submitted


def test_the_idlest_tenant_goes_first_then_the_least_served_job_then_the_oldest(db):
    served, older, newer, other = submit(db), submit(db), submit(db), submit(db, "other")
    claim(db, "w", 60).release(update(1, held_seconds=5))
    order = [claim(db, "w", 60).job.id for _ in range(4)]
    assert order == [older.id, other.id, newer.id, served.id]


@pytest.mark.parametrize("loss", ["expired", "reclaimed", "cancelled", "deleted"])
def test_a_fenced_worker_changes_nothing(db, loss):
    job, lease = submit(db), claim(db, "w", 60)
    if loss in ("expired", "reclaimed"):
        backdate(db)
        assert reconcile(db, max_crashes=3) == 1
    if loss == "reclaimed":
        assert claim(db, "w", 60).job.id == job.id
    if loss == "cancelled":
        cancel_job(db, TENANT, job.id)
    if loss == "deleted":
        delete_job(db, TENANT, job.id)
    before = contents(db)
    for call in (
        lease.renew,
        lease.interrupts,
        lambda: lease.save(update(1, b"state")),
        lambda: lease.release(update(1, b"state")),
        lambda: lease.finish(update(1, b"state"), "budget", result(1)),
        lambda: lease.fail("No."),
    ):
        with pytest.raises(LeaseLostError):
            call()
    assert contents(db) == before


def test_a_renewed_lease_is_left_alone_until_its_worker_is_known_dead(db):
    submit(db)
    lease = claim(db, "w", 60)
    backdate(db)
    lease.renew()
    assert reconcile(db, max_crashes=3, dead_worker="another") == 0
    assert reconcile(db, max_crashes=3, dead_worker="w") == 1


def test_only_crashes_with_no_checkpoint_between_them_fail_a_job(db):
    job = submit(db)

    def crash(after=None):
        lease = claim(db, "w", 60)
        if after:
            lease.save(after)
        backdate(db)
        reconcile(db, max_crashes=2)
        return get_job(db, TENANT, job.id)

    for _ in range(3):
        claim(db, "w", 60).release(update())
    assert crash().status == "running"
    assert crash(after=update(1, b"state")).status == "running"
    failed = crash()
    assert (failed.status, failed.best) == ("failed", snapshot(1))
    assert "2 times in a row" in failed.error


def test_a_cancelled_job_that_waits_is_claimed_first(db):
    job = submit(db)
    claim(db, "w", 60).release(update(1, held_seconds=5))
    submit(db), submit(db)
    running = claim(db, "w", 60)
    cancel_job(db, TENANT, job.id)
    assert running.interrupts().cancel_waits
    assert not running.interrupts().cancel
    assert claim(db, "w", 60).interrupts().cancel


def test_a_cancel_that_finds_no_worker_waits_for_one_rather_than_end_with_no_result(db):
    job = submit(db)
    claim(db, "w", 60).release(update(1))
    cancel_job(db, TENANT, job.id)
    backdate(db, "cancel_requested_at")
    assert reconcile(db, max_crashes=3) == 1
    assert claim(db, "w", 60).interrupts().cancel


def test_a_job_is_queued_until_its_worker_reports(db):
    job, lease = submit(db), claim(db, "w", 60)
    assert get_job(db, TENANT, job.id) == job
    lease.save(update(1))
    assert get_job(db, TENANT, job.id).status == "running"


@pytest.mark.parametrize(
    "newer",
    [
        {"spec": {"a_newer_field": 1}},
        {"progress": {"steps": [1, 2]}},
    ],
)
def test_a_job_that_cannot_be_read_fails_and_blocks_no_other(db, newer):
    unreadable, other = submit(db), submit(db)
    own = jobs.c.id == unreadable.id
    with db.write() as connection:
        connection.execute(jobs.update().where(own).values(newer))
    assert claim(db, "w", 60).job.id == other.id
    with db.read() as connection:
        assert "one version" in connection.execute(jobs.select().where(own)).one().error
