"""The order in which one worker serves tenants and jobs."""

from qprune.store.leases import claim
from qprune.store.turns import Turn
from tests.store.samples import result, submit, update

SLICE = 2


def serve(db, count, costs):
    """The ids of `count` claims. A job in `costs` ends after that long; any other is endless."""
    turn, served = Turn(), []
    for _ in range(count):
        lease = claim(db, "w", 60, turn)
        seconds = costs.get(lease.job.id, SLICE)
        if yielded := lease.job.id not in costs:
            lease.release(update(held_seconds=seconds))
        else:
            lease.finish(update(1, b"state"), "budget", result(1))
        was_new = lease.served_seconds == 0
        turn = turn.after(lease.tenant, seconds, SLICE, was_new=was_new, yielded=yielded)
        served.append(lease.job.id)
    return served


def test_tenants_share_a_worker_by_time_whatever_their_backlogs(db):
    a = [submit(db, "a").id for _ in range(5)]
    b = [submit(db, "b").id for _ in range(2)]
    costs = dict.fromkeys(a, SLICE / 2) | dict.fromkeys(b, SLICE)
    assert serve(db, 7, costs) == [a[0], a[1], b[0], a[2], a[3], b[1], a[4]]


def test_a_backlog_of_long_jobs_is_served_from_both_ends(db):
    ids = [submit(db).id for _ in range(5)]
    assert serve(db, 5, {}) == [ids[0], ids[4], ids[1], ids[3], ids[2]]


def test_new_jobs_do_not_starve_another_tenants_long_job(db):
    long = submit(db, "a").id
    for _ in range(8):
        submit(db, "b")
    assert serve(db, 9, {})[::4] == [long] * 3


def test_a_stream_of_short_jobs_does_not_starve_the_tenants_own_long_job(db):
    long = submit(db).id
    costs = {submit(db).id: SLICE / 2 for _ in range(20)}
    assert serve(db, 16, costs).count(long) == 3


def test_a_stream_of_long_jobs_does_not_starve_one_that_has_had_more_time(db):
    oldest = submit(db).id
    claim(db, "w", 60).release(update(held_seconds=100 * SLICE))
    for _ in range(3):
        submit(db)
    assert serve(db, 17, {}).count(oldest) == 4
