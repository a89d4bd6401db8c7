"""A repeated POST makes nothing new."""

import json
from uuid import uuid4

import pytest

from tests.api.calls import QUICK, at_once, binary, ok, problem, upload, walk, wide_csv


@pytest.fixture
def key():
    return {"Idempotency-Key": str(uuid4())}


@pytest.mark.parametrize(("path", "status"), [("/v1/datasets", 201), ("/v1/jobs", 202)])
def test_repeats_at_once_with_their_own_boundaries_make_one_resource(api, key, path, status):
    before = len(walk(api, "/v1/datasets"))
    files = {"predictions": ("oof.csv", wide_csv(binary()))}
    responses = at_once(8, lambda: api.post(path, files=files, headers=key))

    assert len({response.request.headers["content-type"] for response in responses}) == 8
    [made] = {ok(response, status)["id"] for response in responses}
    assert {response.headers["location"] for response in responses} == {f"{path}/{made}"}
    assert len(walk(api, "/v1/datasets")) == before + 1

    other = {"predictions": ("oof.csv", wide_csv(binary(seed=1)))}
    assert made in problem(api.post(path, files=other, headers=key), 422)


def test_json_may_be_laid_out_anew_but_not_changed(api, key):
    body = binary()
    made = ok(api.post("/v1/datasets", json=body, headers=key), 201)
    relaid = json.dumps(dict(reversed(body.items())), indent=1)
    assert ok(api.post("/v1/datasets", content=relaid, headers=key), 201) == made

    reordered = body | {"predictions": dict(reversed(body["predictions"].items()))}
    problem(api.post("/v1/datasets", json=reordered, headers=key), 422)
    problem(api.post("/v1/jobs", json=body, headers=key), 422)


def test_a_refusal_or_a_deletion_leaves_the_key_free(api, dataset, key):
    body = {"dataset_id": dataset, **QUICK}
    problem(api.post("/v1/jobs", json=body | {"method": "none"}, headers=key), 422)
    first = ok(api.post("/v1/jobs", json=body, headers=key), 202)["id"]
    api.delete(f"/v1/jobs/{first}")
    assert ok(api.post("/v1/jobs", json=body, headers=key), 202)["id"] != first


def test_each_tenant_has_its_own_keys(sales, risk, key):
    for client in (sales, risk):
        dataset = upload(client, binary())
        job = ok(client.post("/v1/jobs", json={"dataset_id": dataset, **QUICK}, headers=key), 202)
        assert job["dataset_id"] == dataset


def test_a_quoted_key_is_the_same_key(api):
    def post(key):
        return api.post("/v1/datasets", json=binary(), headers={"Idempotency-Key": key})

    own = uuid4()
    assert ok(post(f'{own}"a\\'), 201) == ok(post(f'"{own}\\"a\\\\"'), 201)
    assert "Idempotency-Key" in problem(post('""'), 422)
