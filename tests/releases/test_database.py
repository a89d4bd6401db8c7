"""A release's database opens whole, and its unfinished jobs end as new ones do."""

import json

import pytest

from qprune.engine.spec.metrics import METRICS
from tests.api.calls import finish, ok
from tests.deployments import embedded
from tests.receivers import CALLBACKS_ON, Receiver
from tests.releases.fixtures import differences, each, job_answers, load, query, unpacked

DATABASE = "database.json.xz"
OF_ONE_RUN = {"seq", "elapsed", "objective", "episode", "job_id"}


def assert_ends_as_a_new_job(api, job_id, rows):
    answers = job_answers(api, job_id, rows)
    job = answers["job"]["body"]
    assert job["status"] == "succeeded", job["error"]
    twin = finish(api, job["dataset_id"], **job["spec"] | {"continue_from": None})
    expected = job_answers(api, twin["id"], rows)
    for part in ("best", "result", "q-table", "predict"):
        assert not differences(expected[part], answers[part], OF_ONE_RUN, tolerance=1e-9)
    return answers


@pytest.mark.parametrize(("release", "dataset"), each(DATABASE, "datasets"))
def test_a_dataset_is_described_as_before(api, dataset):
    answer = api.get(f"/v1/datasets/{dataset['id']}").json()
    assert not differences(dataset["answer"], answer, tolerance=0)
    assert answer in api.get("/v1/datasets").json()["items"]
    assert answer["has_groups"] == (answer["options"]["group_column"] is not None)


@pytest.mark.parametrize(("release", "dataset"), each(DATABASE, "datasets"))
def test_a_released_dataset_takes_a_model(api, dataset):
    parent = dataset["answer"]
    classes = parent["classes"]
    value = classes[0] if classes else parent.get("quantiles") or 0.5
    body = {"predictions": {"added": [value] * parent["rows"]}}
    child = ok(api.post(f"/v1/datasets/{dataset['id']}/models", json=body), 201)
    assert api.delete(f"/v1/datasets/{child['id']}").status_code == 204
    assert [model["name"] for model in child["models"][-1:]] == ["added"]
    assert not differences(parent["models"], child["models"][:-1], tolerance=1e-9)


@pytest.mark.parametrize(("release", "dataset"), each(DATABASE, "datasets"))
def test_a_released_dataset_takes_rows(api, release, dataset):
    parent = dataset["answer"]
    classes, options = parent["classes"], parent["options"]
    value = classes[0] if classes else parent.get("quantiles") or 0.5
    columns = {model["name"]: [value] for model in parent["models"]}
    columns |= {
        name: [1] for role in ("weight", "group", "time") if (name := options[f"{role}_column"])
    }
    body = {"predictions": columns, "labels": [classes[0] if classes else 0.5]}
    body["options"] = {"values": "labels"} if classes else {}
    answer = api.post(f"/v1/datasets/{dataset['id']}/rows", json=body)
    ((manifest,),) = query(release, "SELECT manifest FROM datasets WHERE id = ?", dataset["id"])
    manifest = json.loads(manifest)
    if "keys" not in manifest and manifest["arrays"].keys() & {"groups", "times"}:
        assert "codes only" in answer.text
        return
    child = ok(answer, 201)
    assert [batch["rows"] for batch in child["batches"]] == [parent["rows"], 1]
    job = finish(api, child["id"], method="best_single", estimate=False)
    assert job["status"] == "succeeded", job["error"]
    assert api.delete(f"/v1/datasets/{child['id']}").status_code == 204


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "ended"))
def test_an_ended_job_answers_as_before(api, job):
    answers = job_answers(api, job["id"], job["rows"])
    assert not differences(job["answers"], answers, tolerance=1e-9)
    if answers["result"]["status"] == 200:
        assert answers["result"]["body"]["warnings"] == answers["job"]["body"]["warnings"]


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "ended"))
def test_an_ended_jobs_best_single_model_predicts_as_it_does_in_a_new_job(api, job):
    def predict(job_id):
        body = {"predictions": job["rows"]}
        return api.post(f"/v1/jobs/{job_id}/predict?pick=best_single", json=body)

    stored, result = job["answers"]["job"]["body"], job["answers"]["result"]
    answer = predict(job["id"])
    assert answer.status_code == result["status"], answer.text
    if answer.is_success:
        model = result["body"]["baselines"]["best_single"]["model"]
        spec = {"method": "best_single", "include": [model]}
        spec |= {name: stored["spec"].get(name) for name in ("metric", "operating_point")}
        new = predict(finish(api, stored["dataset_id"], **spec)["id"])
        # Not every release stored that model's tuned threshold.
        tuned = {"predictions"} if METRICS[spec["metric"]].tunes_threshold else set()
        assert not differences(new.json(), answer.json(), ignore=tuned)


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "unfinished"))
def test_an_unfinished_job_starts_again_and_keeps_its_snapshots(api, release, job):
    rows = load(release / DATABASE)["ended"][job["undisturbed"]]["rows"]
    snapshots = assert_ends_as_a_new_job(api, job["id"], rows)["snapshots"]["body"]["items"]
    stored = query(
        release, "SELECT ensemble FROM snapshots WHERE job_id = ? ORDER BY seq", job["id"]
    )
    kept = [snapshot["ensemble"] for snapshot in snapshots[: len(stored)]]
    assert not differences([json.loads(ensemble) for (ensemble,) in stored], kept, tolerance=0)


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "continued"))
def test_continuing_a_released_job_runs_the_whole_search(api, job):
    created = ok(api.post("/v1/jobs", json=job["request"]), 202)
    assert_ends_as_a_new_job(api, created["id"], job["rows"])


@pytest.mark.parametrize(("release", "project"), each(DATABASE, "projects"))
def test_a_project_keeps_its_current_job_and_its_history(api, project):
    assert not differences(project, ok(api.get(f"/v1/projects/{project['name']}")), tolerance=0)


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "callbacks"))
def test_a_pending_callback_is_delivered(release, job, tmp_path):
    file = tmp_path / "released.db"
    with Receiver() as receiver:
        with unpacked(release, file) as database:
            assert database.execute("UPDATE deliveries SET url = ?", [receiver.url]).rowcount == 1
            database.execute("UPDATE deliveries SET due_at = '2000-01-01 00:00:00.000000'")
        with embedded(tmp_path, database_url=f"sqlite:///{file}", **CALLBACKS_ON):
            assert job["id"] in receiver.received()[0].body.decode()


@pytest.mark.parametrize(("release", "repeated"), each(DATABASE, "repeated"))
def test_an_idempotency_key_still_names_its_job(api, repeated):
    assert api.post("/v1/jobs", **repeated["request"]).json()["id"] == repeated["id"]
