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


def members(job):
    return [member["model"] for member in job["best"]["ensemble"]["members"]]


def test_models_come_and_go_without_a_backfill(api, path):
    gone = members(ok(api.get(path)))[0]
    job = add(api, path, week(200, models=5).drop(columns=gone))
    dataset = dataset_of(api, job)
    shares = {model["name"]: model["share"] for model in dataset["models"]}
    assert (shares[gone], shares["m4"], dataset["has_gaps"]) == (0.5, 0.5, True)
    assert {found["code"] for found in dataset["findings"]} >= {
        "model_absent",
        "new_model",
        "misread",
    }
    assert job["became_current"]
    assert gone not in members(job)

    some = week(200, models=6)[["id", "m5"]][100:]
    job = add(api, path, some, "models")
    assert (job["became_current"], dataset_of(api, job)["models"][-1]["share"]) == (True, 0.25)
    job = add(api, path, week(400, models=6).assign(m5=lambda own: own.m5.mask(own.index < 9, "")))
    assert all(model["candidate"] for model in dataset_of(api, job)["models"])
    assert ok(api.get(path))["track_record"][0]["score"] < 0.6


def test_a_retired_models_values_do_not_pass_for_a_namesakes(api, path):
    body = {"predictions": week(200).to_dict("list"), "options": {"retire_models": ["m3"]}}
    ok(api.post(f"{path}/rows?wait=60", json=body | {"job": JOB}), 202)
    assert dataset_of(api, add(api, path, week(400)))["models"][-1]["share"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("method", ["auto", "forward_selection"])
def test_distrusted_values_stop_no_method_and_leave_the_recipe_strict(api, path, method):
    glitch = week(200)
    add(api, path, glitch.assign(m0=1 - glitch.m0))
    job = add(api, path, week(400), method=method)
    assert dataset_of(api, job)["batches"][1]["distrusted"] == ["m0"]
    assert job["became_current"]
    assert job["best"]["ensemble"].get("missing") != "keep"


def test_hard_labels_have_gaps_where_a_batch_lacks_a_model(api):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=90)
    said = np.array(list("xyz"))[np.where(rng.random((3, 90)) < 0.8, labels, 0)].tolist()
    body = {"labels": np.array(list("xyz"))[labels].tolist()}
    first = ok(
        api.post(
            "/v1/datasets", json=body | {"predictions": dict(zip("ab", said[:2], strict=True))}
        ),
        201,
    )
    body["predictions"] = {"b": said[1], "new": [None, *said[2][1:]]}
    grown = ok(api.post(f"/v1/datasets/{first['id']}/rows", json=body), 201)
    assert [model["share"] for model in grown["models"]] == [0.5, 1, 89 / 180]
    assert grown["models"][0]["scores"] == first["models"][0]["scores"]
    job = ok(api.post("/v1/jobs?wait=60", json=JOB | {"dataset_id": grown["id"]}), 202)
    assert job["status"] == "succeeded"


def test_the_client_sends_none_and_nan_as_gaps(api):
    frame = week(0)
    predictions = {"a": [None, *frame.m0[1:]], "b": frame.m1.mask(frame.index > 99).to_numpy()}
    with Client(str(api.base_url)) as client:
        dataset = client.upload(predictions, frame.label.to_numpy(), missing="keep")
    assert [model.share for model in dataset.models] == [0.995, 0.5]
