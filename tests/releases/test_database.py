"""A release's database opens whole, and its jobs end as they would have under that release."""

import pytest

from qprune.engine.spec.metrics import METRICS
from tests.api.calls import finish, ok
from tests.releases.fixtures import differences, each, job_answers, load

DATABASE = "database.json.xz"
# What differs between two runs of one spec, and sentences, which may be reworded.
OF_ONE_RUN = {"seq", "elapsed", "search_seconds", "created_at", "started_at", "finished_at"}
SENTENCES = {"conclusion", "reason"}
# Another CPU rounds differently, and `auto` then takes other walks to the same ensembles.
OF_AUTOS_WALKS = {"steps", "states", "episode", "items"}


def outcome(answers):
    """Without the job's id, and without its snapshots, which depend on the clock."""
    job = {key: value for key, value in answers["job"]["body"].items() if key != "id"}
    return {name: answer for name, answer in answers.items() if name != "snapshots"} | {"job": job}


def near_ties(answers):
    """The front's points whose last member adds so little that rounding decides which it is."""
    return tuple(
        f"/result/body/front/{position}/"
        for position, point in enumerate(answers["result"]["body"]["front"])
        if min(member["weight"] for member in point["ensemble"]["members"]) < 1e-3
    )


def assert_same_outcome(old, new, ignore=frozenset()):
    job = new["job"]["body"]
    assert job["status"] == "succeeded", job["error"]
    walks = OF_AUTOS_WALKS if job["spec"]["method"] == "auto" else set()
    ignored = OF_ONE_RUN | SENTENCES | walks | ignore
    faults = differences(outcome(old), outcome(new), ignored)
    assert not [fault for fault in faults if not (walks and fault.startswith(near_ties(old)))]


@pytest.mark.parametrize(("release", "dataset"), each(DATABASE, "datasets"))
def test_a_dataset_is_described_as_before(api, dataset):
    answer = api.get(f"/v1/datasets/{dataset['id']}").json()
    assert not differences(dataset["answer"], answer, tolerance=0)
    assert answer in api.get("/v1/datasets").json()["items"]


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


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "ended"))
def test_an_ended_job_answers_as_before(api, job):
    answers = job_answers(api, job["id"], job["rows"])
    assert not differences(job["answers"], answers, tolerance=1e-9)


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
        spec = {"method": "best_single", "include": [model], "metric": stored["spec"]["metric"]}
        new = predict(finish(api, stored["dataset_id"], **spec)["id"])
        # The first release did not store that model's tuned threshold.
        tuned = {"predictions"} if METRICS[spec["metric"]].tunes_threshold else set()
        assert not differences(new.json(), answer.json(), ignore=tuned)


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "unfinished"))
def test_an_unfinished_job_ends_as_it_would_have_undisturbed(api, release, job):
    undisturbed = load(release / DATABASE)["ended"][job["undisturbed"]]
    answers = job_answers(api, job["id"], undisturbed["rows"])
    assert_same_outcome(undisturbed["answers"], answers)


@pytest.mark.parametrize(("release", "job"), each(DATABASE, "continued"))
def test_a_new_job_continues_a_released_search(api, job):
    created = api.post("/v1/jobs", json=job["request"])
    assert created.status_code == 202, created.text
    answers = job_answers(api, created.json()["id"], job["rows"])
    # The search is the release's. The estimate is a new job's, and may follow newer rules.
    assert_same_outcome(job["answers"], answers, ignore={"estimate"})


@pytest.mark.parametrize(("release", "repeated"), each(DATABASE, "repeated"))
def test_an_idempotency_key_still_names_its_job(api, repeated):
    assert api.post("/v1/jobs", **repeated["request"]).json()["id"] == repeated["id"]
