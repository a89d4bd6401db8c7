"""A caller who polls is sent only what has changed, and changes only what it has seen."""

from uuid import uuid4

import pytest

from tests.api.calls import (
    ENDLESS,
    QUICK,
    at_once,
    binary,
    ended,
    finish,
    first_snapshot,
    ok,
    problem,
    submit,
    walk,
)


def test_an_unchanged_answer_is_a_304(api, dataset):
    job = finish(api, dataset, **QUICK)["id"]
    for route in ("", "/best", "/snapshots", "/result"):
        path = f"/v1/jobs/{job}{route}"
        tag = api.get(path).headers["etag"]
        again = api.get(path, headers={"If-None-Match": tag})
        assert (again.status_code, again.content, again.headers["etag"]) == (304, b"", tag)


def test_a_job_that_has_ended_since_is_sent_again(api, dataset):
    job = submit(api, dataset, **ENDLESS)
    first_snapshot(api, job)
    known = {"If-None-Match": api.get(f"/v1/jobs/{job}").headers["etag"]}
    ok(api.post(f"/v1/jobs/{job}/cancel?wait=60"))
    assert ok(api.get(f"/v1/jobs/{job}", headers=known))["status"] == "cancelled"


def test_a_change_needs_the_current_etag_if_it_names_any(api, dataset):
    project = f"/v1/projects/{(name := uuid4().hex)}"
    first = finish(api, dataset, project=name, **QUICK)["id"]
    fed = ended(api, ok(api.post(f"{project}/rows", json=binary(seed=1)), 202)["id"])
    for method, resource, route, body in (
        ("GET", project, "", None),
        ("POST", project, "/pin", None),
        ("DELETE", project, "/pin", None),
        ("POST", project, "/promote", {"job_id": first}),
        ("DELETE", project, f"/batches/{fed['dataset_id']}?wait=60", None),
        ("DELETE", project, "", None),
        ("DELETE", f"/v1/jobs/{first}", "", None),
        ("DELETE", f"/v1/datasets/{dataset}", "", None),
    ):
        path, tag = resource + route, api.get(resource).headers["etag"]
        for wrong in ('"other"', f"W/{tag}", ""):
            refused = api.request(method, path, json=body, headers={"If-Match": wrong})
            assert "If-Match" in problem(refused, 412)
        lines = [("If-Match", '"a"'), ("If-Match", f'"b", {tag}'), ("If-Match", '"c"')]
        done = api.request(method, path, json=body, headers=lines)
        assert done.is_success, done.text
    problem(api.delete(f"/v1/datasets/{dataset}", headers={"If-Match": "*"}), 404)


def test_a_submission_tests_the_etag_of_its_project(api, dataset):
    project = f"/v1/projects/{(name := uuid4().hex)}"

    def post(tag, **spec):
        body = {"dataset_id": dataset, **QUICK, **spec}
        return api.post("/v1/jobs?wait=60", json=body, headers={"If-Match": tag})

    problem(post("*", project=name), 412)
    problem(api.get(project), 404)
    assert "`project`" in problem(post("*"), 422)
    finish(api, dataset, project=name, **QUICK)
    seen = api.get(project).headers["etag"]
    ok(post(seen, project=name, max_members=2), 202)
    problem(post(seen, project=name, max_members=3), 412)
    assert len(walk(api, "/v1/jobs", dataset_id=dataset)) == 2
    assert ok(api.get(project))["spec"]["max_members"] == 2


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match", "If-Unmodified-Since"])
def test_no_write_ignores_a_precondition(embedded_client, header):
    api, refused = embedded_client, 0
    for path, operations in ok(api.get("/openapi.json"))["paths"].items():
        for method in operations.keys() - {"get"}:
            takes = [each["name"] for each in operations[method].get("parameters", ())]
            if header.lower() not in takes:
                assert header in problem(api.request(method, path, headers={header: "*"}), 422)
                refused += 1
    assert refused >= 6


def test_of_changes_at_once_with_one_etag_only_one_is_made(api, dataset):
    project = f"/v1/projects/{(name := uuid4().hex)}"
    finish(api, dataset, project=name, **QUICK)
    seen = {"If-Match": api.get(project).headers["etag"]}
    answers = at_once(8, lambda: api.post(f"{project}/pin", headers=seen).status_code)
    assert sorted(answers) == [200] + [412] * 7
    assert api.delete(project, headers={"If-Match": "*"}).status_code == 204
