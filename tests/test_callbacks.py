"""Which callbacks a server accepts, and how it signs them."""

import pytest
from pydantic import ValidationError

from qprune.callbacks import check_url, signed_headers, signing_keys, tls_context
from qprune.errors import InputError
from qprune.settings import Settings
from tests.receivers import SECRET

LISTED = Settings(webhook_hosts="Hooks.example, [::1]", webhook_secret=SECRET)


@pytest.mark.parametrize(
    "url", ["https://hooks.example/a?b", "HTTP://HOOKS.example.:81", "http://[::1]"]
)
def test_a_url_needs_its_host_to_be_listed(url):
    check_url(url, LISTED)
    with pytest.raises(InputError, match="callbacks are off"):
        check_url(url, Settings())


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://other.example/hooks.example", "QPRUNE_WEBHOOK_HOSTS"),
        ("https://sub.hooks.example", "QPRUNE_WEBHOOK_HOSTS"),
        ("https://me:word@hooks.example", "user name or password"),
        ("hooks.example/a", "not an http or https URL"),
        ("ftp://hooks.example", "not an http or https URL"),
        ("https://hooks.example:99999", "not an http or https URL"),
        ("https://hooks.example/\n", "not an http or https URL"),
        ("", "not an http or https URL"),
    ],
)
def test_any_other_url_is_refused_with_the_cause(url, cause):
    with pytest.raises(InputError, match=cause):
        check_url(url, LISTED)


@pytest.mark.parametrize(
    "secret", [None, SECRET[6:], "whsec_c2hvcnQ=", f"{SECRET[:-1]}!", f"{SECRET},whsec_c2hvcnQ="]
)
def test_a_bad_secret_is_refused_without_being_repeated(secret):
    with pytest.raises(ValidationError, match="QPRUNE_WEBHOOK_SECRET") as refusal:
        Settings(webhook_hosts="hooks.example", webhook_secret=secret)
    assert str(secret) not in str(refusal.value)


@pytest.mark.parametrize("hosts", ["*", "https://hooks.example", "hooks.example:443"])
def test_only_bare_hosts_can_be_listed(hosts):
    with pytest.raises(ValidationError, match="entry 1 is not a host"):
        Settings(webhook_hosts=hosts, webhook_secret=SECRET)


def test_the_signature_is_that_of_standard_webhooks_own_example():
    keys = Settings(webhook_secret="whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").webhook_keys
    body = b'{"test": 2432232314}'
    headers = signed_headers(keys, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_tenants_key_stays_what_its_receivers_hold():
    (key,) = signing_keys(Settings(webhook_secret=SECRET, api_keys="sales:a"), "sales")
    assert key.hex() == "9f940b22b6e7aaaf82df66e1788b07f683f9b03d770a7c1e53d665fecda95823"


def test_a_private_authority_adds_to_the_public_ones(certificates, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    public = len(tls_context().get_ca_certs())
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    assert len(tls_context().get_ca_certs()) == public + 1 > 50
