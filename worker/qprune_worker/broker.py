"""Reads and tests QPRUNE_BROKER_URL once, as Celery and redis-py would each read it differently."""

import math
import os
import re
import socket
import ssl
from typing import Any
from urllib.parse import quote, urlsplit

import redis
from celery import Celery
from redis.connection import parse_url
from redis.exceptions import NoPermissionError

from qprune.errors import InputError, unknown
from qprune.settings import Settings

TASK = "qprune.run_jobs"
QUEUE = "qprune"
PRESENCE_PREFIX = "qprune:worker:"
"""Each Celery worker keeps an expiring key, whose value is its number of processes."""

_TIMEOUTS = {"socket_connect_timeout": 1, "socket_timeout": 3}
_SOCKET_OPTIONS = [*_TIMEOUTS, "socket_keepalive", "health_check_interval", "retry_on_timeout"]
_TLS_OPTIONS = [
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_ca_certs", "ssl_ca_path", "ssl_ca_data"),
    *("ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_ciphers"),
]
_OPTIONS = ["db", "username", "password", *_SOCKET_OPTIONS, *_TLS_OPTIONS]
_ALERT_SECONDS = 1
_REFUSED_LOGIN = redis.AuthenticationError | NoPermissionError
# No message repeats a value, which may be a password or a part of one.
_MALFORMED = (
    "QPRUNE_BROKER_URL must have the form redis://user:password@host:port/database, with a number "
    "for the port and the database, and one above 0 for each timeout. In a password, write "
    "/ ? # [ ] as %2F %3F %23 %5B %5D."
)


def celery_app(settings: Settings) -> Celery:
    """A message is only a ring, so nothing is spent on keeping it or its result."""
    # These belong to another application. Celery looks CELERY_BROKER_URL and its like up at each
    # use and prefers them to any configuration, so they must leave this process's environment.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    url = parse_broker_url(str(settings.broker_url))
    login = ":".join(quote(url.get(part, ""), safe="") for part in ("username", "password"))
    # `broker_use_ssl` turns TLS on, whatever the scheme.
    broker = f"redis://{login}@{_address(url)}/{url['db']}"
    app = Celery("qprune", broker=broker, set_as_current=False)
    options = {name: url[name] for name in _SOCKET_OPTIONS if name in url}
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_use_ssl={name: url[name] for name in _TLS_OPTIONS if name in url},
        # An acknowledgement that failed to reach Redis would keep its prefetch slot for ever.
        broker_transport_options=options | {"ack_emulation": False},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    return app


def redis_client(settings: Settings) -> redis.Redis:
    """A client that fails fast, and connects on first use."""
    return redis.Redis.from_pool(redis.ConnectionPool(**parse_broker_url(str(settings.broker_url))))


def parse_broker_url(text: str) -> dict[str, Any]:
    """The arguments of redis-py's connection pool. What redis-py would misread is refused."""
    try:
        parts = urlsplit(text)
        given = parse_url(text)  # type: ignore[no-untyped-call]
    except ValueError:
        raise InputError(_MALFORMED) from None
    url: dict[str, Any] = {"host": "localhost", "port": 6379, "db": 0, **_TIMEOUTS, **given}
    database, is_tls = parts.path.strip("/"), parts.scheme == "rediss"
    has_timeouts = all(0 < url[name] < math.inf for name in _TIMEOUTS)
    if parts.fragment or not re.fullmatch("[0-9]*", database) or not has_timeouts:
        raise InputError(_MALFORMED)
    if database and int(database) != url["db"]:
        raise InputError("QPRUNE_BROKER_URL gives two values for db. Keep one.")
    for name in (pair.partition("=")[0] for pair in parts.query.split("&") if pair):
        if name not in _OPTIONS:
            error = unknown("QPRUNE_BROKER_URL", "option", name, _OPTIONS)
            raise InputError(_MALFORMED) if "@" in parts.query else error
        if name in _TLS_OPTIONS and not is_tls:
            raise InputError(f"QPRUNE_BROKER_URL sets {name}. Start it with rediss:// to use TLS.")
    if is_tls:
        # Always spelled out, since Celery verifies nothing by default. Its manual writes
        # CERT_REQUIRED, and redis-py's writes required.
        name = url.get("ssl_cert_reqs", "required").upper().removeprefix("CERT_")
        if (mode := ssl.VerifyMode.__members__.get(f"CERT_{name}")) is None:
            raise InputError("QPRUNE_BROKER_URL: set ssl_cert_reqs to 'required' or 'none'.")
        url["ssl_cert_reqs"] = mode
        url["ssl_check_hostname"] = mode != ssl.CERT_NONE and url.get("ssl_check_hostname", True)
    return url


def _address(url: dict[str, Any]) -> str:
    host, port = url["host"], url["port"]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def check_broker(settings: Settings) -> None:
    """Raise `InputError` for a fault that waiting would not mend. An outage passes."""
    url = parse_broker_url(str(settings.broker_url))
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
    if (failure := _ping(url)) and (fault := _lasting_fault(url, context, failure)):
        raise InputError(f"cannot use Redis at {_address(url)}: {fault}")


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
    other = f"redis://{_address(url)}" if is_tls else f"rediss://{_address(url)}?ssl_cert_reqs=none"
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
