"""The check at start that tells a broker URL which cannot work from a Redis that is down."""

import socket
import ssl
from typing import Any

import redis
from redis.exceptions import NoPermissionError

from qprune.errors import InputError
from qprune.settings import Settings
from qprune_worker.broker import address, parse_broker_url

_ALERT_SECONDS = 1
_REFUSED_LOGIN = redis.AuthenticationError | NoPermissionError


def check_broker(settings: Settings) -> None:
    """Raise `InputError` for a fault that waiting would not mend. An outage passes."""
    url = parse_broker_url(str(settings.broker_url))
    context = _load_certificates(url)
    if (error := _ping(url)) and (fault := _lasting_fault(url, context, error)):
        raise InputError(f"cannot use Redis at {address(url)}: {fault}")


def _load_certificates(url: dict[str, Any]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authorities = url.get("ssl_ca_certs"), url.get("ssl_ca_path"), url.get("ssl_ca_data")
    certificate, key = url.get("ssl_certfile", ""), url.get("ssl_keyfile")
    try:
        if any(authorities):
            context.load_verify_locations(*authorities)
        if certificate or key:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, url.get("ssl_password", ""))
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot read a certificate that QPRUNE_BROKER_URL names ({error}). ssl_ca_certs, "
            "ssl_certfile and ssl_keyfile take PEM files. Set ssl_password if the key has one."
        ) from error
    return context


def _ping(url: dict[str, Any]) -> redis.RedisError | None:
    try:
        with redis.Redis.from_pool(redis.ConnectionPool(**url)) as client:
            client.ping()
    except redis.RedisError as error:
        return error
    return None


def _lasting_fault(
    url: dict[str, Any], context: ssl.SSLContext, error: redis.RedisError
) -> str | None:
    cause, is_tls = error.__context__, "ssl_cert_reqs" in url
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({cause.verify_message.rstrip('.')}). To trust a "
            "private authority, add ?ssl_ca_certs=/path/to/ca.pem to QPRUNE_BROKER_URL. "
            "The URL's host must be one that the certificate names."
        )
    if isinstance(error, _REFUSED_LOGIN):
        return f"it refuses the login ({error}). Check the user and password in QPRUNE_BROKER_URL."
    if isinstance(error, redis.ResponseError):
        # Any other answer, such as BUSY, passes with time.
        if "DB index" in str(error) or "SELECT" in str(error):
            return f"it has no database {url['db']} ({error}). End QPRUNE_BROKER_URL with /0."
        return None
    # With the wrong scheme, Redis stays silent or hangs up, as it does in an outage. The other
    # scheme is tried without the login, since that connection is not verified.
    other = f"redis://{address(url)}" if is_tls else f"rediss://{address(url)}?ssl_cert_reqs=none"
    if isinstance(_ping(parse_broker_url(other)), _REFUSED_LOGIN | redis.ResponseError | None):
        uses, scheme = ("does not use", "redis") if is_tls else ("uses", "rediss")
        return f"it {uses} TLS on that port. Start QPRUNE_BROKER_URL with {scheme}://."
    return _tls_refusal(url, context) if is_tls else None


def _tls_refusal(url: dict[str, Any], context: ssl.SSLContext) -> str | None:
    """Why Redis hangs up. Under TLS 1.3, a client that writes first may see only a broken pipe."""
    # The server's certificate is not in question here, and nothing is sent.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        plain = socket.create_connection((url["host"], url["port"]), _ALERT_SECONDS)
        with context.wrap_socket(plain, server_hostname=url["host"]) as secure:
            secure.recv(1)
    except OSError as error:
        if "ALERT" in (reason := getattr(error, "reason", None) or ""):
            return (
                f"it refuses the TLS connection ({reason}). If Redis asks for a client "
                "certificate, add ssl_certfile and ssl_keyfile to QPRUNE_BROKER_URL."
            )
    return None
