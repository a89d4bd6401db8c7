"""Generated requests get no 500, and no answer that the OpenAPI document does not describe."""

import re

import hypothesis
import pytest
import requests
import schemathesis
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.api.calls import QUICK, binary, finish, ok, upload

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


def test_each_route_takes_the_query_that_it_documents_and_no_other(sales):
    for path, operations in ok(sales.get("/openapi.json"))["paths"].items():
        for method, operation in operations.items() if path.startswith("/v1/") else ():
            names = [p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"]
            detail = sales.request(method, path, params={"zzz": 1}).json()["detail"]
            assert sorted(re.findall(r"'(\w+)'", detail)) == sorted(["zzz", *names]), path


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_generated_requests_get_documented_answers(sales, mode):
    schema = schemathesis.openapi.from_dict(ok(sales.get("/openapi.json")))
    dataset = upload(sales, binary())
    job = finish(sales, dataset, project="generated", **QUICK)
    ids = {"dataset_id": dataset, "job_id": job["id"], "batch_id": dataset, "name": "generated"}
    operations = [result.ok() for result in schema.get_all_operations()]
    statuses = set()

    def exercise(operation):
        @hypothesis.seed(0)
        @hypothesis.settings(
            max_examples=30,
            deadline=None,
            database=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode), st.booleans())
        def send(case, real):
            # Generated ids alone would reach nothing but 404.
            if real:
                case.path_parameters = {name: ids[name] for name in case.path_parameters}
                if isinstance(case.body, dict) and "dataset_id" in case.body:
                    case.body["dataset_id"] = dataset
            if real and operation.method == "post":
                case.query.pop("wait", None)
            key = {"Authorization": sales.headers["authorization"]}
            response = case.call(base_url=str(sales.base_url), headers=key, session=session)
            case.validate_response(response, checks=CHECKS)
            statuses.add(response.status_code)

        send()

    with requests.Session() as session:
        session.trust_env = False
        for operation in sorted(
            operations, key=lambda operation: (operation.method == "delete", -len(operation.path))
        ):
            if mode.is_positive or operation.path.startswith(("/v1/jobs", "/v1/datasets")):
                exercise(operation)
    assert statuses >= ({200, 204, 404, 422} if mode.is_positive else {422})
