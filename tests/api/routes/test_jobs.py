"""A job from submission to result."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.calls import (
    ENDLESS,
    QUICK,
    binary,
    ended,
    finish,
    first_snapshot,
    ok,
    problem,
    submit,
    upload,
    walk,
    wide_csv,
)
from tests.servers import wait_until


def test_one_request_uploads_searches_and_answers(api):
    files = {"predictions": ("oof.csv", wide_csv(binary()))}
    response = api.post("/v1/jobs?wait=60", files=files)
    job = ended(api, ok(response, 202)["id"])

    assert response.headers["location"] == f"/v1/jobs/{job['id']}"
    assert (job["status"], job["error"]) == ("succeeded", None)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert job["spec"]["metric"] == "log_loss"
    assert job["best"]["ensemble"]["members"]
    assert ok(api.get(f"/v1/datasets/{job['dataset_id']}"))["rows"] == 200


def test_the_same_seed_gives_the_same_ensemble_in_every_form(api, dataset):
    spec = {"seed": 7, "max_members": 3, **QUICK}
    expected = finish(api, dataset, **spec)
    oof = ("oof.csv", wide_csv(binary()))
    for request in (
        {"json": binary() | {"job": spec, "options": None, "dataset_id": None}},
        {"files": {"predictions": oof, "job": (None, json.dumps(spec))}},
        {"files": {"predictions": oof, "job": ("job.json", json.dumps(spec))}},
    ):
        job = ok(api.post("/v1/jobs?wait=60", **request), 202)
        assert job["status"] == "succeeded"
        assert job["best"]["ensemble"] == expected["best"]["ensemble"]
        assert job["progress"] == expected["progress"]


def test_the_limits_hold_in_every_snapshot(api, dataset):
    job = finish(api, dataset, max_members=3, include=["m5"], exclude=["m0"], **QUICK)
    snapshots = walk(api, f"/v1/jobs/{job['id']}/snapshots", limit=1)

    assert [snapshot["seq"] for snapshot in snapshots] == list(range(1, len(snapshots) + 1))
    assert snapshots[-1] == job["best"]
    assert walk(api, f"/v1/jobs/{job['id']}/snapshots", after=1) == snapshots[1:]
    for snapshot in snapshots:
        members = {member["model"] for member in snapshot["ensemble"]["members"]}
        assert len(members) <= 3
        assert "m5" in members
        assert "m0" not in members


def test_the_result_holds_the_best_the_policy_and_the_baselines(api, dataset):
    job = finish(api, dataset, **QUICK)
    result = ok(api.get(f"/v1/jobs/{job['id']}/result"))
    models = ok(api.get(f"/v1/datasets/{dataset}"))["models"]

    assert result["best"] == job["best"]
    assert result["policy"]["score"] <= result["best"]["score"]
    assert result["baselines"]["all_models"]["size"] == 6
    best_single = max(model["scores"]["accuracy"] for model in models)
    assert result["baselines"]["best_single"]["score"] == pytest.approx(best_single)


def test_best_improves_mid_run_and_a_cancel_keeps_it(api):
    job = submit(api, upload(api, binary(models=10)), **ENDLESS)
    first = first_snapshot(api, job)
    wait_until(lambda: ok(api.get(f"/v1/jobs/{job}/snapshots?after=1&wait=60"))["items"])
    best = ok(api.get(f"/v1/jobs/{job}/best"))

    assert best["objective"] > first["objective"]
    assert ok(api.get(f"/v1/jobs/{job}?wait=0.01"))["status"] == "running"
    early = api.get(f"/v1/jobs/{job}/result")
    problem(early, 409)
    assert early.headers["retry-after"]

    ok(api.post(f"/v1/jobs/{job}/cancel"))
    cancelled = ended(api, job)
    assert (cancelled["status"], cancelled["stop_reason"]) == ("cancelled", "cancelled")
    assert cancelled["best"]["objective"] >= best["objective"]
    assert ok(api.get(f"/v1/jobs/{job}/best")) == cancelled["best"]
    assert ok(api.get(f"/v1/jobs/{job}/result"))["best"] == cancelled["best"]
    assert ok(api.get(f"/v1/jobs/{job}/q-table"))["items"]
    assert ok(api.post(f"/v1/jobs/{job}/cancel")) == cancelled


def test_best_answers_304_while_it_has_not_changed(api, dataset):
    path = f"/v1/jobs/{finish(api, dataset, **QUICK)['id']}/best"
    tag = api.get(path).headers["etag"]

    for sent in (tag, f'"other", W/{tag}'):
        again = api.get(path, headers={"if-none-match": sent})
        assert (again.status_code, again.content, again.headers["etag"]) == (304, b"", tag)
    assert api.get(path, headers={"if-none-match": '"other"'}).status_code == 200


def test_a_time_limit_ends_a_job_with_its_best(api, dataset):
    job = finish(api, dataset, time_limit=0.2, **ENDLESS)
    assert job["stop_reason"] == "time_limit"
    assert job["best"]


def test_more_waiters_than_threads_or_connections_are_all_answered(api, dataset):
    job = submit(api, dataset, **ENDLESS)
    first_snapshot(api, job)
    sent = []

    def note(event, _):
        if event == "http11.send_request_body.complete":
            sent.append(event)

    def wait():
        return ok(api.get(f"/v1/jobs/{job}?wait=60", extensions={"trace": note}))["status"]

    with ThreadPoolExecutor(60) as pool:
        waiters = [pool.submit(wait) for _ in range(60)]
        wait_until(lambda: len(sent) == 60)
        ok(api.post(f"/v1/jobs/{job}/cancel"))
        assert {waiter.result() for waiter in waiters} == {"cancelled"}


def test_the_q_table_is_the_same_whatever_the_page_size(api, dataset):
    path = f"/v1/jobs/{finish(api, dataset, **QUICK)['id']}/q-table"
    entries = walk(api, path, limit=17)

    assert len(entries) > 17
    assert entries == walk(api, path, limit=1000)
    assert len({(e["step"], tuple(e["members"]), e["action"]) for e in entries}) == len(entries)


def test_a_continued_job_ends_as_one_long_job_does(api, dataset):
    parent = finish(api, dataset, method="eprl", seed=3, params={"episodes": 20})
    child = finish(api, dataset, continue_from=parent["id"], params={"episodes": 80})
    whole = finish(api, dataset, method="eprl", seed=3, params={"episodes": 80})

    assert child["spec"]["seed"] == 3
    assert child["progress"] == whole["progress"]
    assert child["best"]["ensemble"] == whole["best"]["ensemble"]
    tables = [walk(api, f"/v1/jobs/{job['id']}/q-table") for job in (child, whole)]
    assert tables[0] == tables[1]


def test_only_an_ended_job_on_the_same_data_and_spec_can_be_continued(api, dataset):
    def refusal(status, parent, on=dataset, **spec):
        body = {"dataset_id": on, "continue_from": parent, **spec}
        return problem(api.post("/v1/jobs", json=body), status)

    parent = finish(api, dataset, **QUICK)["id"]
    assert "seed" in refusal(422, parent, seed=1)
    assert dataset in refusal(422, parent, on=upload(api, binary()))
    assert "continue_from" in refusal(404, "job_nothing")
    assert "continue_from" in refusal(422, submit(api, dataset, **ENDLESS))


def test_jobs_are_listed_newest_first_and_filtered(api, dataset):
    done = [finish(api, dataset, **QUICK)["id"] for _ in range(3)]
    stopped = submit(api, dataset, **ENDLESS)
    api.post(f"/v1/jobs/{stopped}/cancel")
    ended(api, stopped)

    def listed(**params):
        return [job["id"] for job in walk(api, "/v1/jobs", dataset_id=dataset, limit=2, **params)]

    assert listed() == [stopped, *done[::-1]]
    assert listed(status="cancelled") == [stopped]


def test_a_job_can_be_deleted_while_it_runs(api, dataset):
    job = submit(api, dataset, **ENDLESS)
    first_snapshot(api, job)
    assert api.delete(f"/v1/jobs/{job}").status_code == 204
    problem(api.get(f"/v1/jobs/{job}/best"), 404)
    finish(api, dataset, **QUICK)
