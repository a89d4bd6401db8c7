"""Applying a job's ensemble to new rows."""

import csv
import io
import json

import numpy as np
import pytest

from tests.api.calls import (
    QUICK,
    as_csv,
    binary,
    finish,
    multiclass,
    ok,
    problem,
    regression,
    upload,
)
from tests.cascades import spoiled


@pytest.mark.parametrize("pick", ["best", "policy"])
@pytest.mark.parametrize("make", [binary, multiclass, regression])
def test_the_uploaded_rows_reproduce_the_score(api, make, pick):
    body = make()
    job = finish(api, upload(api, body), **QUICK)["id"]
    snapshot = ok(api.get(f"/v1/jobs/{job}/result"))[pick]
    new = {"predictions": body["predictions"]}
    answer = ok(api.post(f"/v1/jobs/{job}/predict?pick={pick}", json=new))

    predicted, labels = np.array(answer["predictions"]), np.array(body["labels"])
    if make is regression:
        assert (answer["classes"], answer["probabilities"]) == (None, None)
        assert np.sqrt(np.mean((predicted - labels) ** 2)) == pytest.approx(snapshot["score"])
    else:
        assert np.sum(answer["probabilities"], axis=1) == pytest.approx(1)
        assert np.mean(predicted == labels) == pytest.approx(snapshot["score"])


def test_json_a_form_and_a_bare_file_get_the_same_answer(api, dataset):
    path = f"/v1/jobs/{finish(api, dataset, **QUICK)['id']}/predict"
    new = binary(rows=5, seed=9)["predictions"]
    expected = ok(api.post(path, json={"predictions": new}))
    ids = [f"row{i}" for i in range(5)]
    table = as_csv({"id": ids, **new})

    for request in (
        {"files": {"predictions": ("new.csv", table)}},
        {"content": table, "headers": {"content-type": "text/csv"}},
        {"content": table},
    ):
        answer = ok(api.post(path, **request))
        assert answer == expected | {"ids": ids, "report": answer["report"]}
        assert (answer["report"]["layout"], answer["report"]["warnings"]) == ("wide", [])


def test_the_answer_reports_what_was_guessed(api, dataset):
    path = f"/v1/jobs/{finish(api, dataset, **QUICK)['id']}/predict"
    table = as_csv(binary(rows=5, seed=9)["predictions"])
    report = ok(api.post(path, content=table.replace(b",", b";").replace(b".", b",")))["report"]
    assert any("decimal marks" in note for note in report["notes"])


def test_only_the_members_are_needed_and_a_missing_one_is_named(api, dataset):
    job = finish(api, dataset, max_members=3, include=["m1", "m2"], **QUICK)
    path = f"/v1/jobs/{job['id']}/predict"
    new = {member["model"]: [0.9] for member in job["best"]["ensemble"]["members"]}

    assert ok(api.post(path, json={"predictions": new}))["predictions"] == ["yes"]
    assert "'best'" in problem(api.post(f"{path}?pick=bset", json={"predictions": new}), 422)
    del new["m2"]
    assert "'m2'" in problem(api.post(path, json={"predictions": new}), 422)


def test_a_csv_answer_holds_no_formula(api):
    body = binary()
    body["labels"] = [{"no": "-1", "yes": "=1+1"}[label] for label in body["labels"]]
    body["options"] = {"classes": ["-1", "=1+1"]}
    job = finish(api, upload(api, body), **QUICK)["id"]
    table = as_csv({"id": ["@a", "b"], **{model: [0.1, 0.9] for model in body["predictions"]}})
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    response = api.post(f"/v1/jobs/{job}/predict", content=table, headers=headers)

    assert response.headers["content-type"].startswith("text/csv")
    header, *rows = csv.reader(io.StringIO(response.text))
    assert header == ["id", "prediction", "probability_-1", "probability_=1+1"]
    assert [row[:2] for row in rows] == [["'@a", "-1"], ["b", "'=1+1"]]


def test_a_long_answer_is_streamed_and_whole(api, dataset):
    path = f"/v1/jobs/{finish(api, dataset, **QUICK)['id']}/predict"
    new, times = binary(rows=7, seed=9)["predictions"], 1500
    short = ok(api.post(path, json={"predictions": new}))
    ids = [f"r{row}" for row in range(7 * times)]
    table = as_csv({"id": ids, **{model: values * times for model, values in new.items()}})

    response = api.post(path, content=table)
    assert response.headers["transfer-encoding"] == "chunked"
    repeated = {field: short[field] * times for field in ("predictions", "probabilities")}
    assert ok(response) == short | repeated | {"ids": ids, "report": ok(response)["report"]}
    text = api.post(path, content=table, headers={"accept": "text/csv"}).text
    _, *rows = csv.reader(io.StringIO(text))
    columns = [ids, repeated["predictions"], repeated["probabilities"]]
    assert [(r[0], r[1], list(map(float, r[2:]))) for r in rows] == list(zip(*columns, strict=True))


def test_a_request_s_values_replace_the_scales_guessed_at_upload(api):
    body = binary()
    body["predictions"]["m1"] = [8 * p - 4 for p in body["predictions"]["m1"]]
    spec = {"include": ["m1"], "max_members": 1, "params": {"combiner": "mean"}}
    path = f"/v1/jobs/{finish(api, upload(api, body), method='eprl', **spec)['id']}/predict"

    def positive(**options):
        new = {"predictions": {"m1": [0.0]}, "options": options}
        return ok(api.post(path, json=new))["probabilities"][0][1]

    assert positive() == positive(values=None) == pytest.approx(0.5)
    assert positive(values="probabilities") == pytest.approx(0)


def test_a_cascade_says_what_each_row_ran_and_reads_nothing_else(api):
    body = binary(rows=1000)
    job = finish(api, upload(api, body), method="cascade", metric="accuracy", max_cost=2)
    path, recipe = f"/v1/jobs/{job['id']}/predict", job["best"]["ensemble"]
    answer = ok(api.post(path, json={"predictions": body["predictions"]}))
    assert len(set(map(len, answer["ran"]))) > 1
    for member in recipe["members"]:
        share = np.mean([member["model"] in models for models in answer["ran"]])
        assert share == pytest.approx(member["share"])

    columns = {model: np.array(values) for model, values in body["predictions"].items()}
    new = {"predictions": spoiled(columns, answer["ran"], [None, "junk", 250, [], {}])}
    assert ok(api.post(path, json=new)) == answer
    table = api.post(path, json=new, headers={"Accept": "text/csv"}).text
    assert [json.loads(row["ran"]) for row in csv.DictReader(io.StringIO(table))] == answer["ran"]


def test_a_member_may_be_down_if_gaps_are_kept(api):
    body = regression()
    job = finish(api, upload(api, body), method="all_models", params={"combiner": "median"})["id"]
    down, *others = body["predictions"]
    new = {"predictions": {model: [None, 2.0] for model in others}}
    refusal = api.post(f"/v1/jobs/{job}/predict", json=new)
    assert refusal.status_code == 422
    assert '`missing: "keep"`' in refusal.json()["detail"]
    answer = ok(api.post(f"/v1/jobs/{job}/predict", json=new | {"options": {"missing": "keep"}}))
    assert answer["predictions"] == [None, 2.0]
    assert answer["absent"] == [[down, *others], [down]]
