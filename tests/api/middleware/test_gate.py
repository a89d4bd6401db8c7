"""HEAD works wherever GET does, and If-None-Match may take several lines."""

import pytest

from qprune.settings import Settings
from tests.api.calls import QUICK, binary, finish, ok, upload


def lasting(response):
    return {k: v for k, v in response.headers.items() if k not in ("date", "x-request-id")}


def test_head_has_the_status_and_headers_of_every_get(embedded_client):
    api = embedded_client
    dataset = upload(api, binary())
    job = finish(api, dataset, project="head", **QUICK)["id"]
    routes = [
        path for path, verbs in ok(api.get("/openapi.json"))["paths"].items() if "get" in verbs
    ]
    assert "/v1/jobs/{job_id}/export" in routes
    for route in [*routes, "/", "/docs", "/assets/api.js", "/v1/jobs/job_none"]:
        path = route.format(job_id=job, dataset_id=dataset, name="head")
        # On one connection, so a body after HEAD would spoil the answer to GET.
        head, get = api.head(path), api.get(path)
        assert (head.status_code, lasting(head)) == (get.status_code, lasting(get)), path
    assert api.head("/metrics").status_code == 200
    refused = api.head(f"/v1/jobs/{job}/cancel")
    assert (refused.status_code, refused.headers["allow"]) == (405, "POST")


@pytest.mark.parametrize("path", ["/v1/projects", "/assets/api.js"])
def test_any_line_of_if_none_match_counts(embedded_client, path):
    def status(*tags):
        lines = [("If-None-Match", tag) for tag in tags]
        return embedded_client.get(path, headers=lines).status_code

    tag = embedded_client.get(path).headers["etag"]
    assert status('"a"', tag) == status(tag, '"a"') == status('"a"', f'"b", W/{tag}') == 304
    assert status('"a"', '"b"') == 200


@pytest.mark.parametrize(
    ("given", "prefix"), [("/", ""), ("ml/qprune/", "/ml/qprune"), ("/v1/qprune", "/v1/qprune")]
)
def test_a_prefix_gets_one_slash_in_front_and_none_behind(given, prefix):
    assert Settings(path_prefix=given).path_prefix == prefix


@pytest.mark.parametrize("given", ["https://example.com/q", "/a b", "/a/../b", '/"', "/a?b"])
def test_a_prefix_must_be_a_plain_path(given):
    with pytest.raises(ValueError, match="must be a path such as"):
        Settings(path_prefix=given)


def test_no_route_can_be_mistaken_for_a_prefix(embedded_client):
    for path in ["/v1", "/docs", "/assets", *ok(embedded_client.get("/openapi.json"))["paths"]]:
        with pytest.raises(ValueError, match="own paths"):
            Settings(path_prefix=path.partition("/{")[0])
