"""A released client can read what today's server answers, also once that has more fields."""

import jsonschema_rs
import pytest

from tests.api.calls import binary, multiclass, regression
from tests.deployments import embedded
from tests.releases.fixtures import RELEASES, load


def get(api, path, **query):
    return api.get(path, params=query).raise_for_status().json()


def post(api, path, body, **query):
    return api.post(path, json=body, params=query).raise_for_status().json()


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize("body", [binary, multiclass, regression])
def test_answers_fit_the_released_clients_schemas(release, servers, body):
    api, schemas = servers(release, "sqlite"), load(release / "client_schemas.json")

    def check(kind, answer):
        # A job's schema has one closed `Recipe` for `spec` and `best`, but the client refuses
        # unknown fields only in `spec`. `best` is checked on its own.
        if kind == "job":
            answer = answer | {"best": None}
        jsonschema_rs.validate(schemas[kind], answer)

    dataset = post(api, "/v1/datasets", body())
    (catalogue,) = load(release / "openapi.json")["components"]["schemas"]["Catalogue"]["examples"]
    methods = {method["name"]: method["params"] for method in catalogue["methods"]}

    def run(**spec):
        job = post(api, "/v1/jobs", {"dataset_id": dataset["id"], **spec})
        check("job", job)
        job = get(api, f"/v1/jobs/{job['id']}", wait=60)
        assert job["status"] == "succeeded"
        assert job["spec"]["params"].keys() <= methods[job["spec"]["method"]]["properties"].keys()
        for kind in ("best", "snapshots", "result"):
            check(kind, get(api, f"/v1/jobs/{job['id']}/{kind}"))
        return job

    ended = {method: run(method=method) for method in methods}
    run(continue_from=ended["auto"]["id"], params={"episodes": 400})
    # The released client sends a recipe's fields as far as it knows them.
    known = schemas["spec"]["$defs"]["Recipe"]["properties"]
    run(baseline={k: v for k, v in ended["auto"]["best"]["ensemble"].items() if k in known})
    check("dataset", dataset)
    check("datasets", get(api, "/v1/datasets"))
    page = get(api, "/v1/jobs", limit=100)
    check("jobs", page | {"items": [job | {"best": None} for job in page["items"]]})


PRETEND = """
from qprune.engine.compatibility import FIRST_RELEASE

FIRST_RELEASE["Spec"] -= {"seed", "metric"}
FIRST_RELEASE["params of eprl"] -= {"gamma", "combiner"}
FIRST_RELEASE["Options"] -= {"id_column", "values"}
FIRST_RELEASE["Recipe"] -= {"threshold", "reach"}
"""
EPRL = {"method": "eprl", "params": {"episodes": 20}}


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    """A server to which the fields in `PRETEND` are newer than the first release."""
    folder = tmp_path_factory.mktemp("newer")
    (folder / "sitecustomize.py").write_text(PRETEND)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=":")
        with embedded(folder) as api:
            patch.undo()
            yield api


def stored_job(api, body):
    """The job as it is read back, which every route must show alike."""
    created = post(api, "/v1/jobs", body)
    job = get(api, f"/v1/jobs/{created['id']}", wait=60)
    assert job["status"] == "succeeded"
    assert job["spec"] == created["spec"] == get(api, "/v1/jobs")["items"][0]["spec"]
    return job


def test_a_newer_spec_field_is_answered_only_if_the_caller_set_it(newer):
    silent = stored_job(newer, {**binary(), "job": EPRL})
    assert not {"seed", "metric"} & silent["spec"].keys()
    assert silent["spec"]["params"].keys() == {"episodes", "temperature", "cooling"}
    assert silent["best"]["ensemble"]["combiner"] == "vote"  # The worker got what is not shown.

    spec = {"method": "eprl", "seed": 0, "params": {"episodes": 20, "gamma": 0.9}}
    explicit = stored_job(newer, {**binary(), "job": spec})
    assert explicit["spec"] == silent["spec"] | {
        "seed": 0,
        "params": silent["spec"]["params"] | {"gamma": 0.9},
    }

    for parent in (silent, explicit):
        body = {"dataset_id": parent["dataset_id"], "continue_from": parent["id"]}
        child = stored_job(newer, body)
        assert child["spec"] == parent["spec"] | {"continue_from": parent["id"]}


def test_a_newer_field_of_a_baseline_is_answered_only_if_it_has_a_value(newer):
    first = stored_job(newer, {**binary(), "job": {"method": "best_single", "metric": "f1"}})
    recipe = first["best"]["ensemble"]
    job = stored_job(newer, {"dataset_id": first["dataset_id"], "baseline": recipe})
    left_out = recipe.keys() - job["spec"]["baseline"].keys()
    assert left_out == {"reach", "error_costs", "quantiles", "source"}


def test_a_newer_option_is_answered_only_if_the_caller_set_it(newer):
    body = binary()
    body["predictions"] = {k: [9 * p - 4 for p in v] for k, v in body["predictions"].items()}
    for options in ({}, {"values": "logits", "id_column": None}):
        created = post(newer, "/v1/datasets", {**body, "options": options})
        assert created == get(newer, f"/v1/datasets/{created['id']}")
        assert created["options"].keys() & {"values", "id_column"} == options.keys()
        # These would pass for probabilities, had the server not stored that they are logits.
        job = stored_job(newer, {"dataset_id": created["id"], "method": "best_single"})
        rows = {"predictions": {model: [0.0] for model in body["predictions"]}}
        answer = post(newer, f"/v1/jobs/{job['id']}/predict", rows)
        assert answer["probabilities"] == [[0.5, 0.5]]
