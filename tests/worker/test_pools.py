"""Both kinds of workers, as real processes."""

import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.jobs import get_job
from qprune_worker.broker import QUEUE, redis_client
from qprune_worker.distributed import DistributedWorkers
from qprune_worker.embedded import EmbeddedWorkers
from tests.servers import Redis, wait_until
from tests.store.samples import ENDLESS, TENANT, job_row, submit

CELERY_WORKER = """
import sys
from qprune.settings import Settings
from qprune_worker.celery_worker import run_worker
sys.exit(run_worker(Settings.model_validate_json(sys.argv[1]), 1))
"""

POOL_PARENT = """
import sys
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune_worker.embedded import EmbeddedWorkers
settings = Settings.model_validate_json(sys.argv[1])
EmbeddedWorkers(Database(settings), settings, 1).start(lambda job_id: None)
sys.stdin.read()
"""


@contextmanager
def started(workers):
    heard = []
    workers.start(heard.append)
    try:
        yield heard
    finally:
        workers.stop()


@contextmanager
def script(source, settings):
    command = [sys.executable, "-c", source, settings.model_dump_json()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()  # With its output still open: Celery prints as it shuts down.


def rings_only(settings):
    """No poll and no lease's end can stand in for a wake-up."""
    return settings.model_copy(update={"reconcile_seconds": 3600, "lease_seconds": 3600})


def run_a_job(db, workers, heard):
    job = submit(db)
    workers.ring()
    # Its start, its first snapshot and its end.
    wait_until(lambda: heard.count(job.id) >= 3 and get_job(db, TENANT, job.id).ended)
    assert get_job(db, TENANT, job.id).status == "succeeded"


def assert_released(db, job):
    row = job_row(db, job.id)
    assert (row.status, row.worker, row.crashes) == ("running", None, 0)
    assert row.checkpoint_version > 0


def test_the_embedded_pool_wakes_replaces_a_killed_child_and_checkpoints_to_stop(db, settings):
    workers = EmbeddedWorkers(db, rings_only(settings), 1)
    with started(workers) as heard:
        wait_until(lambda: workers.status().workers == 1)
        run_a_job(db, workers, heard)
        job = submit(db, episodes=ENDLESS)
        workers.ring()
        name = wait_until(lambda: job_row(db, job.id).worker)
        (child,) = [child for child in multiprocessing.active_children() if child.name == name]
        os.kill(child.pid, signal.SIGKILL)
        wait_until(lambda: job_row(db, job.id).worker not in (None, name))
    assert_released(db, job)
    assert workers.status().workers == 0


def test_a_child_that_is_launched_before_the_migration_leaves_the_database_alone(tmp_path):
    settings = rings_only(Settings(data_dir=tmp_path))
    with closing(Database(settings)) as db:
        workers = EmbeddedWorkers(db, settings, 1)
        workers.launch(1)
        try:
            wait_until(lambda: workers.status().workers == 1)
        finally:
            workers.stop()
        assert not any(tmp_path.iterdir())


def test_a_child_that_is_launched_early_takes_the_jobs_that_wait_at_the_start(db, settings):
    workers, job = EmbeddedWorkers(db, rings_only(settings), 1), submit(db)
    workers.launch(1)
    with started(workers):
        wait_until(lambda: get_job(db, TENANT, job.id).status == "succeeded")


def test_a_child_checkpoints_and_leaves_when_its_parent_is_killed(tmp_path):
    settings = Settings(data_dir=tmp_path)
    with closing(Database(settings)) as db:
        db.migrate()
        job = submit(db, episodes=ENDLESS)
        with script(POOL_PARENT, settings) as parent:
            wait_until(lambda: job_row(db, job.id).best_seq)
            parent.kill()
            parent.stdout.read()  # Ends when the child, which shares the pipe, has gone too.
        assert_released(db, job)


def test_a_celery_worker_wakes_on_a_ring_and_checkpoints_to_stop(postgres, redis, tmp_path):
    urls = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
    settings = rings_only(Settings(data_dir=tmp_path, **urls))
    with closing(Database(settings)) as db:
        db.migrate()
        workers = DistributedWorkers(db, settings)
        with started(workers) as heard, script(CELERY_WORKER, settings) as worker:
            wait_until(lambda: workers.status().workers == 1)
            run_a_job(db, workers, heard)
            job = submit(db, episodes=ENDLESS)
            workers.ring()
            wait_until(lambda: job_row(db, job.id).best_seq)
            worker.terminate()
            assert worker.wait() == 0
            assert workers.status().workers == 0
        assert_released(db, job)


def test_a_job_accepted_while_redis_is_down_runs_once_it_is_back(postgres, tmp_path):
    with Redis() as redis:
        urls = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
        settings = Settings(data_dir=tmp_path, reconcile_seconds=0.05, **urls)
        with closing(Database(settings)) as db, redis_client(settings) as client:
            db.migrate()
            workers = DistributedWorkers(db, settings)
            with started(workers):
                redis.stop()
                job = submit(db)
                workers.ring()
                assert workers.status().broker == "down"
                redis.start()
                wait_until(lambda: client.llen(QUEUE))
                with script(CELERY_WORKER, settings):
                    wait_until(lambda: get_job(db, TENANT, job.id).status == "succeeded")
