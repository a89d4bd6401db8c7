"""A server calls only the hosts that its operator has listed, and signs for each tenant."""

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.api.calls import binary, ok, problem, upload
from tests.deployments import serving
from tests.receivers import CALLBACKS_ON, SECRET, Receiver


def test_a_job_with_a_callback_to_an_unlisted_host_is_refused(sales):
    dataset = upload(sales, binary())
    with Receiver() as receiver:
        answer = sales.post("/v1/jobs", json={"dataset_id": dataset, "callback_url": receiver.url})
    problem(answer, 422)
    assert "QPRUNE_WEBHOOK_HOSTS" in answer.text
    assert not ok(sales.get("/v1/jobs", params={"dataset_id": dataset}))["items"]
    assert not receiver.requests


def test_only_a_tenants_own_secrets_verify_its_callback(tmp_path, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    settings = CALLBACKS_ON | {"webhook_secret": f"whsec_{'A' * 32},{SECRET}"}
    with (
        Receiver(certificates=certificates) as receiver,
        serving(tmp_path, "--workers=1", api_keys="sales:s-key,risk:r-key", **settings) as (_, api),
    ):
        problem(api.get("/v1/callback-secrets"), 401)
        api.headers["Authorization"] = "Bearer r-key"
        others = ok(api.get("/v1/callback-secrets"))["secrets"]
        api.headers["Authorization"] = "Bearer s-key"
        own = ok(api.get("/v1/callback-secrets"))["secrets"]
        spec = {"dataset_id": upload(api, binary()), "callback_url": receiver.url}
        job = api.post("/v1/jobs", json=spec).json()
        request = receiver.received()[0]
    assert len({*own, *others}) == 4
    for secret in own:
        assert Webhook(secret).verify(request.body, dict(request.headers))["id"] == job["id"]
    for secret in (*others, SECRET):
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(request.body, dict(request.headers))


def test_a_server_without_keys_does_not_show_the_operators_secret(tmp_path):
    with serving(tmp_path, "--workers=1", **CALLBACKS_ON) as (_, api):
        answer = api.get("/v1/callback-secrets")
    problem(answer, 404)
    assert "Ask the operator" in answer.text
