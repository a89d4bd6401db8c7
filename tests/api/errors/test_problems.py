"""Bad requests get a problem document that names the place, and leave nothing behind."""

import json
import re

import pytest

from tests.api.calls import binary, ok, post_json, problem, wide_csv
from tests.deployments import MAX_UPLOAD_BYTES

GOOD = binary(rows=30)
OOF = ("oof.csv", wide_csv(GOOD))
NAN = float("nan")


def with_model(values, name="odd"):
    return {"predictions": GOOD["predictions"] | {name: values}}


BAD_DATA = {
    "nan": (with_model([0.5] * 29 + [NAN]), "odd"),
    "lengths": (with_model([0.5] * 29), "29"),
    "unknown label": (
        {"labels": [*GOOD["labels"][1:], "maybe"], "options": {"classes": ["no", "yes"]}},
        "maybe",
    ),
    "single class": ({"labels": ["yes"] * 30}, "yes"),
    "unknown field": ({"lables": []}, "Did you mean 'labels'"),
    "unknown option": ({"options": {"tsak": "binary"}}, "Did you mean 'task'"),
    "nan cost": ({"options": {"costs": {"m0": NAN}}}, "m0"),
    "text for predictions": ({"predictions": "oof.csv"}, "predictions must be an object"),
    "text for a model": (with_model("oof.csv"), "'odd'] must be a list"),
    "text for labels": ({"labels": "labels.csv"}, "labels must be a list"),
    "nul in a model": (with_model([0.5] * 30, "a\0b"), r"\x00"),
    "nul in a name": ({"options": {"name": "a\0b"}}, "options.name"),
    "lone surrogate": ({"options": {"name": "a\udc00"}}, "column"),
}
BAD_SPECS = {
    "unknown model": ({"include": ["m9"]}, "m9"),
    "unknown metric": ({"metric": "acuracy"}, "'accuracy'"),
    "unfit metric": ({"metric": "rmse"}, "'accuracy'"),
    "unknown method": ({"method": "magic"}, "'eprl'"),
    "unknown parameter": ({"params": {"epochs": 3}}, "epochs"),
    "unknown field": ({"max_member": 3}, "Did you mean 'max_members'"),
    "nan limit": ({"max_cost": NAN}, "max_cost"),
    "nan parameter": ({"params": {"gamma": NAN}}, "gamma"),
    "no room": ({"max_members": 1, "include": ["m0", "m1"]}, "max_members"),
    "no budget": ({"max_cost": 0.5}, "max_cost"),
    "nul in a name": ({"name": "a\0"}, r"\x00"),
}
BAD_FORMS = {
    "no predictions": ([("labels", OOF)], "'predictions'"),
    "path without @": ([("predictions", (None, "oof.csv"))], "@"),
    "unknown field": ([("prediction", OOF)], "Did you mean 'predictions'"),
    "loose spec": ([("predictions", OOF), ("seed", (None, "1"))], "'job'"),
    "two labels": ([("predictions", OOF), ("labels", OOF), ("labels", OOF)], "2 parts"),
    "job is no JSON": ([("predictions", OOF), ("job", (None, "{seed: 1}"))], "job is not valid"),
    "empty file": ([("predictions", ("oof.csv", b""))], "oof.csv"),
}
FORM = "multipart/form-data; boundary=b"
PART = b'--b\r\nContent-Disposition: form-data; name="predictions"; filename="oof.csv"\r\n\r\n'
BAD_BYTES = {
    "empty": ("application/json", b"", 422, "empty"),
    "cut JSON": ("application/json", json.dumps(GOOD)[:-9], 422, "line 1"),
    "a list": ("application/json", b"[1]", 422, "object"),
    "deep JSON": ("application/json", b"[" * 5000, 422, "recursion"),
    "a model twice": ("application/json", b'{"predictions": {"a": [], "a": []}}', 422, '"a"'),
    "no boundary": ("multipart/form-data", b"x", 422, "boundary"),
    "no form": (FORM, b"not a form", 422, "multipart"),
    "cut form": (FORM, PART + OOF[1], 422, "closing boundary"),
    "nameless part": (FORM, b"--b\r\nA: b\r\n\r\nx\r\n--b--\r\n", 422, "no name"),
    "other type": ("application/xml", b"<a/>", 415, "application/json"),
}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


@pytest.fixture
def nothing_stored(api, dataset):
    def newest():
        return [
            [item["id"] for item in ok(api.get(path, params={"limit": 1}))["items"]]
            for path in ("/v1/datasets", "/v1/jobs")
        ]

    before = newest()
    yield
    assert newest() == before


@pytest.mark.usefixtures("nothing_stored")
class TestRefused:
    @cases(BAD_DATA)
    def test_bad_data(self, api, case):
        change, named = case
        for path in ("/v1/datasets", "/v1/jobs"):
            assert named in problem(post_json(api, path, GOOD | change), 422)

    @cases(BAD_SPECS)
    def test_a_bad_spec(self, api, dataset, case):
        spec, named = case
        for response in (
            post_json(api, "/v1/jobs", {"dataset_id": dataset, **spec}),
            post_json(api, "/v1/jobs", GOOD | {"job": spec}),
            api.post("/v1/jobs", files={"predictions": OOF, "job": (None, json.dumps(spec))}),
        ):
            assert named in problem(response, 422)

    @cases(BAD_FORMS)
    def test_a_bad_form(self, api, case):
        files, named = case
        assert named in problem(api.post("/v1/jobs", files=files), 422)

    @cases(BAD_BYTES)
    def test_an_unreadable_body(self, api, case):
        media_type, content, status, named = case
        response = api.post("/v1/jobs", content=content, headers={"content-type": media_type})
        assert named in problem(response, status)

    def test_a_job_with_no_data_or_with_two(self, api, dataset):
        assert "dataset_id" in problem(api.post("/v1/jobs", json={}), 422)
        assert "both" in problem(api.post("/v1/jobs", json=GOOD | {"dataset_id": dataset}), 422)
        assert "ds_x" in problem(api.post("/v1/jobs", json={"dataset_id": "ds_x"}), 404)

    def test_a_bad_query_beside_good_data(self, api):
        assert "wait" in problem(api.post("/v1/jobs?wait=61", json=GOOD), 422)

    @pytest.mark.parametrize("declared", [True, False])
    def test_a_body_past_the_limit(self, api, declared):
        body = PART + b"0" * MAX_UPLOAD_BYTES
        content = body if declared else iter([body])
        response = api.post("/v1/datasets", content=content, headers={"content-type": FORM})
        assert "QPRUNE_MAX_UPLOAD_BYTES" in problem(response, 413)


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("/v1/jobs?status=done", "'succeeded'"),
        ("/v1/jobs?limit=0", "limit"),
        ("/v1/jobs?cursor=nonsense", "cursor"),
        ("/v1/jobs?state=running", "Did you mean 'status'"),
        ("/v1/jobs?dataset_id=%00", "query"),
        ("/v1/datasets?cursor=" + "9" * 30, "cursor"),
        ("/v1/jobs/a%00b", "path"),
        ("/v1/jobs/a?wait=nan", "wait"),
        ("/v1/jobs/a/snapshots?after=" + "9" * 30, "after"),
        ("/v1/jobs/a/q-table?cursor=-1", "cursor"),
    ],
)
def test_a_bad_address_is_named(api, url, named):
    assert named in problem(api.get(url), 422)


@pytest.mark.parametrize("name", ["nothing", "%ED%A0%80"])
def test_every_route_answers_404_for_an_unknown_id(api, name):
    paths = ok(api.get("/openapi.json"))["paths"]
    routes = [(method, path) for path in paths if "{" in path for method in paths[path]]
    assert len(routes) == 22
    for method, path in routes:
        body = {"job_id": "job_0"} if path.endswith("promote") else None
        problem(api.request(method, re.sub("{.*?}", name, path), json=body), 404)


def test_unknown_routes_and_methods_are_problems_too(api):
    assert "/docs" in problem(api.get("/v2/jobs"), 404)
    response = api.put("/v1/jobs")
    problem(response, 405)
    assert response.headers["allow"] == "GET, HEAD, POST"
    assert api.put("/static-offline-docs/favicon.png").headers["allow"] == "GET, HEAD"
