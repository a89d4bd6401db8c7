"""Celery's and redis-py's connections, from one reading of a URL that each would read its way."""

import math
import os
import re
import ssl
from typing import Any
from urllib.parse import quote, urlsplit

import redis
from celery import Celery
from redis.connection import parse_url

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
    broker = f"redis://{login}@{address(url)}/{url['db']}"
    app = Celery("qprune", broker=broker, set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_use_ssl={name: url[name] for name in _TLS_OPTIONS if name in url},
        broker_transport_options={name: url[name] for name in _SOCKET_OPTIONS if name in url},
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


def address(url: dict[str, Any]) -> str:
    host, port = url["host"], url["port"]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
