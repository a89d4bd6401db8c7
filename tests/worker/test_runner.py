"""A job's life under `run_next`, in this process."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from qprune.engine.spec.methods import resolve
from qprune.settings import Settings
from qprune.spec import Spec
from qprune.store import jobs, tables
from qprune.store.db.database import Database
from qprune.store.errors import ConflictError, NotReadyError, UnavailableError
from qprune.store.recovery import reconcile
from qprune_worker import runner
from qprune_worker.runner import Runner
from tests.libraries import make_library
from tests.store.samples import ENDLESS, TENANT, backdate, contents, job_row, new_dataset, submit
from tests.worker.runs import outcome, run_next, undisturbed


class Killed(BaseException):
    """Leaves `run_next` as a kill would: with nothing more written."""


@pytest.fixture(autouse=True)
def shortest_chunks(monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_SECONDS", 0)


def test_a_job_runs_to_its_end_from_the_mapped_cache(db, settings):
    job = submit(db, library=make_library(rows=50_000), episodes=3)
    assert run_next(db, settings)
    assert not run_next(db, settings)
    done = jobs.get_job(db, TENANT, job.id)
    assert (done.status, done.stop_reason, done.progress.episodes) == ("succeeded", "budget", 3)
    assert done.created_at <= done.started_at <= done.finished_at
    assert (settings.cache_dir / job.dataset_id).exists()


def test_a_job_released_at_shutdown_ends_as_an_undisturbed_one(db, settings):
    job, turns = submit(db), 0
    while run_next(db, settings, after_chunk=5, then=lambda: True):
        turns += 1
    assert turns > 2
    assert outcome(db, job.id) == undisturbed(db, settings)


def test_a_job_whose_worker_is_killed_ends_as_an_undisturbed_one(db, settings, monkeypatch):
    def kill():
        raise Killed

    # The snapshots get ahead of the only checkpoint.
    monkeypatch.setattr(runner, "SAVE_SECONDS", 0)
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 3600)
    job = submit(db)
    run_next(db, settings, after_chunk=1, then=lambda: True)
    checkpointed = jobs.get_job(db, TENANT, job.id).best
    with pytest.raises(Killed):
        run_next(db, settings, after_chunk=25, then=kill)
    assert jobs.get_job(db, TENANT, job.id).best.seq > checkpointed.seq
    assert not run_next(db, settings)
    backdate(db)
    reconcile(db, settings.max_crashes)
    assert run_next(db, settings)
    assert outcome(db, job.id) == undisturbed(db, settings)
    objectives = [s.objective for s in jobs.list_snapshots(db, TENANT, job.id, limit=99).items]
    assert objectives == sorted(objectives)


def test_a_continued_job_ends_as_one_long_job(db, settings):
    parent = submit(db, episodes=8)
    run_next(db, settings)
    child = submit(db, dataset_id=parent.dataset_id, continue_from=parent.id)
    run_next(db, settings)
    assert outcome(db, child.id) == undisturbed(db, settings)


def test_a_cancel_stops_the_next_chunk_and_keeps_the_best_and_the_table(db, settings):
    job = submit(db, episodes=ENDLESS)
    run_next(db, settings, after_chunk=3, then=lambda: jobs.cancel_job(db, TENANT, job.id))
    status, progress, *_, entries = outcome(db, job.id)
    assert status == "cancelled"
    assert progress.episodes <= 3
    assert entries


def test_a_cancel_ends_with_a_result_even_with_no_worker(db, settings):
    job = submit(db, episodes=ENDLESS)
    run_next(db, settings, after_chunk=3, then=lambda: True)
    with pytest.raises(NotReadyError):
        jobs.get_result(db, TENANT, job.id)
    jobs.cancel_job(db, TENANT, job.id)
    backdate(db, "cancel_requested_at")
    reconcile(db, settings.max_crashes)
    ended, result = jobs.get_job(db, TENANT, job.id), jobs.get_result(db, TENANT, job.id)
    assert (ended.status, result.best, result.policy) == ("cancelled", ended.best, None)
    assert "was cancelled" in result.conclusion
    assert result.best.ensemble in [point.ensemble for point in result.front]
    members = [member.model for member in result.best.ensemble.members]
    assert [reason.model for reason in result.models if reason.selected] == members
    assert len(result.models) == result.baselines.all_models.size

    finished = submit(db)
    run_next(db, settings)
    assert result.baselines == jobs.get_result(db, TENANT, finished.id).baselines


def test_a_result_that_cannot_be_completed_does_not_stop_recovery(db, settings, caplog):
    job = submit(db, episodes=ENDLESS)
    run_next(db, settings, after_chunk=3, then=lambda: True)
    jobs.cancel_job(db, TENANT, job.id)
    backdate(db, "cancel_requested_at")
    with db.write() as connection:
        connection.execute(sa.update(tables.jobs).values(spec={"method": "eprl"}))
    submit(db)
    assert reconcile(db, settings.max_crashes) == 1
    ended = jobs.get_job(db, TENANT, job.id)
    assert (ended.status, ended.best.seq > 0) == ("cancelled", True)
    assert "Cannot complete the result" in caplog.text


def test_a_worker_leaves_a_deleted_job(db, settings):
    job = submit(db, episodes=ENDLESS)
    assert run_next(db, settings, after_chunk=1, then=lambda: jobs.delete_job(db, TENANT, job.id))


def test_a_long_job_yields_to_a_new_one(db, settings):
    eager = settings.model_copy(update={"slice_seconds": 0})
    long, short = submit(db, episodes=ENDLESS), submit(db, episodes=1)
    for _ in range(2):
        run_next(db, eager)
    statuses = [jobs.get_job(db, TENANT, job.id).status for job in (long, short)]
    assert statuses == ["running", "succeeded"]


def test_a_short_job_overtakes_a_backlog_of_long_ones(db, settings):
    worker = Runner(db, settings.model_copy(update={"slice_seconds": 0}), "w")
    for _ in range(8):
        submit(db, episodes=ENDLESS)
    worker.run_next()
    short = submit(db)
    worker.run_next()
    assert jobs.get_job(db, TENANT, short.id).status == "running"


def test_one_worker_serves_a_tenant_behind_anothers_backlog(db, settings):
    worker = Runner(db, settings.model_copy(update={"slice_seconds": 0}), "w")
    for _ in range(8):
        submit(db)
    late = submit(db, "zeta")
    submit(db)
    for _ in range(3):
        worker.run_next()
    assert jobs.get_job(db, "zeta", late.id).best


def test_a_database_out_of_room_delays_a_job_and_counts_as_no_crash(tmp_path):
    settings = Settings(data_dir=tmp_path)
    with closing(Database(settings)) as db:
        db.migrate()
        job = submit(db)

        def fill(connection, *_):
            # SQLite raises this to the file's present size: rows can change, but none can grow it.
            connection.execute("PRAGMA max_page_count = 1")

        sa.event.listen(db.engine, "checkout", fill)
        for _ in range(settings.max_crashes + 1):
            assert not run_next(db, settings)
            row = job_row(db, job.id)
            assert (row.status, row.worker, row.crashes) == ("running", None, 0)
        with pytest.raises(UnavailableError, match="disk is full"):
            submit(db)
        sa.event.remove(db.engine, "checkout", fill)
        db.close()
        assert run_next(db, settings)
        assert outcome(db, job.id) == undisturbed(db, settings)


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_a_full_postgres_refuses_uploads_delays_jobs_and_loses_nothing(db, settings, postgres):
    with postgres.no_room_for(db, "dataset_chunks"):
        with pytest.raises(UnavailableError, match="disk is full"):
            submit(db)
        assert contents(db) == {}
    job = submit(db)
    with postgres.no_room_for(db, "checkpoint_chunks"):
        for _ in range(settings.max_crashes + 1):
            assert not run_next(db, settings)
            row = job_row(db, job.id)
            assert (row.status, row.worker, row.crashes) == ("running", None, 0)
    assert run_next(db, settings)
    assert outcome(db, job.id) == undisturbed(db, settings)


def fail_checkpoints(db, condition):
    with db.write() as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS "
            f"'BEGIN RAISE {condition}; END'; "
            "CREATE TRIGGER refuse BEFORE INSERT ON checkpoint_chunks EXECUTE FUNCTION refuse()"
        )


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
@pytest.mark.parametrize("condition", ["lock_not_available", "deadlock_detected", "out_of_memory"])
def test_a_passing_fault_of_the_database_only_delays_a_job(db, settings, condition):
    fail_checkpoints(db, condition)
    job = submit(db)
    for _ in range(settings.max_crashes + 1):
        assert not run_next(db, settings)
    with db.write() as connection:
        connection.exec_driver_sql("DROP FUNCTION refuse CASCADE")
    assert run_next(db, settings)
    assert jobs.get_job(db, TENANT, job.id).status == "succeeded"


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
@pytest.mark.parametrize("condition", ["program_limit_exceeded", "query_canceled"])
def test_a_job_whose_checkpoint_is_always_refused_ends(db, settings, condition):
    fail_checkpoints(db, condition)
    job = submit(db)
    for _ in range(settings.max_crashes):
        assert not jobs.get_job(db, TENANT, job.id).ended
        run_next(db, settings)
    assert "the database refused a statement" in jobs.get_job(db, TENANT, job.id).error


def test_an_error_fails_its_job_alone_and_keeps_the_best(db, settings):
    job = submit(db)
    run_next(db, settings, after_chunk=1, then=lambda: True)
    with db.write() as connection:
        connection.execute(sa.update(tables.checkpoint_chunks).values(data=b"damaged"))
    assert run_next(db, settings)
    failed = jobs.get_job(db, TENANT, job.id)
    assert failed.status == "failed"
    assert failed.error
    assert failed.best
    assert undisturbed(db, settings)[0] == "succeeded"


@pytest.mark.parametrize(("estimate", "saves"), [(False, 1), (True, 2)])
def test_a_short_job_reports_between_phases_only_to_publish_before_its_estimate(
    db, settings, monkeypatch, estimate, saves
):
    for name in ("CHUNK_SECONDS", "SAVE_SECONDS", "CHECKPOINT_SECONDS"):
        monkeypatch.setattr(runner, name, 3600)
    saved, save = [], runner.Lease.save
    monkeypatch.setattr(runner.Lease, "save", lambda *call: (saved.append(call[1]), save(*call)))
    dataset = new_dataset()
    job = jobs.create_job(db, TENANT, dataset, resolve(Spec(estimate=estimate), dataset.summary))
    assert run_next(db, settings)

    result = jobs.get_result(db, TENANT, job.id)
    assert [update.baselines for update in saved] == [None] * saves
    assert (saved[-1].snapshot == result.best) == estimate
    assert (result.estimate is not None) == estimate


def submit_baseline(db, **fields):
    dataset = new_dataset()
    spec = resolve(Spec(method="forward_selection", **fields), dataset.summary)
    return jobs.create_job(db, TENANT, dataset, spec)


def test_a_baseline_runs_without_a_best_and_then_sends_one_snapshot(db, settings):
    job = submit_baseline(db)
    run_next(db, settings, after_chunk=3, then=lambda: True)
    paused = jobs.get_job(db, TENANT, job.id)
    assert (paused.status, paused.best, paused.progress.steps) == ("running", None, 3)
    assert run_next(db, settings)
    result = jobs.get_result(db, TENANT, job.id)
    assert jobs.list_snapshots(db, TENANT, job.id, limit=9).items == [result.best]
    assert result.policy is None


@pytest.mark.parametrize("has_yielded", [False, True])
def test_a_baseline_cancelled_before_its_answer_ends_with_no_best(db, settings, has_yielded):
    job = submit_baseline(db)
    if has_yielded:  # which stores the baselines
        run_next(db, settings, after_chunk=1, then=lambda: True)
    run_next(db, settings, after_chunk=3, then=lambda: jobs.cancel_job(db, TENANT, job.id))
    ended = jobs.get_job(db, TENANT, job.id)
    assert (ended.status, ended.best, ended.error) == ("cancelled", None, None)
    with pytest.raises(ConflictError, match="cancelled before it had one"):
        jobs.get_result(db, TENANT, job.id)


def test_a_baseline_out_of_time_succeeds_with_what_it_has(db, settings):
    job = submit_baseline(db, time_limit=1e-9)
    assert run_next(db, settings)
    ended = jobs.get_job(db, TENANT, job.id)
    assert (ended.status, ended.stop_reason) == ("succeeded", "time_limit")
    assert jobs.get_result(db, TENANT, job.id).best.ensemble.size == 1
