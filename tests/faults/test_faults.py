"""Faults on real processes. One service of each kind goes through them, one after another."""

import signal
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from qprune.settings import Settings
from qprune_worker.broker import QUEUE, redis_client
from qprune_worker.runner import CHUNK_SECONDS, Runner
from tests.api import calls
from tests.faults.service import SPEC, Service
from tests.servers import Postgres, Redis, wait_until
from tests.store.samples import contents

SPANS_CHUNKS = 3 * CHUNK_SECONDS


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("embedded")) as service:
        yield service


@pytest.fixture(scope="module")
def own_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def own_redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def distributed(tmp_path_factory, own_postgres, own_redis):
    urls = {"database_url": own_postgres.new_database(), "broker_url": own_redis.new_database()}
    with Service(tmp_path_factory.mktemp("distributed"), **urls) as service:
        yield service


@pytest.fixture(params=["embedded", "distributed"])
def service(request):
    return request.getfixturevalue(request.param)


@contextmanager
def files_limited_to(size, *processes):
    """The kernel refuses these processes any write past `size`, as a full disk would."""
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("this system cannot limit a running process")
    before = [process.rlimit(psutil.RLIMIT_FSIZE) for process in processes]
    for process, (_, hard) in zip(processes, before, strict=True):
        process.rlimit(psutil.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        for process, limits in zip(processes, before, strict=True):
            process.rlimit(psutil.RLIMIT_FSIZE, limits)


def test_a_worker_is_killed(service):
    with service.mid_job_then_assert_undisturbed() as (worker, job):
        worker.kill()
    told = {"claimed", "lease_expired", "recovered", "ended"}
    wait_until(lambda: told <= set(service.events(job)))
    if service.distributed:
        service.celery.printed(r'\{"time".*exited with .*SIGKILL')


def test_a_worker_is_frozen_past_its_lease_and_woken_after_another_ended_the_job(distributed):
    with distributed.mid_job_then_assert_undisturbed() as (worker, job):
        # This process is the other worker, which saves starting one.
        other = Runner(distributed.db, Settings(**distributed.settings), "other")
        wait_until(lambda: other.run_all() or distributed.row(job).finished_at)
        ended = distributed.row(job)
        worker.resume()
        wait_until(lambda: "lease_lost" in distributed.events(job))
        assert distributed.row(job) == ended
    assert "ended" not in distributed.events(job)


def test_the_api_is_killed(distributed):
    with distributed.mid_job_then_assert_undisturbed() as (worker, job):
        distributed.server.process.kill()
        worker.resume()
        wait_until(lambda: distributed.row(job).finished_at)
        distributed.start_server()


def test_the_whole_embedded_service_is_killed_and_restarted(embedded):
    with embedded.mid_job_then_assert_undisturbed() as (_, job):
        embedded.signal_group(embedded.server, signal.SIGKILL)
        embedded.server.process.wait()
        assert embedded.row(job).worker
        embedded.start_server()


def test_a_project_and_its_grown_dataset_outlast_a_killed_server(service):
    body = calls.binary(models=4)
    late = {"predictions": {"late": body["predictions"].popitem()[1]}}
    parent = calls.upload(service.api, body)
    first = calls.finish(service.api, parent, project="killed")

    def grow():
        headers = {"Idempotency-Key": "week 2"}
        response = service.api.post("/v1/projects/killed/models", json=late, headers=headers)
        job = calls.ok(response, 202)
        return job["dataset_id"], job["id"]

    grown, second = grow()
    service.signal_group(service.server, signal.SIGKILL)
    service.server.process.wait()
    service.start_server()

    assert grow() == (grown, second)
    ended = calls.ended(service.api, second)
    assert (ended["status"], ended["spec"]["incumbent"]) == ("succeeded", first["id"])
    project = calls.ok(service.api.get("/v1/projects/killed"))
    assert (project["job_id"], project["best"]) == (second, ended["best"])
    assert [entry["job_id"] for entry in project["history"]] == [second, first["id"]]
    undisturbed = calls.finish(service.api, grown, incumbent=first["id"])
    assert ended["best"]["ensemble"] == undisturbed["best"]["ensemble"]


def test_redis_is_flushed(distributed):
    with (
        redis_client(Settings(**distributed.settings)) as redis,
        distributed.mid_job_then_assert_undisturbed(),
    ):
        wait_until(lambda: distributed.ring() or redis.llen(QUEUE))
        redis.flushall()


def test_redis_is_down_at_submission(distributed, own_redis):
    own_redis.stop()
    try:
        job = distributed.submit()
    finally:
        own_redis.start()
    distributed.assert_undisturbed(job)


def test_redis_is_down_while_a_busy_worker_holds_its_next_ring(distributed, own_redis):
    with (
        redis_client(Settings(**distributed.settings)) as redis,
        ExitStack() as outage,
        distributed.mid_job_then_assert_undisturbed(),
    ):
        # Rings queue up only once the worker has fetched its next one.
        wait_until(lambda: distributed.ring() or redis.llen(QUEUE) > 2)
        own_redis.stop()
        outage.callback(own_redis.start)
    distributed.assert_undisturbed(distributed.submit())


def test_postgres_is_restarted(distributed, own_postgres):
    with distributed.mid_job_then_assert_undisturbed() as (worker, job):
        own_postgres.stop()
        try:
            worker.resume()
            assert "database" in calls.problem(distributed.api.get(f"/v1/jobs/{job}"), 503)
            wait_until(lambda: "interrupted" in distributed.events(job))
        finally:
            own_postgres.start()


def test_a_message_is_delivered_twice(distributed):
    with (
        redis_client(Settings(**distributed.settings)) as redis,
        distributed.mid_job_then_assert_undisturbed() as (_, job),
    ):
        message = wait_until(lambda: distributed.ring() or redis.lindex(QUEUE, 0))
        redis.lpush(QUEUE, message, message)
    wait_until(lambda: not redis.llen(QUEUE) and "ended" in distributed.events(job))
    distributed.assert_undisturbed(job, distributed.submit())
    assert distributed.events(job).count("ended") == 1


def test_a_cancel_that_races_the_finish_gives_one_ending(service):
    spec = {"params": {"episodes": 3000}}
    # A worker looks for a cancel between chunks, so on any machine the job must span several.
    while calls.ended(service.api, job := service.submit(**spec))["search_seconds"] < SPANS_CHUNKS:
        spec["params"]["episodes"] *= 2
    expected = service.outcome(job)
    # The cancel closes in on the finish: later after it has won, sooner after it has lost.
    looks, endings = 0, {}
    while len(endings) < 10 or len({state["status"] for state in endings.values()}) < 2:
        assert len(endings) < 100, "one side always won"
        job = service.submit(**spec)
        calls.first_snapshot(service.api, job)
        for _ in range(looks):
            service.api.get(f"/v1/jobs/{job}")
        assert service.api.post(f"/v1/jobs/{job}/cancel").is_success
        state = endings[job] = calls.ended(service.api, job)
        looks = looks * 3 // 2 + 2 if state["status"] == "cancelled" else looks // 2
        if state["status"] == "cancelled":
            assert state["stop_reason"] == "cancelled"
            assert calls.ok(service.api.get(f"/v1/jobs/{job}/result"))["best"] == state["best"]
        else:
            assert service.outcome(job) == expected
    for job, state in endings.items():
        assert calls.ok(service.api.get(f"/v1/jobs/{job}")) == state
        assert wait_until(lambda job=job: service.events(job).count("ended")) == 1


def test_a_job_that_kills_its_worker_every_time_fails_and_the_others_go_on(distributed):
    deadly, others, killed = distributed.submit(**calls.ENDLESS), [], set()

    def kill_its_worker():
        row = distributed.row(deadly)
        if row.worker and row.worker not in killed:
            killed.add(row.worker)
            distributed.worker().kill()
            if not others:
                others.append(distributed.submit())
        return row.finished_at

    wait_until(kill_its_worker)
    state = calls.ended(distributed.api, deadly)
    assert state["status"] == "failed"
    assert "3 times in a row, the last time because its worker died or hung" in state["error"]
    distributed.assert_undisturbed(*others)


def test_the_databases_disk_fills_up(embedded):
    server = psutil.Process(embedded.server.process.pid)
    with embedded.mid_job_then_assert_undisturbed() as (worker, job):
        with files_limited_to(0, server, worker):
            worker.resume()
            refused = embedded.api.post("/v1/jobs", json={"dataset_id": embedded.dataset, **SPEC})
            assert "disk is full" in calls.problem(refused, 503)
            before = contents(embedded.db)
            refused = embedded.api.post("/v1/datasets", json=calls.binary())
            assert "disk is full" in calls.problem(refused, 503)
            assert calls.ok(embedded.api.get(f"/v1/jobs/{job}/best"))
            # The worker has met the limit too once its lease runs out unrenewed.
            wait_until(lambda: (end := embedded.row(job).lease_until) < end.now(end.tzinfo))
            assert contents(embedded.db) == before
        assert worker.is_running()
    with embedded.db.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_the_caches_disk_fills_up(distributed):
    with files_limited_to(2**20, distributed.worker()):
        dataset, cramped = distributed.large_job()
    assert f"Cannot cache {dataset}, so it is held in memory" in distributed.celery.output()
    assert not list(distributed.cache.glob(f"{dataset}*"))
    roomy = calls.finish(distributed.api, dataset, **calls.QUICK, estimate=False)
    assert (distributed.cache / dataset).exists()
    assert cramped["progress"] == roomy["progress"]
    assert cramped["best"]["ensemble"] == roomy["best"]["ensemble"]


def test_a_deleted_dataset_leaves_an_idle_workers_disk(service):
    dataset, _ = service.large_job()
    assert (service.cache / dataset).exists()
    assert service.api.delete(f"/v1/datasets/{dataset}").status_code == 204
    wait_until(lambda: not (service.cache / dataset).exists())
    if hasattr(worker := service.worker(), "memory_maps"):
        wait_until(lambda: not any(dataset in held.path for held in worker.memory_maps()))


# Last, because it leaves the service stopped.
def test_sigterm_to_every_process_checkpoints_and_releases_the_job(service):
    # Alone and endless, so that nothing but the signal makes it let go.
    job = service.submit(**calls.ENDLESS)
    wait_until(lambda: service.row(job).best_seq)
    service.signal_group(service.pool, signal.SIGTERM)
    service.pool.process.wait(60)
    row = service.row(job)
    assert (row.status, row.worker) == ("running", None)
    assert row.checkpoint_version
    assert service.events(job)[-1] == "yielded"
