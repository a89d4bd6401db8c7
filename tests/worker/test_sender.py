"""Callbacks, from a real database to receivers on loopback."""

import json
import re
import time
from email.utils import formatdate
from pathlib import Path

import pytest
import sqlalchemy as sa
from standardwebhooks import Webhook

from qprune.settings import Settings
from qprune.store.deliveries import MAX_ATTEMPTS, Failure, due_callbacks, record_attempt
from qprune.store.endings import end_job
from qprune.store.jobs import cancel_job, delete_job, get_job
from qprune.store.tables import deliveries
from qprune_worker.sender import sending_callbacks
from tests.receivers import CALLBACKS_ON, SECRET, Receiver
from tests.servers import wait_until
from tests.store.samples import TENANT, contents, submit


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def sending(db, **settings):
    return sending_callbacks(db, Settings(**CALLBACKS_ON | settings))


def ended(db, url):
    return cancel_job(db, TENANT, submit(db, callback_url=url).id)


def attempted(db, job, times=1):
    def state():
        return get_job(db, TENANT, job.id).delivery

    wait_until(lambda: state().attempts >= times, "an attempt")
    return state()


def test_the_job_arrives_and_the_manuals_snippet_verifies_it(db, receiver):
    page = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    manual = {}
    exec(re.search(r"```python\n(import base64.*?)```", page, re.DOTALL)[1], manual)
    job = ended(db, f"{receiver.url}/hook?week=3")
    with sending(db, webhook_secret=f"whsec_{'A' * 32},{SECRET}"):
        assert attempted(db, job).model_dump() == {
            "status": "delivered",
            "attempts": 1,
            "error": None,
        }
    (request,) = receiver.requests
    assert (request.path, request.body.decode()) == ("/hook?week=3", job.model_dump_json())
    assert manual["is_from_qprune"](SECRET, request.headers, request.body)
    assert not manual["is_from_qprune"](SECRET, request.headers, request.body + b" ")
    assert "deliveries" not in contents(db)


def test_a_callback_is_queued_only_if_the_jobs_end_commits(db, receiver):
    job = submit(db, callback_url=receiver.url)
    with db.write() as connection:
        end_job(connection, job.id, error="undone")
        connection.rollback()
    assert ended(db, None).delivery is None
    assert get_job(db, TENANT, job.id).delivery is None
    assert not due_callbacks(db, 1)
    with db.write() as connection:
        end_job(connection, job.id, error="broken")
    with sending(db):
        assert json.loads(receiver.received()[0].body)["error"] == "broken"


def test_a_refused_callback_is_repeated_with_the_same_id(db, receiver):
    receiver.status = 503
    job = ended(db, receiver.url)
    with sending(db):
        state = attempted(db, job)
        assert (state.status, state.error) == ("pending", "The receiver answered 503.")
        receiver.status = 200
        wait_until(lambda: attempted(db, job).status == "delivered")
    assert [r.headers["webhook-id"] for r in receiver.requests[:2]] == [job.id] * 2


def test_the_waits_grow_until_the_delivery_has_failed(db, receiver):
    job, waits = ended(db, receiver.url), []
    for _ in range(MAX_ATTEMPTS):
        (callback,) = due_callbacks(db, 1)
        before = time.time()
        record_attempt(db, callback, Failure("refused"))
        with db.write() as connection:
            if due_at := connection.scalar(sa.select(deliveries.c.due_at)):
                waits.append(due_at.timestamp() - before)
            connection.execute(sa.update(deliveries).values(due_at=db.now(-1)))
    assert len(waits) == MAX_ATTEMPTS - 1
    assert all(wait >= min(2**n, 3600) for n, wait in enumerate(waits))
    assert max(waits[12:]) - min(waits[12:]) > 100  # These are an hour each, but for the jitter.
    assert attempted(db, job).status == "failed"


def test_a_410_ends_the_attempts(db, receiver):
    receiver.status = 410
    job = ended(db, receiver.url)
    with sending(db):
        state = attempted(db, job)
    assert (state.status, state.attempts) == ("failed", 1)
    assert "deliveries" not in contents(db)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("600", 600), (None, 600), ("9" * 400, 86400), ("soon", 1), ("1 Jan 99999 00:00 GMT", 1)],
    ids=["seconds", "date", "huge", "word", "no such year"],
)
def test_retry_after_sets_the_wait(db, receiver, header, seconds):
    job, before = ended(db, receiver.url), time.time()
    receiver.status = 429
    receiver.retry_after = header or formatdate(before + seconds + 1, usegmt=True)
    with sending(db):
        attempts = attempted(db, job).attempts
    with db.read() as connection:
        due_at = connection.scalar(sa.select(deliveries.c.due_at)).timestamp()
    assert before + seconds <= due_at <= time.time() + 1.2 * (seconds + 2**attempts)


def test_https_needs_a_trusted_authority_and_each_secret_signs(db, certificates, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    new = "whsec_" + "A" * 32
    with Receiver(certificates=certificates) as receiver:
        job = ended(db, receiver.url)
        with sending(db):
            assert "CERTIFICATE_VERIFY_FAILED" in attempted(db, job).error
        monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
        with sending(db, webhook_secret=f"{new}, {SECRET}"):
            request = receiver.received()[0]
    for secret in (new, SECRET):
        assert Webhook(secret).verify(request.body, dict(request.headers))["id"] == job.id


def test_a_redirect_is_not_followed_and_no_proxy_is_used(db, receiver, monkeypatch):
    receiver.status = 307
    job = ended(db, f"{receiver.url}/hook")
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        with sending(db):
            assert "Redirects are not followed" in attempted(db, job).error
    assert {request.path for request in receiver.requests} == {"/hook"}
    assert not proxy.requests


def test_a_host_that_is_no_longer_listed_gets_nothing(db, receiver):
    job = ended(db, receiver.url)
    with sending(db, webhook_hosts="hooks.example"):
        assert "QPRUNE_WEBHOOK_HOSTS" in attempted(db, job).error
    assert not receiver.requests


def test_endless_headers_meet_the_deadline(db, receiver):
    job = ended(db, f"{receiver.url}/endless-headers")
    with sending(db, webhook_timeout_seconds=0.3):
        assert attempted(db, job).error == "The receiver did not answer within 0.3 s."


def test_the_answers_body_is_not_read(db, receiver):
    receiver.status = 200
    job = ended(db, f"{receiver.url}/endless-body")
    with sending(db):
        assert attempted(db, job).status == "delivered"


def test_a_hanging_receiver_delays_nobody_else_and_a_stop_hands_its_callbacks_back(db, receiver):
    with Receiver() as other:
        for n in range(40):
            ended(db, f"{receiver.url}/hang")
            ended(db, f"{other.url}/hang/{n}")
        with sending(db, webhook_timeout_seconds=3600):
            receiver.received(8)
            other.received(32)
            assert attempted(db, ended(db, f"{receiver.url}/quick")).status == "delivered"
            assert (len(receiver.requests), len(other.requests)) == (9, 32)
    assert [callback.attempts for callback in due_callbacks(db, 100)] == [0] * 80


def test_two_servers_send_each_callback_once(db, receiver):
    jobs = [ended(db, receiver.url) for _ in range(12)]
    delete_job(db, TENANT, jobs.pop().id)
    with sending(db), sending(db):
        for job in jobs:
            attempted(db, job)
    assert sorted(r.headers["webhook-id"] for r in receiver.requests) == [job.id for job in jobs]
