"""A server calls no host that its operator has not listed."""

from tests.api.calls import binary, ok, problem, upload
from tests.receivers import Receiver


def test_a_job_with_a_callback_to_an_unlisted_host_is_refused(sales):
    dataset = upload(sales, binary())
    with Receiver() as receiver:
        answer = sales.post("/v1/jobs", json={"dataset_id": dataset, "callback_url": receiver.url})
    problem(answer, 422)
    assert "QPRUNE_WEBHOOK_HOSTS" in answer.text
    assert not ok(sales.get("/v1/jobs", params={"dataset_id": dataset}))["items"]
    assert not receiver.requests
