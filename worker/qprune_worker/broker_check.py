"""The check at start that tells a broker URL which cannot work from a Redis that is down."""

import socket
import ssl
from dataclasses import replace

import redis
from redis.exceptions import NoPermissionError

from qprune.errors import InputError
from qprune.settings import Settings
from qprune_worker.broker import connect
from qprune_worker.broker_url import BrokerUrl, parse_broker_url

_ALERT_SECONDS = 1
_UNVERIFIED = {"ssl_cert_reqs": ssl.CERT_NONE, "ssl_check_hostname": False}


def check_broker(settings: Settings) -> None:
    """Raise `InputError` for a fault that waiting would not mend. An outage passes."""
    url = parse_broker_url(settings.broker_url)
    context = _load_certificates(url)
    if (error := _ping(url)) and (fault := _lasting_fault(url, context, error)):
        raise InputError(f"cannot use Redis at {url.address}: {fault}")


def _load_certificates(url: BrokerUrl) -> ssl.SSLContext:
    context, option = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), url.tls.get
    authorities = option("ssl_ca_certs"), option("ssl_ca_path"), option("ssl_ca_data")
    try:
        if any(authorities):
            context.load_verify_locations(*authorities)
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot read the authority's certificate that QPRUNE_BROKER_URL names ({error}). "
            "Set ssl_ca_certs to the path of a PEM file."
        ) from error
    certificate, key = option("ssl_certfile", ""), option("ssl_keyfile")
    try:
        if certificate or key:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, option("ssl_password", ""))
    except OSError as error:
        raise InputError(
            f"cannot read the client certificate that QPRUNE_BROKER_URL names ({error}). Set "
            "ssl_certfile and ssl_keyfile to PEM files, and ssl_password if the key has one."
        ) from error
    return context


def _ping(url: BrokerUrl) -> redis.RedisError | None:
    try:
        with connect(url) as client:
            client.ping()
    except redis.RedisError as error:
        return error
    return None


def _lasting_fault(url: BrokerUrl, context: ssl.SSLContext, error: redis.RedisError) -> str | None:
    cause = error.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({cause.verify_message.rstrip('.')}). To trust a "
            "private authority, add ?ssl_ca_certs=/path/to/ca.pem to QPRUNE_BROKER_URL. "
            "The URL's host must be one that the certificate names."
        )
    if isinstance(error, redis.AuthenticationError | NoPermissionError):
        return f"it refuses the login ({error}). Check the user and password in QPRUNE_BROKER_URL."
    if isinstance(error, redis.ResponseError):
        # Any other answer, such as BUSY, passes with time.
        if "DB index" in str(error) or "SELECT" in str(error):
            return f"it has no database {url.db} ({error}). End QPRUNE_BROKER_URL with /0."
        return None
    if _answers_the_other_scheme(url):
        uses, scheme = ("does not use", "redis") if url.tls else ("uses", "rediss")
        return f"it {uses} TLS on that port. Start QPRUNE_BROKER_URL with {scheme}://."
    if url.tls and (alert := _tls_alert(url, context)):
        return (
            f"it refuses the TLS connection ({alert}). If Redis asks for a client certificate, "
            "add ssl_certfile and ssl_keyfile to QPRUNE_BROKER_URL."
        )
    return None


def _answers_the_other_scheme(url: BrokerUrl) -> bool:
    """With the wrong scheme, Redis stays silent or hangs up, as it does in an outage."""
    # Without the login, since this connection is not verified.
    other = replace(url, db=0, username=None, password=None, tls={} if url.tls else _UNVERIFIED)
    error = _ping(other)
    return error is None or isinstance(error, redis.AuthenticationError | redis.ResponseError)


def _tls_alert(url: BrokerUrl, context: ssl.SSLContext) -> str | None:
    """Why Redis hangs up. Under TLS 1.3, a client that writes first may see only a broken pipe."""
    # The server's certificate is not in question here, and nothing is sent.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with (
            socket.create_connection((url.host, url.port), _ALERT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=url.host) as secure,
        ):
            secure.recv(1)
    except OSError as error:
        reason = getattr(error, "reason", None) or ""
        return reason if "ALERT" in reason else None
    return None
