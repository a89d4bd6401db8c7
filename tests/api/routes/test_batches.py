"""A project's batches are checked, taken back and corrected."""

import numpy as np
import pandas as pd
import pytest

from qprune import Client
from tests.api.calls import as_csv, ok, problem

JOB = {"estimate": False}


def week(start, rows=200, models=4):
    rng = np.random.default_rng(start)
    labels = rng.integers(0, 2, rows)
    logits = 2 * labels - 1 + rng.normal(size=(models, rows)) * 1.5
    columns = {f"m{i}": (1 / (1 + np.exp(-own))).round(4) for i, own in enumerate(logits)}
    return pd.DataFrame({"id": [f"r{start + i}" for i in range(rows)], **columns, "label": labels})


@pytest.fixture
def path(api, request):
    """That of a project which has one batch."""
    name = f"batches-{np.random.default_rng().integers(10**9)}"
    body = {"predictions": week(0).to_dict("list"), "job": JOB | {"project": name}}
    assert ok(api.post("/v1/jobs?wait=60", json=body), 202)["became_current"]
    return f"/v1/projects/{name}"


def add(api, path, frame, what="rows", **job):
    body = {"predictions": frame.to_dict("list"), "job": JOB | job}
    return ok(api.post(f"{path}/{what}?wait=60", json=body), 202)


def dataset_of(api, job):
    return ok(api.get(f"/v1/datasets/{job['dataset_id']}"))


def test_flipped_labels_hold_the_job_until_they_are_corrected(api, path):
    right = week(200)
    held = add(api, path, right.assign(label=1 - right.label))
    batch = held["dataset_id"]
    assert held["held"]["code"] == "blocking_finding"
    assert [own["used"] for own in dataset_of(api, held)["batches"]] == [True, False]
    (before,) = ok(api.get(path))["track_record"]

    body = {"labels": right.label.tolist()[::-1], "ids": right.id.tolist()[::-1], "job": JOB}
    request = {"json": body, "headers": {"Idempotency-Key": batch}}
    job = ok(api.post(f"{path}/batches/{batch}/labels?wait=60", **request), 202)
    assert ok(api.post(f"{path}/batches/{batch}/labels", **request), 202)["id"] == job["id"]
    assert job["became_current"]
    corrected = dataset_of(api, job)["batches"][1]
    assert (corrected["id"], corrected["used"], corrected["corrections"]) == (batch, True, 1)
    (after,) = ok(api.get(path))["track_record"]
    assert after["score"] < before["score"] / 2


def test_a_batch_is_taken_back_once_and_the_last_one_stays(api, path):
    first = ok(api.get(path))["dataset_id"]
    batch = add(api, path, week(200))["dataset_id"]
    key = {"Idempotency-Key": batch}
    job = ok(api.delete(f"{path}/batches/{batch}?wait=60", headers=key), 202)
    assert ok(api.delete(f"{path}/batches/{batch}", headers=key), 202)["id"] == job["id"]
    assert job["became_current"]
    assert [own["id"] for own in dataset_of(api, job)["batches"]] == [first]
    assert ok(api.get(path))["track_record"] == []
    assert "no batch" in problem(api.delete(f"{path}/batches/{batch}"), 404)
    assert "only batch" in problem(api.delete(f"{path}/batches/{first}"), 409)
    assert add(api, path, week(200))["became_current"]  # Its ids are free again.


def test_a_correction_that_does_not_fit_is_refused(api, path):
    before = ok(api.get(path))["dataset_id"]
    for body, cause in [
        ({"labels": [0, 1]}, "has 200 rows"),
        ({"labels": []}, "no rows"),
        ({"labels": [0] * 200}, "single class"),
        ({"labels": [0], "ids": ["r1", "r2"]}, "one id for each label"),
        ({"labels": [0, 1], "ids": ["r1", "r999"]}, "'r999' is not in this batch"),
        ({"labels": [0, 1], "ids": ["r1", "r1"]}, "appears twice"),
        ({"labels": [7], "ids": ["r1"]}, "not one of the classes"),
        ({"labels": [None], "ids": ["r1"]}, "missing"),
    ]:
        assert cause in problem(api.post(f"{path}/batches/{before}/labels", json=body), 422)
    files = {"labels": ("right.csv", as_csv({"id": ["r999"], "label": [1]}))}
    assert "right.csv" in problem(api.post(f"{path}/batches/{before}/labels", files=files), 422)
    assert ok(api.get(path))["dataset_id"] == before


def test_a_backfilled_model_waits_even_if_named_and_holds_a_job_that_includes_it(api, path):
    add(api, path, week(200))
    rows = pd.concat([week(0), week(200)])
    noise = np.random.default_rng(0).normal(size=400)
    model = rows[["id"]].assign(new=1 / (1 + np.exp(-2.2 * (2 * rows.label - 1) - 1.2 * noise)))
    job = add(api, path, model, "models", candidates=["m0", "m1", "new"])
    assert not dataset_of(api, job)["models"][-1]["candidate"]
    assert "new" not in [member["model"] for member in job["best"]["ensemble"]["members"]]
    assert job["became_current"]

    spec = JOB | {"dataset_id": job["dataset_id"], "project": job["spec"]["project"]}
    forced = ok(api.post("/v1/jobs?wait=60", json=spec | {"include": ["new"]}), 202)
    assert "benched_member" in [found["code"] for found in forced["held"]["findings"]]


def test_the_client_corrects_labels_and_takes_a_batch_back(api, path):
    name, right = path.rpartition("/")[2], week(200)
    wrong = right.assign(label=np.where(right.index < 9, 1 - right.label, right.label))
    batch = add(api, path, wrong)["dataset_id"]
    with Client(str(api.base_url)) as client:
        by_id = client.correct_labels(name, batch, right[["id", "label"]][8::-1], **JOB)
        by_position = client.correct_labels(name, batch, right.label.to_numpy(), **JOB)
        models = [client.dataset(own).models for own in (batch, by_id.dataset_id)]
        assert models[0] != models[1] == client.dataset(by_position.dataset_id).models
        assert client.dataset(client.take_back(name, batch).dataset_id).rows == 200
