"""The lease of a worker whose own thread is busy."""

import threading

from qprune_worker import runner
from tests.servers import wait_until
from tests.store.samples import job_row, submit


def stalls(db, settings, monkeypatch, stall_seconds, load_until):
    """Run a job whose load is slow, and say whether its worker gave up."""
    stalled, find = threading.Event(), runner.find_stored

    def find_slowly(*arguments):
        load_until(stalled)
        return find(*arguments)

    monkeypatch.setattr(runner, "find_stored", find_slowly)
    own = settings.model_copy(update={"lease_seconds": 0.04, "stall_seconds": stall_seconds})
    assert runner.Runner(db, own, "w", on_stall=stalled.set).run_next()
    return stalled.is_set()


def test_the_lease_is_renewed_while_the_job_is_silent(db, settings, monkeypatch):
    job = submit(db)

    def renewed(_):
        first = job_row(db, job.id).lease_until
        wait_until(lambda: job_row(db, job.id).lease_until > first)

    assert not stalls(db, settings, monkeypatch, 3600, renewed)
    assert job_row(db, job.id).status == "succeeded"


def test_a_job_without_progress_is_given_up(db, settings, monkeypatch):
    submit(db)
    assert stalls(db, settings, monkeypatch, 0.001, lambda stalled: stalled.wait(60))
