"""A caller who polls is sent only what has changed."""

from tests.api.calls import ENDLESS, QUICK, finish, first_snapshot, ok, submit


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
