"""During an upgrade, a server meets jobs and datasets that a newer one has stored."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from qprune.settings import Settings
from qprune.store import tables
from qprune.store.db.database import Database
from tests.api.calls import QUICK, binary
from tests.deployments import embedded


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newer")
    with (
        embedded(folder, data_dir=folder) as api,
        closing(Database(Settings(data_dir=folder))) as db,
    ):
        yield api, db


def ended_job(api):
    return api.post("/v1/jobs?wait=60", json={**binary(), "job": QUICK}).raise_for_status().json()


def amend(db, column, key, id, **fields):
    with db.write() as connection:
        stored = connection.scalar(sa.select(column).where(key == id))
        connection.execute(column.table.update().where(key == id).values({column: stored | fields}))


def assert_says_to_upgrade(answer):
    assert answer.status_code == 409
    assert answer.json()["detail"].endswith("Upgrade this server.")


def test_a_job_with_a_newer_spec_can_be_read_but_not_continued(service):
    api, db = service
    job = ended_job(api)
    amend(db, tables.jobs.c.spec, tables.jobs.c.id, job["id"], a_newer_field=1, rules=99)
    path = f"/v1/jobs/{job['id']}"
    assert api.get(f"{path}/best").json() == job["best"]
    assert api.get(f"{path}/result").json()["best"] == job["best"]
    assert api.get(path).json()["spec"]["method"] == "eprl"
    assert api.get("/v1/jobs").json()["items"][0]["id"] == job["id"]
    child = {"dataset_id": job["dataset_id"], "continue_from": job["id"]}
    assert_says_to_upgrade(api.post("/v1/jobs", json=child))
    assert api.delete(path).status_code == 204


def test_a_job_of_a_newer_method_is_not_continued(service):
    api, db = service
    job = ended_job(api)
    amend(db, tables.jobs.c.spec, tables.jobs.c.id, job["id"], method="newer")
    assert api.get(f"/v1/jobs/{job['id']}/best").json() == job["best"]
    child = {"dataset_id": job["dataset_id"], "continue_from": job["id"]}
    assert_says_to_upgrade(api.post("/v1/jobs", json=child))


def test_a_newer_recipe_or_dataset_is_refused_with_the_fix(service):
    api, db = service
    job = ended_job(api)
    amend(db, tables.snapshots.c.ensemble, tables.snapshots.c.job_id, job["id"], task="newer")
    assert_says_to_upgrade(api.get(f"/v1/jobs/{job['id']}/best"))
    amend(db, tables.datasets.c.summary, tables.datasets.c.id, job["dataset_id"], task="newer")
    assert_says_to_upgrade(api.get(f"/v1/datasets/{job['dataset_id']}"))
    assert api.delete(f"/v1/datasets/{job['dataset_id']}").status_code == 204
