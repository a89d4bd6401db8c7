"""The service under a path prefix, behind nginx with the configuration that the manual prints."""

import gzip
import http.client
import json
import re
import ssl
import time
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from qprune import Client
from qprune.cli.main import app
from tests.api.calls import QUICK, binary, finish, ok, problem
from tests.deployments import MAX_UPLOAD_BYTES, embedded
from tests.docs.pages import ROOT, blocks, read
from tests.servers import Nginx, wait_until
from tests.web.conftest import KEY

MANUAL = read("docs/networking.md")
PREFIX = re.search(r"QPRUNE_PATH_PREFIX=(\S+)", MANUAL)[1]
OOF = ROOT / "examples" / "oof.csv"
UVICORNS_KEEP_ALIVE_SECONDS = 5


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    """A client of the server itself, whose paths lack the prefix."""
    folder = tmp_path_factory.mktemp("prefixed")
    with embedded(folder, api_keys=f"team:{KEY}", path_prefix=PREFIX) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        client.base_url = client.base_url.copy_with(path="/")
        yield client


@pytest.fixture(scope="module", autouse=True)
def idle(direct):
    """A connection that idles while the other tests run, and when it began to."""
    with closing(http.client.HTTPConnection(direct.base_url.host, direct.base_url.port)) as line:
        line.request("GET", "/healthz")
        line.getresponse().read()
        yield line, time.monotonic()


@pytest.fixture(scope="module")
def api(direct, certificates):
    """A client of nginx. Only the addresses and the certificate's place differ from the manual."""
    nginx = Nginx()
    (nginx.site,) = blocks(MANUAL, "nginx")
    for printed, ours in {
        "127.0.0.1:8000": direct.base_url.netloc.decode(),
        "listen 443": f"listen 127.0.0.1:{nginx.port}",
        "/etc/nginx/tls": str(certificates.certificate.parent),
    }.items():
        assert printed in nginx.site
        nginx.site = nginx.site.replace(printed, ours)
    with (
        nginx,
        httpx.Client(
            base_url=f"https://127.0.0.1:{nginx.port}{PREFIX}",
            headers={"Authorization": f"Bearer {KEY}"},
            verify=ssl.create_default_context(cafile=certificates.authority),
            timeout=120,
            trust_env=False,
        ) as client,
    ):
        yield client


@pytest.mark.parametrize("route", ["api", "direct"])
def test_links_have_the_prefix_whether_or_not_the_request_had(request, route):
    client = request.getfixturevalue(route)

    def created(path, body):
        response = client.post(path, json=body)
        assert response.headers["location"].startswith(f"{PREFIX}/v1/")
        found = ok(client.get(response.url.join(response.headers["location"])))
        assert found["id"] == response.json()["id"]
        return found["id"]

    dataset = created("/v1/datasets", binary())
    created(f"/v1/datasets/{dataset}/rows", binary(seed=1))
    created("/v1/jobs", {"dataset_id": dataset, **QUICK})
    assert ok(client.get("/openapi.json"))["servers"] == [{"url": PREFIX}]
    assert f" {PREFIX}/docs " in problem(client.get("/v2/jobs"), 404)
    moved = client.get("/v1/jobs/")
    assert moved.headers["location"] == str(client.base_url.join(f"{PREFIX}/v1/jobs"))
    problem(client.get("/v1/jobs", headers={"Authorization": ""}), 401)


def test_metrics_name_routes_without_the_prefix_and_stay_behind_the_proxy(api, direct):
    assert api.head("/v1/methods").status_code == 200
    wait_until(lambda: 'method="HEAD",route="/v1/methods"' in direct.get("/metrics").text)
    assert api.get("/metrics").status_code == 404


def test_head_etags_and_gzip_pass_through(api):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    body = gzip.compress(json.dumps(binary()).encode())
    dataset = ok(api.post("/v1/datasets", content=body, headers=headers), 201)["id"]
    path = f"/v1/jobs/{finish(api, dataset, **QUICK)['id']}/best"
    head = api.head(path)
    assert int(head.headers["content-length"]) == len(api.get(path).content)
    assert api.get(path, headers={"If-None-Match": head.headers["etag"]}).status_code == 304


def test_the_limit_on_uploads_is_the_servers_and_not_nginxs(api):
    body = json.dumps(binary()).encode()
    ok(api.post("/v1/datasets", content=body.ljust(MAX_UPLOAD_BYTES)), 201)
    refused = api.post("/v1/datasets", content=body.ljust(MAX_UPLOAD_BYTES + 1))
    assert "QPRUNE_MAX_UPLOAD_BYTES" in problem(refused, 413)


@pytest.mark.parametrize("end", ["", "/"])
def test_the_client_and_the_command_take_a_url_with_a_prefix(api, certificates, monkeypatch, end):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    monkeypatch.setenv("QPRUNE_API_KEY", KEY)
    url = str(api.base_url).rstrip("/") + end
    with Client(url) as client:
        job = client.select(OOF, **QUICK).job_id
        assert "def predict" in client.export(job, "python")
    listed = CliRunner().invoke(app, ["jobs", "--server", url], catch_exceptions=False)
    assert job in listed.stdout


def test_the_dashboard_runs_a_job_without_leaving_the_prefix(page, visit, api):
    # The `page` fixture fails on a request outside the prefix, and on a file that is missing.
    visit("./")
    page.get_by_label("Predictions", exact=True).set_input_files(OOF)
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.locator(".chart .legend").first).to_be_visible()
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.get_by_role("link", name="oof.csv")).to_be_visible()


def test_the_reference_calls_the_api_under_the_prefix(page, visit, api):
    visit("./#/jobs")
    page.get_by_role("link", name="API", exact=True).click()
    page.get_by_text("/healthz", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{api.base_url}healthz") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.status == 200


def test_the_bare_prefix_leads_to_the_dashboard(api, direct):
    for client in (api, direct):
        response = client.get(client.base_url.join(PREFIX), follow_redirects=True)
        assert (response.status_code, response.url.path) == (200, f"{PREFIX}/")


def test_an_idle_connection_stays_open(idle):
    line, since = idle
    wait_until(lambda: time.monotonic() - since > UVICORNS_KEEP_ALIVE_SECONDS + 1)
    line.request("GET", "/healthz")
    assert line.getresponse().status == 200
