"""What an operator sees of a real server: request ids, logs, metrics and readiness."""

import json
import signal
import socket

import httpx
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.calls import binary, finish, ok, problem, submit, upload
from tests.deployments import serving
from tests.servers import Postgres, Redis, wait_until

KEY = "a-key-that-stays-out-of-logs"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("observed")
    with serving(folder, "--workers=1", api_keys=f"acme:{KEY}") as (server, api):
        api.headers["Authorization"] = f"Bearer {KEY}"
        yield server, api


def records(server, **fields):
    """The records with these fields, once there are any."""

    def look():
        lines = server.output().split("\n")[:-1]
        parsed = [json.loads(line) for line in lines if not line.startswith("qprune listens on")]
        return [record for record in parsed if fields.items() <= record.items()]

    return server.wait_for(look, f"a record with {fields}")


def scrape(api):
    """Each sample's value, by its name followed by its labels' values."""
    response = httpx.get(api.base_url.join("/metrics"), trust_env=False, timeout=60)
    assert response.status_code == 200
    return {
        " ".join([sample.name, *dict(sorted(sample.labels.items())).values()]): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def test_a_sane_request_id_comes_back_and_any_other_is_replaced(service):
    _, api = service

    def answered(given):
        return api.get("/healthz", headers={"X-Request-ID": given}).headers["x-request-id"]

    assert answered("trace-1:a.b") == "trace-1:a.b"
    made = {answered(given) for given in ("", "two words", "x" * 129, '"<b>', b"\xff")}
    assert len(made) == 5
    assert all(len(text) == 16 and text.isalnum() for text in made)


def test_a_job_is_followed_from_its_request_to_its_worker(service):
    server, api = service
    response = api.post("/v1/jobs?wait=60", json=binary(), headers={"X-Request-ID": "mine"})
    job = ok(response, 202)["id"]
    (record,) = records(server, request_id="mine", logger="qprune.api.access")
    assert (record["message"], record["status"]) == ("POST /v1/jobs", 202)
    assert (record["job_id"], record["tenant"]) == (job, "acme")
    assert records(server, job_id=job, logger="qprune_worker.runner")


def test_a_refusal_is_logged_without_the_key_or_the_query(service):
    server, api = service
    headers = {"Authorization": "Bearer mistyped"}
    response = api.get(f"/v1/jobs/{KEY}%0Anext?token=mistyped", headers=headers)
    (record,) = records(server, request_id=response.headers["x-request-id"])
    assert (record["message"], record["status"]) == ("GET /v1/jobs/***\nnext", 401)
    assert KEY not in server.output()
    assert "mistyped" not in server.output()


def test_metrics_count_by_route_and_show_nothing_of_a_tenant(service):
    server, api = service
    job = finish(api, upload(api, binary()))["id"]
    ok(api.get(f"/v1/jobs/{job}/best"))
    before = scrape(api)
    assert api.delete(f"/v1/jobs/{job}").status_code == 204
    problem(api.get(f"/v1/jobs/{job}/best"), 404)
    problem(api.request("PURGE", "/acme"), 404)
    after = scrape(api)

    requests = "qprune_request_duration_seconds_count"
    assert after[f"{requests} GET /v1/jobs/{{job_id}}/best 200"] == 1
    assert after[f"{requests} GET /v1/jobs/{{job_id}}/best 404"] == 1
    assert after[f"{requests} other other 404"] == 1
    succeeded = "qprune_job_duration_seconds_count succeeded"
    assert after[succeeded] == before[succeeded] >= 1
    assert (after["qprune_workers"], after["qprune_database_up"]) == (1, 1)
    assert not [name for name in after if "acme" in name or job in name]
    assert "GET /metrics" not in server.output()


def test_probes_tell_the_truth_through_each_failure_and_the_shutdown(tmp_path):
    with Postgres() as postgres, Redis() as redis:
        settings = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
        with serving(tmp_path, **settings) as (server, api):
            submit(api, upload(api, binary()))
            ready, figures = ok(api.get("/readyz")), scrape(api)
            assert (ready["status"], ready["broker"], ready["workers"]) == ("degraded", "up", 0)
            assert (figures["qprune_jobs_queued"], figures["qprune_workers"]) == (1, 0)
            assert figures["qprune_oldest_queued_seconds"] > 0

            redis.stop()
            ready, figures = ok(api.get("/readyz")), scrape(api)
            assert (ready["status"], ready["broker"]) == ("degraded", "down")
            assert figures["qprune_broker_up"] == 0
            assert "qprune_workers" not in figures
            redis.start()

            with postgres.frozen():
                assert "database" in problem(api.get("/readyz"), 503)
                figures = scrape(api)
                assert (figures["qprune_database_up"], figures["qprune_broker_up"]) == (0, 1)
                assert "qprune_jobs_queued" not in figures
                ok(api.get("/healthz"))
                assert "database" in problem(api.get("/v1/jobs"), 503)
            wait_until(lambda: api.get("/readyz").is_success)

            with psycopg.connect(settings["database_url"]) as connection:
                connection.execute("ALTER TABLE datasets RENAME TO mislaid")
            crash = api.get("/v1/datasets")
            problem(crash, 500)
            (record,) = records(server, request_id=crash.headers["x-request-id"], level="error")
            assert "UndefinedTable" in record["exception"]

            assert_unready_while_a_request_ends(server, api)


def assert_unready_while_a_request_ends(server, api):
    def refused():
        try:
            api.get("/readyz")
        except httpx.TransportError as error:
            return isinstance(error, httpx.ConnectError)
        return False

    with socket.create_connection((api.base_url.host, api.base_url.port), 60) as slow:
        slow.sendall(
            b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 2\r\nExpect: 100-continue\r\n\r\n"
        )
        assert b" 100 " in slow.recv(1000)
        server.process.send_signal(signal.SIGTERM)
        wait_until(refused)
        slow.sendall(b"{}")
        assert b" 422 " in slow.recv(1000)
