"""A job's warnings are its dataset's, and then its result's."""

from dataclasses import replace

import pytest

from qprune.store.datasets import create_dataset
from qprune.store.jobs import cancel_job, get_job, get_result
from qprune.store.leases import claim
from qprune.store.recovery import reconcile
from tests.store.samples import TENANT, backdate, new_dataset, result, submit, update

WARNINGS = ["Model 'é\\0\0' is right on every row.", "Few rows."]


@pytest.fixture
def job(db):
    dataset = create_dataset(
        db,
        TENANT,
        replace(
            new_dataset(), report={"findings": [{"code": "any", "message": m} for m in WARNINGS]}
        ),
    )
    return submit(db, dataset_id=dataset.id)


def shown(db, job):
    return get_job(db, TENANT, job.id).warnings, get_result(db, TENANT, job.id).warnings


def test_a_job_that_the_reconciler_ends_keeps_its_datasets_warnings(db, job):
    claim(db, "w", 60).release(replace(update(1), baselines=result(1).baselines))
    cancel_job(db, TENANT, job.id)
    backdate(db, "cancel_requested_at")
    reconcile(db, max_crashes=3)
    assert shown(db, job) == (WARNINGS, WARNINGS)
