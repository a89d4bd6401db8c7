"""What a caller needs to deploy an answer unread: warnings, the fallback, operating points."""

import csv

import numpy as np
import pytest

from tests.api.calls import (
    DILUTING,
    ENDLESS,
    binary,
    ended,
    finish,
    first_snapshot,
    leaking,
    multiclass,
    ok,
    one_far_ahead,
    problem,
    submit,
    upload,
    walk,
)


def read(api, job, part):
    return ok(api.get(f"/v1/jobs/{job['id']}/{part}"))


def predict(api, job, body, accept="application/json", **query):
    rows, headers = {"predictions": body["predictions"]}, {"accept": accept}
    return api.post(f"/v1/jobs/{job['id']}/predict", params=query, json=rows, headers=headers)


def test_one_request_shows_the_datasets_warnings_and_then_the_runs(api):
    job = ok(api.post("/v1/jobs?wait=60", json={**leaking(), "job": {"method": "all_models"}}), 202)
    of_dataset = ok(api.get(f"/v1/datasets/{job['dataset_id']}"))["report"]["warnings"]
    assert "'leak'" in of_dataset[0]
    assert job["warnings"][:-1] == of_dataset
    assert job["findings"][-1]["code"] == "worse_than_baseline"
    assert read(api, job, "result")["warnings"] == job["warnings"]
    assert walk(api, "/v1/jobs", dataset_id=job["dataset_id"]) == [job]

    queued = ok(api.post("/v1/jobs", json={"dataset_id": job["dataset_id"], **ENDLESS}), 202)
    assert queued["warnings"] == of_dataset


def test_every_route_agrees_on_the_model_that_replaced_a_worse_ensemble(api):
    body = one_far_ahead()
    job = finish(api, upload(api, body), **DILUTING)
    result, snapshots = read(api, job, "result"), read(api, job, "snapshots")["items"]

    assert (result["estimate"]["fell_back"], result["estimate"]["verdict"]) == (True, "worse")
    assert [snapshot["ensemble"]["size"] for snapshot in snapshots] == [5, 1]
    assert job["best"] == read(api, job, "best") == result["best"] == snapshots[-1]
    assert job["best"]["ensemble"] == result["baselines"]["best_single"]["ensemble"]
    for pick in ("best", "best_single"):
        answer = ok(predict(api, job, body, pick=pick))
        assert answer["predictions"] == pytest.approx(body["predictions"]["m1"], abs=1e-6)


def test_the_best_single_model_predicts_after_a_success_and_after_a_cancel(api, dataset):
    endless = submit(api, dataset, **ENDLESS)
    first_snapshot(api, endless)
    ok(api.post(f"/v1/jobs/{endless}/cancel"))
    body = binary(seed=1)
    for job in (ended(api, endless), finish(api, dataset)):
        model = read(api, job, "result")["baselines"]["best_single"]["model"]
        own = body["predictions"][model]
        answer = ok(predict(api, job, {"predictions": {model: own}}, pick="best_single"))
        assert [row[1] for row in answer["probabilities"]] == pytest.approx(own, abs=1e-6)
        assert "'best_single'" in problem(predict(api, job, body, pick="single"), 422)


def mean_cost(costs, truth, decided):
    pairs = zip(truth, decided, strict=True)
    return np.mean([costs.get(true, {}).get(given, true != given) for true, given in pairs])


@pytest.mark.parametrize(
    ("library", "rule", "target"),
    [
        (binary, "min_precision", 0.99),
        (binary, "min_recall", 0.99),
        (binary, "alert_rate", 0.1),
        (binary, "error_costs", {"yes": {"no": 20}, "no": {"yes": 1}}),
        (multiclass, "error_costs", {"c": {"a": 30, "b": 30}}),
    ],
)
def test_an_operating_point_moves_the_decisions_and_not_the_probabilities(
    api, library, rule, target
):
    body = library(models=3, rows=600)
    dataset = upload(api, body)
    plain = ok(predict(api, finish(api, dataset, estimate=False), body))
    job = finish(api, dataset, operating_point={rule: target})
    answer = ok(predict(api, job, body))

    assert job["spec"]["operating_point"] == {rule: target}
    assert read(api, job, "result")["estimate"]["operating_point"] is not None
    assert answer["probabilities"] == plain["probabilities"]
    assert answer["predictions"] != plain["predictions"]
    _, *lines = csv.reader(predict(api, job, body, "text/csv").text.splitlines())
    assert [line[0] for line in lines] == answer["predictions"]
    assert [list(map(float, line[1:])) for line in lines] == plain["probabilities"]

    truth, decided = np.array(body["labels"]), np.array(answer["predictions"])
    if rule == "error_costs":
        assert mean_cost(target, truth, decided) < mean_cost(target, truth, plain["predictions"])
    elif rule == "alert_rate":
        assert np.mean(decided == "yes") == pytest.approx(target, abs=0.01)
    else:
        among, hits = (decided, truth) if rule == "min_precision" else (truth, decided)
        assert np.mean(hits[among == "yes"] == "yes") >= target


@pytest.mark.parametrize(
    ("library", "point", "fix"),
    [
        (binary, {}, "operating_point: give exactly one of 'min_precision'"),
        (binary, {"min_recall": 0.9, "alert_rate": 0.1}, "give exactly one of"),
        (binary, {"min_precison": 0.9}, "Did you mean 'min_precision'?"),
        (binary, {"min_recall": 90}, "min_recall: Input should be less than or equal to 1"),
        (binary, {"error_costs": {"yess": {"no": 5}}}, "Did you mean 'yes'?"),
        (binary, {"error_costs": {"yes": {"no": -5}}}, "costs and not rewards"),
        (multiclass, {"alert_rate": 0.1}, "Use `error_costs`."),
        (one_far_ahead, {"alert_rate": 0.1}, "Leave it out."),
    ],
)
def test_a_bad_operating_point_is_refused_with_the_fix(api, library, point, fix):
    response = api.post("/v1/jobs", json={**library(), "job": {"operating_point": point}})
    assert fix in problem(response, 422)


def test_a_continued_job_keeps_its_parents_operating_point(api, dataset):
    parent = finish(api, dataset, operating_point={"alert_rate": 0.2})
    child = finish(api, dataset, continue_from=parent["id"])
    assert child["spec"] == parent["spec"] | {"continue_from": parent["id"]}
    assert child["best"]["ensemble"] == parent["best"]["ensemble"]
    assert read(api, child, "result")["estimate"] == read(api, parent, "result")["estimate"]

    other = {"dataset_id": dataset, "continue_from": parent["id"], "operating_point": None}
    assert "`operating_point`" in problem(api.post("/v1/jobs", json=other), 422)
