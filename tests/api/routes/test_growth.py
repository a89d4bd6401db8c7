"""Datasets grow by models and by rows, in both deployments."""

import json

from qprune.api.uploads.isolation import SUBPROCESS_BYTES
from tests.api.calls import as_csv, at_once, binary, finish, ok, problem, upload
from tests.deployments import embedded


def some(body, models, rows=slice(None), labels=True):
    part = {"predictions": {f"m{i}": body["predictions"][f"m{i}"][rows] for i in models}}
    return part | ({"labels": body["labels"][rows]} if labels else {})


def test_a_dataset_grown_in_steps_gives_the_ensemble_of_one_uploaded_whole(api):
    body = binary()
    first = upload(api, some(body, range(4), slice(150)))
    models = some(body, (4, 5), slice(150), labels=False)
    answer = api.post(f"/v1/datasets/{first}/models", json=models)
    second = ok(answer, 201)
    assert second["parent_id"] == first
    assert ok(api.get(answer.headers["location"])) == second
    rest = some(body, range(6), slice(150, None))
    file = as_csv({**rest["predictions"], "label": rest["labels"]})
    files = {"predictions": ("week.csv", file)}
    third = ok(api.post(f"/v1/datasets/{second['id']}/rows", files=files), 201)
    assert api.delete(f"/v1/datasets/{second['id']}").status_code == 204
    assert api.delete(f"/v1/datasets/{first}").status_code == 204
    assert ok(api.get(f"/v1/datasets/{third['id']}")) == third

    grown, whole = (
        finish(api, dataset, method="forward_selection")["best"]
        for dataset in (third["id"], upload(api, body))
    )
    assert grown["ensemble"]["members"] == whole["ensemble"]["members"]
    assert grown["score"] == whole["score"]


def test_a_repeat_gets_the_same_child_and_another_parent_is_another_request(api):
    body = binary()
    parent, other = (upload(api, some(body, range(5))) for _ in range(2))

    def add(dataset):
        headers = {"Idempotency-Key": parent}
        return api.post(f"/v1/datasets/{dataset}/models", json=some(body, [5]), headers=headers)

    (child,) = {ok(answer, 201)["id"] for answer in at_once(3, lambda: add(parent))}
    assert "another request" in problem(add(other), 422)
    api.delete(f"/v1/datasets/{parent}")
    assert ok(add(parent), 201)["id"] == child


def test_only_its_tenant_can_grow_a_dataset(sales, risk):
    body = binary()
    parent = upload(sales, some(body, range(5)))
    for route, addition in ("models", some(body, [5])), ("rows", some(body, range(5))):
        problem(risk.post(f"/v1/datasets/{parent}/{route}", json=addition), 404)
        child = ok(sales.post(f"/v1/datasets/{parent}/{route}", json=addition), 201)["id"]
        problem(risk.get(f"/v1/datasets/{child}"), 404)


def test_a_body_that_is_read_in_a_subprocess_grows_a_dataset_too(tmp_path):
    body = binary()
    padded = json.dumps(some(body, [5], labels=False)) + " " * SUBPROCESS_BYTES
    with embedded(tmp_path, max_upload_bytes=2 * SUBPROCESS_BYTES) as api:
        parent = upload(api, some(body, range(5)))
        child = ok(api.post(f"/v1/datasets/{parent}/models", content=padded), 201)
        assert child["models"] == ok(api.post("/v1/datasets", json=body), 201)["models"]
