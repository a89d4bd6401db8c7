"""Where a job's callback may go, and how it is signed (https://www.standardwebhooks.com)."""

import base64
import hmac
import os
import ssl

import httpx

from qprune.errors import InputError
from qprune.settings import Settings


def check_url(url: str, settings: Settings) -> None:
    """Refuse a URL that this server may not call. No error repeats more of it than the host."""
    if not settings.callback_hosts:
        raise InputError(
            "callback_url: callbacks are off on this server. Leave it out, or have the operator "
            "set QPRUNE_WEBHOOK_HOSTS and QPRUNE_WEBHOOK_SECRET."
        )
    try:
        # The library that sends, so that the host checked is the host called.
        parsed = httpx.Request("POST", url).url
    except (httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL()
    has_valid_port = parsed.port is None or 0 < parsed.port < 2**16
    if parsed.scheme not in ("http", "https") or not parsed.raw_host or not has_valid_port:
        raise InputError(
            "callback_url is not an http or https URL. Give one such as https://example.com/qprune."
        )
    if parsed.userinfo:
        raise InputError(
            "callback_url holds a user name or password. Remove it, and have the receiver verify "
            "the webhook-signature header instead."
        )
    host = parsed.raw_host.decode()
    if host.lower().removesuffix(".") not in settings.callback_hosts:
        raise InputError(
            f"callback_url: this server may not call the host {host!r}. Use another, or have the "
            "operator add it to QPRUNE_WEBHOOK_HOSTS."
        )


def tls_context() -> ssl.SSLContext:
    """Trusts the public authorities, and also those in SSL_CERT_FILE and SSL_CERT_DIR."""
    context = httpx.create_ssl_context(trust_env=False)
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    try:
        if file or folder:
            context.load_verify_locations(file or None, folder or None)
    except OSError as error:
        raise InputError(
            f"The server cannot read certificates from SSL_CERT_FILE: {error.strerror}. "
            "Point it at a PEM file, or unset it."
        ) from error
    return context


def signing_keys(settings: Settings, tenant: str) -> list[bytes]:
    """A tenant's own key for each of the operator's. Without API keys, the operator's own."""
    if not settings.api_keys:
        return settings.webhook_keys
    # Receivers hold the results, so this formula must never change.
    name = f"qprune tenant:{tenant}".encode()
    return [hmac.digest(key, name, "sha256") for key in settings.webhook_keys]


def signed_headers(keys: list[bytes], event_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """The headers by which a receiver that has any of the keys knows who sent a body, and when."""
    signed = f"{event_id}.{timestamp}.".encode() + body
    signatures = [base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys]
    return {
        "webhook-id": event_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }
