import gc

from qprune.engine.run import warmup
from qprune_worker.idle_warm_up import IdleWarmUp


def test_it_makes_way_for_a_job_and_for_another_process_that_warms_up(tmp_path, monkeypatch):
    monkeypatch.setattr(warmup, "cache_folder", lambda _: tmp_path)  # a lock of this test's own
    warm_up, steps = IdleWarmUp(), []

    def job_waits():
        steps.append(None)
        return len(steps) == 2

    with warmup.warm_up_lock():
        warm_up.advance(until=job_waits)
    assert not steps
    warm_up.advance(until=job_waits)
    assert (len(steps), warm_up.done) == (2, False)


def test_a_failure_ends_the_warm_up_and_not_the_worker(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(warmup, "cache_folder", lambda _: tmp_path)
    (tmp_path / "warm-up.lock").mkdir()  # not even root can open it
    warm_up, frozen = IdleWarmUp(), gc.get_freeze_count()
    warm_up.advance(until=lambda: True)
    assert gc.get_freeze_count() > frozen
    gc.unfreeze()
    assert warm_up.done
    assert "The warm-up failed" in caplog.text
