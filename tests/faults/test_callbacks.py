"""A callback outlives the server that should have sent it."""

import json
import signal

import pytest

from tests.api import calls
from tests.faults.service import Service
from tests.receivers import CALLBACKS_ON, SECRET, Receiver
from tests.servers import wait_until


@pytest.fixture(params=["embedded", "distributed"])
def service(request, tmp_path):
    settings = CALLBACKS_ON | {"webhook_timeout_seconds": 2}
    if request.param == "distributed":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
        settings["broker_url"] = request.getfixturevalue("redis").new_database()
    with Service(tmp_path, **settings) as service:
        yield service


def test_a_server_is_killed_between_a_jobs_end_and_its_delivery(service):
    with Receiver(status=None) as receiver:
        job = service.submit(callback_url=receiver.url, project="called")
        path = f"/v1/jobs/{job}"
        receiver.received()
        pending = service.api.get(path)
        assert calls.ok(pending)["delivery"]["status"] == "pending"
        service.signal_group(service.server, signal.SIGKILL)
        service.server.process.wait()

        receiver.status, unanswered = 204, len(receiver.requests)
        service.start_server()
        wait_until(lambda: "callback_delivered" in service.events(job), "the delivery")

    request = receiver.requests[unanswered]
    assert request.headers["webhook-id"] == receiver.requests[0].headers["webhook-id"]
    state = calls.ok(service.api.get(path, headers={"If-None-Match": pending.headers["etag"]}))
    assert (state["status"], state["delivery"]["status"]) == ("succeeded", "delivered")
    assert json.loads(request.body) | {"delivery": state["delivery"]} == state
    assert json.loads(request.body)["became_current"] is True
    assert SECRET.removeprefix("whsec_") not in service.server.output()
