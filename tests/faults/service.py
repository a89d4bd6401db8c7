"""A service of real processes, and the means to catch its worker in the middle of a job."""

import json
import os
import signal
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import sqlalchemy as sa

from qprune.settings import Settings
from qprune.store import tables
from qprune.store.db.database import Database
from qprune_worker.broker import TASK, celery_app
from tests.api import calls
from tests.deployments import Command, serving
from tests.servers import wait_until
from tests.store.samples import job_row

SPEC = {"method": "eprl", "params": {"episodes": 30_000}, "estimate": False}
# With no slice, a job yields to a new one after a chunk, so it has a checkpoint almost at once.
HURRIED = {"lease_seconds": 2, "reconcile_seconds": 0.2, "slice_seconds": 0, "log_format": "json"}


class Service:
    """Embedded, or with a Celery worker if `urls` name a broker. Either has one worker process."""

    def __init__(self, folder, **urls):
        self.folder, self.settings = folder, HURRIED | urls
        self.distributed = "broker_url" in urls
        self.cache = folder / ("worker" if self.distributed else "data") / "cache"
        self.db = Database(Settings(data_dir=folder / "data", **urls))
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as self._stack:
            self._stack.enter_context(closing(self.db))
            if self.distributed:
                self.start_celery()
            self.start_server()
            self.dataset = calls.upload(self.api, calls.binary(models=12))
            self.expected = self.outcome(self.submit())
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start_server(self):
        arguments = [] if self.distributed else ["--workers=1"]
        server = serving(self.folder, *arguments, data_dir="data", **self.settings)
        self.server, self.api = self._stack.enter_context(server)

    def start_celery(self):
        arguments = ("worker", "--concurrency=1")
        worker = Command(self.folder, *arguments, data_dir="worker", **self.settings)
        self.celery = self._stack.enter_context(worker)

    def ring(self):
        with celery_app(Settings(**self.settings)) as app:
            app.send_task(TASK, ignore_result=True)

    @property
    def pool(self):
        """The command whose child is the worker."""
        return self.celery if self.distributed else self.server

    def worker(self):
        def find():
            for child in psutil.Process(self.pool.process.pid).children():
                with suppress(psutil.NoSuchProcess):
                    command = " ".join(child.cmdline())
                    if command and "resource_tracker" not in command:
                        return child
            return None

        return wait_until(find, "a worker process")

    def signal_group(self, command, number):
        os.killpg(command.process.pid, number)

    def submit(self, **spec):
        return calls.submit(self.api, self.dataset, **SPEC | spec)

    def row(self, job):
        return job_row(self.db, job)

    def outcome(self, job):
        """All that no fault may change."""
        state = calls.ended(self.api, job)
        assert state["status"] == "succeeded", state
        result = calls.ok(self.api.get(f"/v1/jobs/{job}/result"))
        history = calls.walk(self.api, f"/v1/jobs/{job}/snapshots")
        assert history[-1]["ensemble"] == result["best"]["ensemble"]
        table = calls.ok(self.api.get(f"/v1/jobs/{job}/q-table"))["items"]
        ensembles = [result[pick]["ensemble"] for pick in ("best", "policy")]
        return ensembles, result["best"]["episode"], state["progress"], state["stop_reason"], table

    def assert_undisturbed(self, *ids):
        for job in ids:
            assert self.outcome(job) == self.expected

    @contextmanager
    def mid_job_then_assert_undisturbed(self):
        """Freeze the worker while it holds a job that has a checkpoint, and wake it afterwards.

        Gives the worker and that job. However fast the machine, a fault in the block is mid-job.
        After the block, asserts that each job submitted here ends as an undisturbed one does.
        """
        submitted, worker = [], self.worker()

        def catch():
            if sum(self.row(job).finished_at is None for job in submitted) < 2:
                submitted.append(self.submit())
            elif self._held(submitted):
                worker.suspend()
                wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
                if job := self._held(submitted):
                    return job
                worker.resume()
            return None

        try:
            yield worker, wait_until(catch, "a job under way")
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.send_signal(signal.SIGCONT)
        self.assert_undisturbed(*submitted)

    def _held(self, ids):
        job = tables.jobs.c
        query = sa.select(job.id).where(
            job.id.in_(ids), job.worker.isnot(None), job.checkpoint_version > 0
        )
        if not self.db.is_postgres:
            with self.db.read() as connection:
                return connection.scalar(query)
        # A worker frozen within a write keeps its row until Postgres ends the session, much later.
        with self.db.write() as connection:
            return connection.scalar(query.with_for_update(skip_locked=True))

    def events(self, job):
        """What the logs of the present processes say happened to a job."""
        output = self.server.output() + (self.celery.output() if self.distributed else "")
        lines = [line for line in output.split("\n") if line.startswith("{") and line.endswith("}")]
        records = [json.loads(line) for line in lines if job in line]
        return [r["event"] for r in records if r.get("job_id") == job and "event" in r]

    def large_job(self):
        """A finished job on a dataset that is large enough for the disk cache."""
        body = calls.as_npz(calls.binary(rows=50_000))
        files = {"predictions": ("oof.npz", body)}
        dataset = calls.ok(self.api.post("/v1/datasets", files=files), 201)["id"]
        return dataset, calls.finish(self.api, dataset, **calls.QUICK, estimate=False)
