"""What retention removes, and what it leaves."""

import sqlalchemy as sa

from qprune.store import tables
from qprune.store.jobs import cancel_job
from qprune.store.retention import deleted_datasets, remove_old
from qprune_worker.reconciler import reconciling
from tests.servers import wait_until
from tests.store.samples import TENANT, backdate, contents, submit

HALF_AN_HOUR = 1 / 48


def ended_job(db):
    return cancel_job(db, TENANT, submit(db).id)


def age_everything(db):
    backdate(db, "created_at")
    backdate(db, "finished_at")
    with db.write() as connection:
        connection.execute(sa.update(tables.datasets).values(created_at=db.now(-3600)))


def test_only_old_ended_jobs_and_old_datasets_without_jobs_go(db):
    ended_job(db)
    unfinished, just_ended = submit(db), submit(db)
    age_everything(db)
    cancel_job(db, TENANT, just_ended.id)
    young = ended_job(db)
    with db.write() as connection:
        connection.execute(sa.delete(tables.jobs).where(tables.jobs.c.id == young.id))

    assert remove_old(db, 1e12) == 0
    assert remove_old(db, HALF_AN_HOUR) == 2
    left = contents(db)
    assert [row.id for row in left["jobs"]] == [unfinished.id, just_ended.id]
    kept = [job.dataset_id for job in (unfinished, just_ended, young)]
    assert [row.id for row in left["datasets"]] == kept
    assert [row.owner_id for row in left["dataset_chunks"]] == kept


def test_more_ids_than_a_statement_has_parameters_are_looked_up(db):
    gone = {f"ds_{number}" for number in range(70_000)} | {"ds_'%s:x"}
    assert deleted_datasets(db, gone | {submit(db).dataset_id}) == gone


def test_no_ids_take_no_connection(db):
    db.close()
    assert deleted_datasets(db, set()) == set()
    assert db.engine.pool.checkedin() == 0


def test_the_reconciler_applies_the_setting(db, settings):
    ended_job(db)
    age_everything(db)
    with reconciling(db, settings.model_copy(update={"retention_days": HALF_AN_HOUR}), print):
        wait_until(lambda: "datasets" not in contents(db))
