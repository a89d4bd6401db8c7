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
