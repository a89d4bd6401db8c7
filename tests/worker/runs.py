"""Running jobs in this process, a chunk at a time."""

import itertools

from qprune.engine.qtable import QTable
from qprune.store import jobs
from qprune_worker.runner import Runner
from tests.libraries import make_library
from tests.store.samples import TENANT, submit


def run_next(db, settings, after_chunk=None, then=None):
    """Run a job, calling `then` after that many chunks. If it returns True, the worker stops."""
    calls = itertools.count()
    return Runner(
        db, settings, "w", lambda: next(calls) == after_chunk and then() is True
    ).run_next()


def outcome(db, job_id):
    """All that must not depend on how the job was interrupted."""
    job, result = jobs.get_job(db, TENANT, job_id), jobs.get_result(db, TENANT, job_id)
    assert result.best == job.best
    table = QTable.from_checkpoint(jobs.get_checkpoint(db, TENANT, job_id))
    entries = list(table.entries(make_library().models))
    return job.status, job.progress, job.best.ensemble, result.policy.ensemble, entries


def undisturbed(db, settings, **fields):
    job = submit(db, **fields)
    assert run_next(db, settings)
    return outcome(db, job.id)
