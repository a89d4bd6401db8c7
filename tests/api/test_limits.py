"""What one caller may take of the server."""

import gzip
import json
import resource
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from qprune.api.uploads.admission import LARGE_BYTES
from qprune.engine.summary import summarise
from qprune.spec import Spec
from qprune.store import jobs
from qprune.store.datasets import create_dataset
from qprune.store.errors import TooManyJobsError
from tests.api.calls import (
    ENDLESS,
    QUICK,
    at_once,
    begin_post,
    binary,
    finish,
    ok,
    problem,
    submit,
    upload,
    walk,
    wide_csv,
)
from tests.deployments import serving
from tests.libraries import make_library
from tests.store.samples import new_dataset


def test_a_full_queue_is_a_429_but_not_for_a_repeat_or_another_tenant(sales, risk):
    body = {"dataset_id": upload(sales, binary()), **ENDLESS}
    for _ in range(3):
        ok(sales.post("/v1/jobs", json=body), 202)
    key = {"Idempotency-Key": "the last place"}
    repeats = at_once(6, lambda: sales.post("/v1/jobs", json=body, headers=key))
    [last] = {ok(response, 202)["id"] for response in repeats}

    datasets = walk(sales, "/v1/datasets")
    refused = sales.post("/v1/jobs", json=binary())
    assert "QPRUNE_MAX_UNFINISHED_JOBS" in problem(refused, 429)
    assert int(refused.headers["retry-after"]) > 0
    assert walk(sales, "/v1/datasets") == datasets
    submit(risk, upload(risk, binary()), **QUICK)

    ok(sales.post(f"/v1/jobs/{last}/cancel?wait=60"))
    ok(sales.post("/v1/jobs", json=body), 202)


def test_submissions_at_once_cannot_pass_the_quota(db):
    library = make_library()
    dataset = create_dataset(db, "sales", new_dataset(library)).id
    spec = Spec().resolved(summarise(library))

    def accepted():
        try:
            jobs.create_job(db, "sales", dataset, spec, max_unfinished=3)
        except TooManyJobsError:
            return False
        return True

    assert sum(at_once(16, accepted)) == 3
    assert len(jobs.list_jobs(db, "sales", limit=20).items) == 3


@pytest.mark.parametrize(("asked", "given"), [(None, 900), (10**6, 900), (60, 60)])
def test_a_job_s_spec_shows_the_server_s_time_limit(sales, asked, given):
    job = finish(sales, upload(sales, binary()), time_limit=asked, **QUICK)
    assert job["spec"]["time_limit"] == given


def test_a_job_that_would_not_fit_in_memory_is_refused_with_a_fix_that_works(sales):
    dataset = upload(sales, binary(models=60, rows=2500))
    body = {"dataset_id": dataset, "method": "stacking"}
    detail = problem(sales.post("/v1/jobs", json=body), 413)
    assert "QPRUNE_MAX_JOB_BYTES" in detail
    assert "`candidates`" in detail
    assert walk(sales, "/v1/jobs", dataset_id=dataset) == []
    submit(sales, dataset, method="stacking", candidates=["m1", "m2"])


def test_large_uploads_take_turns_and_small_ones_pass_them(sales):
    body = json.dumps(binary()).encode().ljust(3 * LARGE_BYTES)
    with begin_post(sales, "/v1/datasets", len(body), body[:-1]) as first:
        # By the end of these the server has read enough of the first to give it the one place.
        for _ in range(20):
            upload(sales, binary())
        with ThreadPoolExecutor(1) as pool:
            second = pool.submit(sales.post, "/v1/datasets", content=body)
            for _ in range(20):
                upload(sales, binary())
            assert not second.done()
            first.close()
            ok(second.result(), 201)


def test_a_full_disk_is_a_503_that_stores_nothing(tmp_path, postgres, redis):
    settings = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
    body = binary()
    # Both are too large to be held in memory: one as it arrives, one as it is unpacked.
    table = wide_csv(body) + b"\n" * 70_000_000
    uploads = [("oof.csv", table[:20_000_000]), ("oof.csv.gz", gzip.compress(table, 1))]
    with serving(tmp_path, max_upload_bytes=10**8, **settings) as (server, api):
        process = psutil.Process(server.process.pid)
        before = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (10**6, before[1]))
        for file in uploads:
            response = api.post("/v1/jobs", files={"predictions": file})
            assert "disk is full" in problem(response, 503)
            assert response.headers["retry-after"]
        assert walk(api, "/v1/datasets") == []
        upload(api, body)
