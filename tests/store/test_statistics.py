"""The job figures follow every way in which a job waits, runs and ends."""

import pytest

from qprune.store.jobs import cancel_job, delete_job
from qprune.store.leases import claim
from qprune.store.recovery import reconcile
from qprune.store.statistics import DURATION_BOUNDS, RECOVERED, count_event, read_statistics
from tests.store.samples import TENANT, backdate, result, submit, update


def test_unfinished_jobs_are_counted_by_what_they_wait_for(db):
    assert read_statistics(db).oldest_queued_seconds == 0
    for _ in range(6):
        submit(db)
    leases = [claim(db, "worker", 60) for _ in range(3)]
    leases[0].release(update(1))
    backdate(db, "created_at")
    figures = read_statistics(db)
    assert (figures.queued, figures.running, figures.paused) == (3, 2, 1)
    assert figures.oldest_queued_seconds >= 3600


def test_each_ending_counts_once_and_outlives_its_job(db):
    ids = [submit(db).id for _ in range(5)]
    backdate(db, "created_at")
    for _ in range(2):
        claim(db, "worker", 60).finish(update(1, b"state"), "converged", result(1))
    claim(db, "worker", 60).fail("It broke.")
    claim(db, "lost", 60)
    reconcile(db, 1, "lost")
    for job in ids * 2:
        cancel_job(db, TENANT, job)
    for job in ids:
        delete_job(db, TENANT, job)

    figures = read_statistics(db)
    bucket = DURATION_BOUNDS.index(14400)
    counts = {"succeeded": 2, "failed": 2, "cancelled": 1}
    assert figures.ended == {(status, bucket): count for status, count in counts.items()}
    assert {status: total // 3600 for status, total in figures.ended_seconds.items()} == counts
    assert (figures.recoveries, figures.queued, figures.running) == (1, 0, 0)


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_a_frozen_writer_holds_up_no_other(db):
    with db.write() as connection:
        count_event(connection, RECOVERED)
    with db.write() as frozen:
        count_event(frozen, RECOVERED)
        with db.write() as other:
            other.exec_driver_sql("SET LOCAL lock_timeout = '5s'")
            count_event(other, RECOVERED)
    assert read_statistics(db).recoveries == 3
