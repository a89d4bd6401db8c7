"""The service's description of itself, and its answers when a part of it is missing."""

import re

import pytest

from qprune.api import schemas
from qprune.api.errors.problems import Problem
from qprune.api.openapi.examples import EXAMPLES
from qprune.engine import results
from tests.api.calls import binary, ok, problem, submit, upload
from tests.deployments import serving
from tests.servers import Postgres, wait_until


def test_health_reports_the_deployment(api, request):
    mode = request.node.callspec.params["deployment"]
    assert ok(api.get("/healthz")) == {"status": "ok"}
    assert api.head("/healthz").status_code == api.head("/readyz").status_code == 200
    assert ok(api.get("/readyz")) == {
        "status": "ok",
        "database": "up",
        "mode": mode,
        "broker": "up" if mode == "distributed" else None,
        "workers": 1,
    }


def test_methods_lists_parameters_and_metrics(api):
    response = api.get("/v1/methods")
    assert set(ok(response)) >= {"methods", "metrics"}
    assert all(f'"{word}"' in response.text for word in ("eprl", "cooling", "roc_auc"))


def test_the_docs_page_loads_everything_from_the_server(api):
    page = api.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert "://" not in page
    assert assets
    assert {api.get(asset).status_code for asset in assets} == {200}


def test_every_body_has_a_schema_and_an_example(api):
    response = api.get("/openapi.json")
    document = ok(response)
    known = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', response.text)) <= set(known)
    files = document["paths"]["/v1/jobs/{job_id}/export"]["get"]["responses"].pop("200")
    assert len(files["content"]) == 3
    for operation in (item for path in document["paths"].values() for item in path.values()):
        for status, answer in operation["responses"].items():
            if status not in ("204", "304"):
                media_type = "application/problem+json" if status >= "400" else "application/json"
                name = answer["content"][media_type]["schema"]["$ref"].rpartition("/")[2]
                assert known[name]["examples"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_fits_its_schema(name):
    model = {**vars(results), **vars(schemas), "Problem": Problem}[name]
    assert set(EXAMPLES[name]) <= set(model.model_validate(EXAMPLES[name]).model_dump())


def test_the_example_requests_work(api):
    dataset = upload(api, EXAMPLES["DatasetBody"])
    ok(api.post("/v1/jobs", json=EXAMPLES["JobBody"] | {"dataset_id": dataset}), 202)
    job = ok(api.post("/v1/jobs?wait=60", json=EXAMPLES["JobWithDatasetBody"]), 202)
    answer = ok(api.post(f"/v1/jobs/{job['id']}/predict", json=EXAMPLES["PredictBody"]))
    assert answer["predictions"] == EXAMPLES["Predictions"]["predictions"]


def test_a_job_with_no_worker_stays_queued_until_it_is_cancelled(tmp_path, postgres, redis):
    settings = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
    with serving(tmp_path, **settings) as (_, api):
        path = f"/v1/jobs/{submit(api, upload(api, binary()))}"
        queued = ok(api.get(path))
        assert (queued["status"], queued["best"]) == ("queued", None)
        assert set(queued["progress"].values()) == {0}
        assert ok(api.get("/readyz"))["workers"] == 0
        for route in ("best", "result", "q-table"):
            response = api.get(f"{path}/{route}")
            problem(response, 409)
            assert response.headers["retry-after"]

        cancelled = ok(api.post(f"{path}/cancel"))
        assert (cancelled["status"], cancelled["best"]) == ("cancelled", None)
        never = api.get(f"{path}/best")
        assert "cancelled" in problem(never, 409)
        assert "retry-after" not in never.headers


def test_a_database_that_is_down_is_a_503_until_it_is_back(tmp_path, redis):
    with Postgres() as postgres:
        settings = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
        with serving(tmp_path, **settings) as (_, api):
            dataset = upload(api, binary())
            postgres.stop()
            for response in (
                api.get("/readyz"),
                api.get("/v1/jobs"),
                api.post("/v1/jobs", json=binary()),
            ):
                problem(response, 503)
                assert response.headers["retry-after"]
            ok(api.get("/healthz"))

            postgres.start()
            wait_until(lambda: api.get("/readyz").is_success)
            ok(api.get(f"/v1/datasets/{dataset}"))
