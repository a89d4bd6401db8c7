"""What a project deploys, holds, inherits and records, and finding jobs by project and name."""

import uuid

import numpy as np
import pytest
from sklearn.metrics import log_loss, recall_score

from tests.api.calls import (
    ENDLESS,
    QUICK,
    at_once,
    binary,
    ended,
    finish,
    first_snapshot,
    leaking,
    ok,
    problem,
    regression,
    submit,
    upload,
    walk,
)


@pytest.fixture
def name():
    return f"weekly-{uuid.uuid4().hex}"


@pytest.fixture
def address(name):
    return f"/v1/projects/{name}"


def feed(api, path, body):
    return ended(api, ok(api.post(path, json=body), 202)["id"])


def decision_of(api, job):
    return ok(api.get(f"/v1/jobs/{job['id']}/result"))["decision"]


def assert_is_held(api, address, job, code, current):
    project = ok(api.get(address))
    assert (project["job_id"], project["best"]) == (current["id"], current["best"])
    assert project["held"] == job["held"]
    assert (job["became_current"], job["held"]["job_id"]) == (False, job["id"])
    assert job["held"]["code"] == code
    assert decision_of(api, job)["action"] == "hold"
    assert job["id"] not in [entry["job_id"] for entry in project["history"]]


def test_a_projects_current_job_is_the_next_ones_incumbent(api, dataset, name, address):
    assert name in problem(api.get(address), 404)
    first = finish(api, dataset, project=name, **QUICK)
    assert (first["spec"]["incumbent"], first["became_current"]) == (None, True)
    answer = api.get(address)
    assert (ok(answer)["job_id"], ok(answer)["best"]) == (first["id"], first["best"])
    [entry] = ok(answer)["history"]
    members = [member["model"] for member in first["best"]["ensemble"]["members"]]
    assert (entry["action"], entry["added"], entry["removed"]) == ("switch", members, [])
    known = {"If-None-Match": answer.headers["etag"]}
    assert api.get(address, headers=known).status_code == 304

    second = finish(api, dataset, project=name)
    assert second["spec"]["incumbent"] == first["id"]
    assert "incumbent_recipe" not in second["spec"]
    project = ok(api.get(address, headers=known))
    assert (project["job_id"], project["history"][0]["compared_with"]) == (
        second["id"],
        first["id"],
    )
    by_recipe = finish(api, dataset, project=name, incumbent=second["best"]["ensemble"])
    assert ok(api.get(address))["job_id"] == by_recipe["id"]


def test_a_job_with_a_blocking_finding_is_held_and_is_nobodys_incumbent(
    api, dataset, name, address
):
    current = finish(api, dataset, project=name)
    leaked = finish(api, upload(api, leaking()), project=name)
    assert_is_held(api, address, leaked, "blocking_finding", current)
    assert [(f["code"], f["models"]) for f in leaked["held"]["findings"]] == [("leak", ["leak"])]
    named = {"dataset_id": dataset, "incumbent": leaked["id"]}
    assert "is held" in problem(api.post("/v1/jobs", json=named), 422)

    clean = finish(api, upload(api, binary(seed=1)), project=name)
    assert clean["spec"]["incumbent"] == current["id"]
    project = ok(api.get(address))
    assert (project["job_id"], project["held"], project["findings"]) == (clean["id"], None, [])


def test_a_project_with_no_current_job_says_what_to_do(api, name, address):
    leaked = finish(api, upload(api, leaking()), project=name)
    detail = problem(api.get(address), 409)
    assert leaked["id"] in detail
    assert f"{address}/promote" in detail
    problem(api.post(f"{address}/pin"), 409)
    project = ok(api.post(f"{address}/promote", json={"job_id": leaked["id"]}))
    assert (project["job_id"], project["held"], project["pinned"]) == (leaked["id"], None, False)
    assert project["warnings"] == leaked["warnings"] != []
    assert decision_of(api, leaked)["action"] == "switch"


def test_a_job_is_held_if_it_is_on_older_data_or_was_not_compared(api, dataset, name, address):
    first = finish(api, dataset, project=name, **QUICK)
    current = feed(api, f"{address}/rows", binary(seed=1))
    assert_is_held(api, address, finish(api, dataset, project=name), "older_data", current)
    one_more = {"predictions": {"late": binary()["predictions"]["m0"][::-1]}}
    wider = ok(api.post(f"/v1/datasets/{dataset}/models", json=one_more), 201)["id"]
    job = finish(api, wider, project=name, exclude=["late"])
    assert_is_held(api, address, job, "older_data", current)
    assert ok(api.get(address))["dataset_id"] == current["dataset_id"]
    for spec in ({"incumbent": None}, {"incumbent": first["id"]}, {"continue_from": current["id"]}):
        job = finish(api, current["dataset_id"], project=name, **spec)
        assert_is_held(api, address, job, "not_compared", current)


def test_a_cancelled_job_is_held_and_leaves_no_settings(api, dataset, name, address):
    current = finish(api, dataset, project=name, max_members=2)
    first_snapshot(api, job_id := submit(api, dataset, project=name, **ENDLESS))
    cancelled = ok(api.post(f"/v1/jobs/{job_id}/cancel?wait=60"))
    assert_is_held(api, address, cancelled, "cancelled", current)
    assert ok(api.get(address))["spec"] == {"max_members": 2}
    assert "cancelled" in problem(api.post(f"{address}/promote", json={"job_id": job_id}), 409)


def test_a_project_is_pinned_freed_and_rolled_back(api, dataset, name, address):
    first = finish(api, dataset, project=name, max_members=1)
    assert ok(api.post(f"{address}/pin"))["pinned"]
    assert_is_held(api, address, finish(api, dataset, project=name), "pinned", first)
    assert ok(api.delete(f"{address}/pin"))["job_id"] == first["id"]
    second = finish(api, dataset, project=name, max_members=None)
    assert second["became_current"]

    for _ in range(2):  # A repeat changes nothing.
        project = ok(api.post(f"{address}/promote", json={"job_id": first["id"]}))
    assert (project["job_id"], project["best"]) == (first["id"], first["best"])
    back, forth, _ = project["history"]
    assert (back["promoted"], back["compared_with"]) == (True, second["id"])
    assert back["removed"] == forth["added"] != []
    assert finish(api, dataset, project=name)["spec"]["incumbent"] == first["id"]
    outsider = {"job_id": finish(api, dataset, **QUICK)["id"]}
    assert "not in the project" in problem(api.post(f"{address}/promote", json=outsider), 422)


def test_only_deleting_the_project_frees_its_current_job(api, dataset, name, address):
    finish(api, dataset, project=name, **QUICK)
    current = feed(api, f"{address}/rows", binary(seed=1))
    before = ok(api.get(address))
    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert ok(api.get(address)) == before
    paths = f"/v1/jobs/{current['id']}", f"/v1/datasets/{current['dataset_id']}"
    for path in paths:
        assert name in problem(api.delete(path), 409)
    assert [api.delete(path).status_code for path in (address, *paths)] == [204] * 3
    problem(api.get(address), 404)
    problem(api.post(f"{address}/rows", json=binary()), 404)
    anew = finish(api, upload(api, binary()), project=name)
    assert (anew["spec"]["method"], len(ok(api.get(address))["history"])) == ("auto", 1)


def test_a_job_inherits_what_it_does_not_set_and_null_clears_it(api, dataset, name, address):
    settings = {"metric": "f1", "max_members": 3, "exclude": ["m0"], **QUICK}
    settings["operating_point"] = {"min_recall": 0.9}
    first = finish(api, dataset, project=name, seed=5, **settings)
    second = feed(api, f"{address}/rows", binary(seed=1))
    assert second["spec"] == first["spec"] | {"incumbent": first["id"], "seed": 0}
    assert ok(api.get(address))["spec"] == settings

    cleared = {"method": None, "operating_point": None, "max_members": 2}
    feed(api, f"{address}/rows", binary(seed=2) | {"job": cleared})
    last = feed(api, f"{address}/rows", binary(seed=3) | {"options": {"retire_models": ["m0"]}})
    assert ok(api.get(address))["spec"] == {"metric": "f1", "max_members": 2}
    assert (last["spec"]["method"], last["spec"]["operating_point"]) == ("auto", None)
    other_task = regression() | {"job": {"project": name}}
    assert "inherits" in problem(api.post("/v1/jobs", json=other_task), 422)


def test_the_track_record_scores_what_was_deployed_on_each_batch(api, name, address):
    point = {"operating_point": {"min_recall": 0.9}}
    current = finish(api, upload(api, binary(rows=600)), project=name, **point)
    for week, route in enumerate(["project", "dataset", "project"], 1):
        batch = binary(rows=100 * week, seed=week)
        if route == "project":
            job = feed(api, f"{address}/rows", batch)
        else:
            grown = ok(api.post(f"/v1/datasets/{current['dataset_id']}/rows", json=batch), 201)
            job = finish(api, grown["id"], project=name)
        result = ok(api.get(f"/v1/jobs/{current['id']}/result"))
        rows = {"predictions": batch["predictions"]}
        answer = ok(api.post(f"/v1/jobs/{current['id']}/predict", json=rows))
        single = batch["predictions"][result["baselines"]["best_single"]["model"]]
        record = ok(api.get(address))["track_record"]
        entry = record[0]
        assert (len(record), entry["rows"]) == (week, 100 * week)
        assert (entry["job_id"], entry["batch_id"]) == (current["id"], job["dataset_id"])
        assert entry["expected"] == result["estimate"]["score"]
        assert entry["score"] == pytest.approx(log_loss(batch["labels"], answer["probabilities"]))
        assert entry["best_single_score"] == pytest.approx(log_loss(batch["labels"], single))
        recall = recall_score(batch["labels"], answer["predictions"], pos_label="yes")
        assert entry["operating_point"]["recall"] == pytest.approx(recall)
        current = job
    scrape = api.get("/metrics").text
    assert 'qprune_track_record_projects{against="expected",ratio="2"} 0.0' not in scrape
    assert "qprune_track_record_projects" in scrape
    assert name not in scrape


def test_batches_that_arrive_together_are_all_kept_and_a_repeat_adds_none(
    api, dataset, name, address
):
    finish(api, dataset, project=name, **QUICK)
    seeds = iter(range(1, 5))

    def send():
        seed = next(seeds)
        request = {
            "json": binary(rows=50, seed=seed),
            "headers": {"Idempotency-Key": f"{name}{seed}"},
        }
        job, repeat = (ok(api.post(f"{address}/rows", **request), 202) for _ in range(2))
        assert repeat["id"] == job["id"]
        return ended(api, job["id"])

    at_once(4, send)
    project = ok(api.get(address))
    assert ok(api.get(f"/v1/datasets/{project['dataset_id']}"))["rows"] == 400
    assert [entry["score"] is not None for entry in project["track_record"]] == [True] * 4


def test_models_are_added_in_one_call_and_a_bad_request_stores_nothing(api, dataset, name, address):
    finish(api, dataset, project=name)
    late = {"predictions": {"late": np.mean([*binary()["predictions"].values()], 0).tolist()}}
    stored = len(walk(api, "/v1/datasets"))
    problem(api.post(f"{address}/models", json=late | {"job": {"metric": "rmse"}}), 422)
    problem(api.post(f"{address}/models", json=late | {"job": {"project": "another"}}), 422)
    assert len(walk(api, "/v1/datasets")) == stored
    answer = api.post(f"{address}/models?wait=60", json=late)
    assert ok(api.get(answer.headers["location"]))["id"] == ok(answer, 202)["id"]
    project = ok(api.get(address))
    assert "late" in project["history"][0]["added"]
    assert project["track_record"] == []


def test_an_incumbent_that_cannot_serve_is_refused(api, dataset):
    def refusal(status, **spec):
        return problem(api.post("/v1/jobs", json={"dataset_id": dataset, **spec}), status)

    recipe = finish(api, dataset, **QUICK)["best"]["ensemble"]
    assert "as `incumbent`" in refusal(422, incumbent_recipe=recipe)
    assert "incumbent: There is no job" in refusal(404, incumbent="job_absent")
    assert "is still" in refusal(422, incumbent=submit(api, dataset, **ENDLESS))


def test_projects_come_in_pages_and_jobs_are_found_by_project_and_name(api, dataset):
    named = {"Été 100%": "pagea", "ÉTÉ 1000": "pageb", "a_b": "pageb", "axb": "pagec"}
    for name, project in named.items():
        last = finish(api, dataset, name=name, project=project, **QUICK)

    def found(**query):
        return [job["spec"]["name"] for job in walk(api, "/v1/jobs", dataset_id=dataset, **query)]

    assert found(name="été") == ["ÉTÉ 1000", "Été 100%"]
    assert found(name="0%") == ["Été 100%"]
    assert found(name="A_B") == ["a_b"]
    assert found(name=last["id"]) == found(name=last["id"][-6:]) == ["axb"]
    assert found(name=last["id"][-5:]) == []
    assert found(project="pageb", limit=1) == ["a_b", "ÉTÉ 1000"]
    assert found(project="pageb", name="x") == []
    names = [project["name"] for project in walk(api, "/v1/projects", limit=1)]
    assert [name for name in names if name.startswith("page")] == ["pagea", "pageb", "pagec"]
    known = {"If-None-Match": api.get("/v1/projects").headers["etag"]}
    assert api.get("/v1/projects", headers=known).status_code == 304
    for path in ("projects/%00", "projects?cursor=%00", "jobs?name=%00", "jobs?project=%00"):
        assert "not text" in problem(api.get(f"/v1/{path}"), 422)


def test_tenants_share_neither_projects_nor_incumbents(sales, risk):
    theirs = finish(sales, upload(sales, binary()), project="shared", **QUICK)
    problem(risk.get("/v1/projects/shared"), 404)
    assert walk(risk, "/v1/projects") == walk(risk, "/v1/jobs", project="shared") == []
    dataset = upload(risk, binary())
    problem(risk.post("/v1/jobs", json={"dataset_id": dataset, "incumbent": theirs["id"]}), 404)
    assert finish(risk, dataset, project="shared", **QUICK)["spec"]["incumbent"] is None
    problem(risk.post("/v1/projects/shared/promote", json={"job_id": theirs["id"]}), 404)
    assert ok(risk.post("/v1/projects/shared/pin"))["pinned"]
    assert risk.delete("/v1/projects/shared").status_code == 204
    for verb, path in [
        *(("POST", path) for path in ("/rows", "/models", "/pin")),
        *(("DELETE", path) for path in ("", "/pin", f"/batches/{theirs['dataset_id']}")),
        ("POST", f"/batches/{theirs['dataset_id']}/labels"),
    ]:
        problem(risk.request(verb, f"/v1/projects/shared{path}", json=binary()), 404)
    project = ok(sales.get("/v1/projects/shared"))
    assert (project["job_id"], project["pinned"]) == (theirs["id"], False)
