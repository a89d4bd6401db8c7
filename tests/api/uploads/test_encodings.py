"""A gzipped body is read as if it had come plain, within the same limit."""

import asyncio
import gzip
import json

import httpx
import pytest
from starlette.datastructures import Headers

from qprune.api.uploads.encodings import decoded
from tests.api.calls import QUICK, as_csv, binary, finish, ok, problem, upload, wide_csv
from tests.deployments import MAX_UPLOAD_BYTES

JSON = json.dumps(binary()).encode()
PACKED = gzip.compress(JSON, mtime=0)


@pytest.fixture
def api(embedded_client):
    return embedded_client


def post(api, content, encoding="gzip", path="/v1/datasets", **headers):
    headers = {"content-type": "application/json", "content-encoding": encoding, **headers}
    return api.post(path, content=content, headers=headers)


def test_json_forms_and_bare_files_may_be_gzipped(api):
    dataset = upload(api, binary())
    models = ok(api.get(f"/v1/datasets/{dataset}"))["models"]
    for content, encoding in ((PACKED, "gzip"), (PACKED, "X-Gzip"), (JSON, "identity")):
        assert ok(post(api, content, encoding), 201)["models"] == models
    form = httpx.Request("POST", "/", files={"predictions": ("oof.csv", wide_csv(binary()))})
    kind = {"content-type": form.headers["content-type"]}
    assert ok(post(api, gzip.compress(form.read()), **kind), 201)["models"] == models

    path = f"/v1/jobs/{finish(api, dataset, **QUICK)['id']}/predict"
    rows, kind = as_csv(binary()["predictions"]), {"content-type": "text/csv"}
    plain = ok(api.post(path, content=rows, headers=kind))
    assert ok(post(api, gzip.compress(rows), path=path, **kind)) == plain


def test_a_promotion_is_read_like_any_other_body(api):
    job = finish(api, upload(api, binary()), project="gzipped", **QUICK)["id"]
    path, field = "/v1/projects/gzipped/promote", f'"job_id": "{job}"'
    assert ok(post(api, gzip.compress(f"{{{field}}}".encode()), path=path))["job_id"] == job
    assert "job_id" in problem(post(api, f"{{{field}, {field}}}", "identity", path), 422)


def test_a_repeat_may_be_compressed_differently(api):
    key = {"idempotency-key": "compressed"}
    assert ok(post(api, PACKED, **key), 201) == ok(post(api, JSON, "identity", **key), 201)


def test_the_limit_applies_to_the_decompressed_body(api):
    ok(post(api, gzip.compress(JSON.ljust(MAX_UPLOAD_BYTES))), 201)
    refused = post(api, gzip.compress(JSON.ljust(MAX_UPLOAD_BYTES + 1)))
    assert problem(refused, 413).startswith("Decompressed")


@pytest.mark.parametrize(
    ("content", "encoding", "words"),
    [
        (PACKED[:-8] + bytes(8), "gzip", "not valid gzip"),
        (PACKED + b"more", "gzip", "not valid gzip"),
        (JSON, "gzip", "not valid gzip"),
        (PACKED[:-1], "gzip", "cut short"),
        (PACKED, "identity", "Add the header 'Content-Encoding: gzip'"),
    ],
    ids=["wrong checksum", "trailing bytes", "plain", "truncated", "undeclared"],
)
def test_a_body_that_belies_its_header_is_explained(api, content, encoding, words):
    assert words in problem(post(api, content, encoding), 422)


@pytest.mark.parametrize("encoding", ["br", "deflate", "zstd", "gzip, gzip", "utf-8"])
def test_another_encoding_is_a_415_that_names_gzip(api, encoding):
    response = post(api, PACKED, encoding)
    assert repr(encoding) in problem(response, 415)
    assert response.headers["accept-encoding"] == "gzip"


@pytest.mark.parametrize("step", [1, 7, 1 << 20])
def test_members_come_whole_and_in_small_pieces_however_the_body_is_cut(step):
    members = [bytes(3 << 20), b"", b"end"]
    packed = b"".join(map(gzip.compress, members))

    async def chunks():
        for start in range(0, len(packed), step):
            yield packed[start : start + step]

    async def read():
        return [p async for p in decoded(Headers({"content-encoding": "gzip"}), chunks())]

    pieces = asyncio.run(read())
    assert b"".join(pieces) == b"".join(members)
    assert max(map(len, pieces)) < 1 << 20
