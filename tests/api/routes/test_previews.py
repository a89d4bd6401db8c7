"""Reading an upload without storing it."""

import json

import pytest

from qprune.api.uploads.bodies import read_preview
from qprune.api.uploads.isolation import SUBPROCESS_BYTES, read_isolated
from qprune.api.uploads.multipart import Body, Part
from qprune.formats.tables.caps import NO_CAPS
from tests.api.calls import as_csv, binary, ok, problem, walk

BODY = binary(2, rows=60)
WIDE = {"id": range(60), "fold": [0, 1, 2] * 20, **BODY["predictions"], "label": BODY["labels"]}
ROLES = {"id": "id", "fold": "ignored", "m0": "model", "m1": "model", "label": "label"}


def form(columns, **options):
    files = {"predictions": ("oof.csv", as_csv(columns))}
    return {"files": files, "data": {"options": json.dumps(options)}}


def preview(api, columns, **options):
    return ok(api.post("/v1/datasets/preview", **form(columns, **options)))


def roles(answer):
    return {column["name"]: column["role"] for column in answer["columns"]}


def test_a_preview_tells_what_an_upload_would_make_and_stores_nothing(api):
    before = walk(api, "/v1/datasets")
    answer = preview(api, WIDE)
    assert walk(api, "/v1/datasets") == before
    dataset = ok(api.post("/v1/datasets", **form(WIDE)), 201)
    assert answer["dataset"] == {name: dataset[name] for name in answer["dataset"]}
    assert (answer["error"], answer["models"], roles(answer)) == (None, ["m0", "m1"], ROLES)
    assert answer["columns"][1]["first_values"] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("more", "options", "expected"),
    [
        (
            {},
            {"group_column": "FOLD", "ignore_columns": ["m1"]},
            {"fold": "group", "m1": "ignored"},
        ),
        ({"copy": BODY["labels"]}, {}, {"copy": "ignored"}),
    ],
)
def test_roles_follow_the_options_and_the_values(api, more, options, expected):
    assert roles(preview(api, WIDE | more, **options)) == ROLES | expected


def test_a_long_table_has_a_column_of_model_names(api):
    columns = {
        "id": [*range(60)] * 2,
        "model": ["m0"] * 60 + ["m1"] * 60,
        "label": BODY["labels"] * 2,
        "proba": WIDE["m0"] + WIDE["m1"],
    }
    answer = preview(api, columns)
    assert (roles(answer)["model"], answer["models"]) == ("model_name", ["m0", "m1"])


def test_a_refused_upload_has_its_error_and_its_columns(api):
    columns = WIDE | {"m1": ["", *WIDE["m1"][1:]]}
    answer = preview(api, columns)
    assert answer["error"] == problem(api.post("/v1/datasets", **form(columns)), 422)
    assert (answer["dataset"], roles(answer)) == (None, ROLES)


def test_a_large_json_body_is_previewed_in_a_subprocess(tmp_path):
    content = json.dumps(BODY).ljust(SUBPROCESS_BYTES).encode()
    with (tmp_path / "body").open("w+b") as file:
        body = Body("application/json", [Part("", None, 0, file.write(content))], file)
        answer = read_isolated(read_preview, NO_CAPS, body)
    assert (answer.dataset.rows, answer.models) == (60, ["m0", "m1"])
