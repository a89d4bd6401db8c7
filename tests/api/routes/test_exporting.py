"""A job's exports, run and compared with `/predict`."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.api.calls import binary, finish, multiclass, ok, problem, regression, upload
from tests.export.running import assert_answers, columns_of, load, run_sql


def mixed_scales(make, **options):
    """`m0` gives logits, `m1` percentages and `m2` labels."""
    body = make()
    models = {name: np.array(values) for name, values in body["predictions"].items()}
    if make is binary:
        logits = np.log(models["m0"] / (1 - models["m0"]))
        labels = np.where(models["m2"] > 0.5, "yes", "no")
    else:
        logits, labels = np.log(models["m0"]) + 3, np.array(list("abc"))[models["m2"].argmax(1)]
    models |= {"m0": logits, "m1": 100 * models["m1"], "m2": labels}
    if "classes" in options:
        order = ["abc".index(name) for name in options["classes"]]
        models = {name: v if v.ndim == 1 else v[:, order] for name, v in models.items()}
    scales = {"m0": "logits", "m1": "percentages", "m2": "labels"}
    return body | {
        "predictions": {name: values.tolist() for name, values in models.items()},
        "options": {"values_by_model": scales, **options},
    }


BODIES = {
    "regression": regression(),
    "binary": mixed_scales(binary),
    "multiclass": mixed_scales(multiclass, classes=["c", "a", "b"]),
}


@pytest.mark.parametrize("task", BODIES)
def test_exports_read_their_inputs_as_predict_does(api, task):
    body = BODIES[task]
    rows = body["predictions"]
    path = f"/v1/jobs/{finish(api, upload(api, body), include=['m0', 'm1', 'm2'])['id']}"
    answer = ok(api.post(f"{path}/predict", json={"predictions": rows}))
    expected = answer["predictions"], answer["probabilities"]

    module = load(api.get(f"{path}/export?format=python").text)
    probabilities = answer["classes"] and module.predict_proba(rows)
    assert_answers((module.predict(rows), probabilities), expected)

    query = api.get(f"{path}/export?format=sql")
    assert query.headers["content-type"] == "application/sql"
    assert query.headers["content-disposition"] == 'attachment; filename="ensemble.sql"'
    columns = columns_of(rows, body.get("options", {}).get("classes"))
    with closing(sqlite3.connect(":memory:")) as database:
        found = run_sql(database, query.text, columns)
    assert_answers(([row[0] for row in found], [row[1:] for row in found]), expected)


def test_only_an_export_has_a_source_without_metadata(api, dataset):
    job = finish(api, dataset)
    assert job["best"]["ensemble"]["source"] is None
    path = f"/v1/jobs/{job['id']}/export"
    recipe = ok(api.get(f"{path}?format=json&pick=best_single"))
    assert len(recipe["members"]) == 1
    assert (recipe["source"]["job_id"], recipe["source"]["dataset_id"]) == (job["id"], dataset)
    assert "format" in problem(api.get(f"{path}?format=onnx"), 422)


def test_metadata_travels_into_every_recipe(api):
    metadata = {f"m{i}": {"uri": f"runs:/{i}"} for i in range(6)}
    job = finish(api, upload(api, binary() | {"options": {"metadata": metadata}}), max_members=2)
    path = f"/v1/jobs/{job['id']}"
    assert job["best"]["ensemble"] == ok(api.get(f"{path}/export?format=json"))
    result = ok(api.get(f"{path}/result"))
    for holder in [result["best"], result["baselines"]["best_single"], *result["front"]]:
        members = [member["model"] for member in holder["ensemble"]["members"]]
        assert holder["ensemble"]["source"]["models"] == {m: metadata[m] for m in members}


def test_only_a_job_s_tenant_can_export_it(sales, risk):
    path = f"/v1/jobs/{finish(sales, upload(sales, binary()))['id']}/export?format=json"
    ok(sales.get(path))
    problem(risk.get(path), 404)
