"""Where a job's callback may go, and how it is signed (https://www.standardwebhooks.com)."""

import base64
import hmac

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


def signed_headers(key: bytes, event_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """The headers by which a receiver knows who sent a body, and when."""
    digest = hmac.digest(key, f"{event_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": event_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
