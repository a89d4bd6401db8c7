"""Uploading, listing and deleting datasets."""

import json

import numpy as np
import pytest

from tests.api.calls import (
    ENDLESS,
    QUICK,
    as_csv,
    as_npz,
    binary,
    ended,
    finish,
    ok,
    problem,
    submit,
    upload,
    walk,
    wide_csv,
)


def test_a_dataset_describes_its_task_classes_and_models(api):
    body = binary() | {"options": {"name": "<b>churn</b> ☃", "costs": {"m1": 2.5}}}
    response = api.post("/v1/datasets", json=body)
    dataset = ok(response, 201)

    assert (dataset["task"], dataset["rows"]) == ("binary", 200)
    assert (dataset["classes"], dataset["positive_class"]) == (["no", "yes"], "yes")
    assert dataset["name"] == "<b>churn</b> ☃"
    assert [model["cost"] for model in dataset["models"]] == [1, 2.5, 1, 1, 1, 1]
    right = (np.array(body["predictions"]["m0"]) > 0.5) == (np.array(body["labels"]) == "yes")
    assert dataset["models"][0]["scores"]["accuracy"] == pytest.approx(right.mean())
    assert ok(api.get(response.headers["location"])) == dataset


def test_files_and_json_give_the_same_dataset(api):
    body = binary()
    labels = ("labels.csv", as_csv({"label": body["labels"]}))
    expected = ok(api.post("/v1/datasets", json=body), 201)["models"]
    for files in (
        {"predictions": ("oof.csv", wide_csv(body))},
        {"predictions": ("oof.npz", as_npz(body))},
        {"predictions": ("oof.csv", as_csv(body["predictions"])), "labels": labels},
    ):
        models = ok(api.post("/v1/datasets", files=files), 201)["models"]
        assert [model["name"] for model in models] == [model["name"] for model in expected]
        assert models[3]["scores"] == pytest.approx(expected[3]["scores"])


@pytest.mark.parametrize("filename", [None, "options.json"])
def test_options_come_as_text_or_as_a_file(api, filename):
    files = {
        "predictions": ("oof.csv", wide_csv(binary())),
        "options": (filename, json.dumps({"name": "é"}, ensure_ascii=False).encode("utf-8-sig")),
    }
    assert ok(api.post("/v1/datasets", files=files), 201)["name"] == "é"


def test_json_sent_as_curl_does_by_default_is_read(api):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    response = api.post("/v1/datasets", content=json.dumps(binary()), headers=headers)
    assert ok(response, 201)["rows"] == 200


def test_a_form_may_hold_more_than_a_thousand_files(api):
    body = binary(models=1100, rows=20)
    files = [
        ("predictions", (f"{model}.csv", as_csv({model: values})))
        for model, values in body["predictions"].items()
    ]
    files.append(("labels", ("labels.csv", as_csv({"label": body["labels"]}))))
    assert len(ok(api.post("/v1/datasets", files=files), 201)["models"]) == 1100


def test_the_list_is_newest_first_and_its_pages_join_up(api):
    made = [upload(api, binary(rows=20)) for _ in range(5)]
    listed = [dataset["id"] for dataset in walk(api, "/v1/datasets", limit=2)]
    assert listed[:5] == made[::-1]
    assert len(set(listed)) == len(listed)


def test_deleting_a_dataset_takes_its_jobs(api, dataset):
    job = finish(api, dataset, **QUICK)["id"]
    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    problem(api.get(f"/v1/datasets/{dataset}"), 404)
    problem(api.get(f"/v1/jobs/{job}"), 404)


def test_a_dataset_stays_while_a_job_on_it_is_unfinished(api, dataset):
    job = submit(api, dataset, **ENDLESS)
    problem(api.delete(f"/v1/datasets/{dataset}"), 409)
    api.post(f"/v1/jobs/{job}/cancel")
    ended(api, job)
    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
