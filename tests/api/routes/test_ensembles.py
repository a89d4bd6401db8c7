"""The default method, with its front, estimate and reasons."""

import numpy as np
import pytest

from tests.api.calls import binary, finish, ok, problem, walk


def result_of(api, job):
    return ok(api.get(f"/v1/jobs/{job['id']}/result"))


def test_the_result_explains_itself_and_each_point_of_the_front_predicts(api, dataset):
    job = finish(api, dataset)
    result, new = result_of(api, job), binary()

    assert job["spec"]["method"] == "auto"
    assert (result["estimate"]["baseline"], result["estimate"]["verdict"]) == (
        "best_single",
        "better",
    )
    assert result["conclusion"]
    members = {member["model"] for member in job["best"]["ensemble"]["members"]}
    assert {model["model"] for model in result["models"] if model["selected"]} == members
    assert len(result["front"]) > 1
    truth = [int(label == "yes") for label in new.pop("labels")]
    for point in result["front"]:
        path = f"/v1/jobs/{job['id']}/predict"
        answer = ok(api.post(path, params={"pick": point["id"]}, json=new))
        of_truth = np.array(answer["probabilities"])[np.arange(len(truth)), truth]
        assert -np.log(of_truth).mean() == pytest.approx(point["score"], rel=1e-4)


def test_the_baseline_is_a_model_or_a_recipe(api, dataset):
    named = result_of(api, finish(api, dataset, baseline="m0"))
    assert named["estimate"]["baseline"] == "m0"
    assert not named["models"][0]["selected"]

    recipe = named["best"]["ensemble"]
    refitted = result_of(api, finish(api, dataset, baseline=recipe))["estimate"]
    assert refitted["baseline_score"] > named["best"]["score"]

    job = finish(api, dataset, baseline=recipe, refit_baseline=False)
    estimate = result_of(api, job)["estimate"]
    assert estimate["baseline"] == "recipe"
    assert estimate["baseline_score"] == pytest.approx(named["best"]["score"], rel=1e-4)
    assert result_of(api, finish(api, dataset, continue_from=job["id"]))["estimate"] == estimate

    body = {"dataset_id": dataset, "baseline": "m9"}
    assert "'m9'" in problem(api.post("/v1/jobs", json=body), 422)


def test_a_continued_job_ends_with_the_table_of_one_long_job(api, dataset):
    parent = finish(api, dataset, params={"episodes": 3})
    child = finish(api, dataset, continue_from=parent["id"], params={"episodes": 40})
    whole = finish(api, dataset, params={"episodes": 40})

    assert child["best"]["ensemble"] == whole["best"]["ensemble"]
    assert result_of(api, child)["estimate"] == result_of(api, whole)["estimate"]
    tables = [walk(api, f"/v1/jobs/{job['id']}/q-table", limit=50) for job in (child, whole)]
    assert tables[0] == tables[1]
    assert {entry["action"].split()[0] for entry in tables[0]} >= {"include"}
