"""Who is let in: tenants by their keys, and without keys, no other site's page."""

import asyncio
import re

import httpx
import pytest
from pydantic import ValidationError
from starlette.responses import Response

from qprune.api.middleware.gate import Gate
from qprune.settings import Settings
from tests.api.calls import (
    KEYS,
    QUICK,
    begin_post,
    binary,
    finish,
    ok,
    problem,
    status_of,
    upload,
    walk,
)


def routes(client):
    paths = ok(client.get("/openapi.json"))["paths"]
    found = [(method, path) for path in paths if path.startswith("/v1") for method in paths[path]]
    assert len(found) >= 15
    assert all(paths[path][method]["security"] for method, path in found)
    return found


@pytest.mark.parametrize(
    "given",
    [None, "Bearer", "Bearer first-ke", "Bearer sales:first-key", "Basic first-key", "Bearer é"],
)
def test_every_route_is_a_401_without_a_valid_key(stranger, given):
    headers = {"Authorization": given.encode()} if given else {}
    for method, path in [*routes(stranger), ("get", "/v1/unlisted")]:
        response = stranger.request(method, re.sub("{.*?}", "x", path), headers=headers)
        assert "first-ke" not in problem(response, 401)
        assert response.headers["www-authenticate"].startswith("Bearer")


def test_the_key_is_checked_before_the_body_comes(stranger):
    with begin_post(stranger, "/v1/datasets", 10**12) as connection:
        assert status_of(connection) == 401


def test_another_tenant_s_ids_are_answered_as_if_they_did_not_exist(sales, risk):
    dataset, own = upload(sales, binary()), upload(risk, binary())
    job = finish(sales, dataset, **QUICK, project="sales-only")["id"]
    ok(sales.get("/v1/projects/sales-only"))
    ok(sales.get(f"/v1/jobs/{job}/q-table"))  # now it is in the server's memory
    new_rows = {"predictions": binary()["predictions"]}

    def refusals(job, dataset, project):
        ids = {"job_id": job, "dataset_id": dataset, "batch_id": dataset, "name": project}
        responses = [
            risk.request(
                method,
                path.format(**ids),
                json={"job_id": job} if path.endswith("promote") else new_rows,
            )
            for method, path in routes(risk)
            if "{" in path
        ]
        for body in (
            {"dataset_id": dataset},
            {"dataset_id": own, "continue_from": job},
            {**binary(), "job": {"continue_from": job}},
            {"dataset_id": own, "incumbent": job},
        ):
            responses.append(risk.post("/v1/jobs", json=body))
        responses.append(risk.get("/v1/jobs", params={"dataset_id": dataset}))
        return [re.sub(f"{job}|{dataset}|{project}", "", problem(each, 404)) for each in responses]

    unknown = "job_" + "0" * 28, "ds_" + "0" * 28, "nobodys"
    assert refusals(job, dataset, "sales-only") == refusals(*unknown)
    listed = walk(risk, "/v1/jobs") + walk(risk, "/v1/datasets")
    assert {item["id"] for item in listed} & {job, dataset, own} == {own}
    assert ok(sales.get(f"/v1/jobs/{job}"))["status"] == "succeeded"


def test_probes_and_docs_are_open_and_name_no_tenant(stranger, sales):
    dataset = upload(sales, binary())
    ok(sales.get(f"/v1/datasets/{dataset}"))
    for path in ("/healthz", "/readyz", "/metrics", "/docs", "/openapi.json"):
        response = stranger.get(path)
        assert response.status_code == 200
        assert not [word for word in ("sales", dataset, *KEYS.values()) if word in response.text]


def test_with_a_key_any_host_name_will_do(sales):
    ok(sales.get("/v1/jobs", headers={"Host": "qprune.example", "Origin": "https://app.example"}))


@pytest.mark.parametrize(
    "keys", ["s3cret", "a:", ":s3cret", "a:x,s3cret", "a:s3cret b:x", "a:s3cret,b:s3cret", " , "]
)
def test_malformed_keys_are_refused_without_being_repeated(keys):
    with pytest.raises(ValidationError, match=r"QPRUNE_API_KEYS: entry \d") as refusal:
        Settings(api_keys=keys)
    assert "s3cret" not in str(refusal.value)


def test_a_tenant_may_have_an_old_key_and_a_new_one():
    assert Settings(api_keys="a:old, a:new,").tenants_by_key == {"old": "a", "new": "a"}


def test_without_keys_a_foreign_host_or_origin_is_a_403(api):
    before = walk(api, "/v1/datasets")
    for name, value in [
        ("Host", "other.example"),
        ("Host", "localhost.other.example:8000"),
        ("Host", "192.0.2.1"),
        ("Origin", "https://other.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ]:
        response = api.post("/v1/datasets", json=binary(), headers={name: value})
        assert value in problem(response, 403)
    assert walk(api, "/v1/datasets") == before


def test_without_keys_the_server_s_own_pages_pass(api):
    for host in (api.base_url.netloc.decode(), "localhost:9000", "[::1]:8000", "LOCALHOST"):
        ok(api.get("/v1/methods", headers={"Host": host, "Origin": f"http://{host}"}))


@pytest.mark.parametrize(
    ("allowed", "address", "headers", "status"),
    [
        ("", "192.0.2.1", {"Host": "198.51.100.7:8000"}, 200),
        ("", "192.0.2.1", {"Host": "other.example"}, 403),
        ("api, Qprune.example", "192.0.2.1", {"Host": "api:8000"}, 200),
        ("api, Qprune.example", "127.0.0.1", {"Origin": "https://qprune.example"}, 200),
        ("*", "127.0.0.1", {"Host": "any.example"}, 200),
        ("*", "127.0.0.1", {"Origin": "https://other.example"}, 403),
    ],
)
def test_a_remote_server_answers_to_addresses_and_listed_names(allowed, address, headers, status):
    guard = Gate(Response(), Settings(allowed_hosts=allowed))
    # The transport calls the guard in this process: `address` only stands for the server's own.
    client = httpx.AsyncClient(transport=httpx.ASGITransport(guard))
    assert asyncio.run(client.get(f"http://{address}/", headers=headers)).status_code == status
