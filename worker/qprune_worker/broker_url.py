"""The one reading of QPRUNE_BROKER_URL, which kombu and redis-py would each read differently."""

import math
import re
import ssl
from typing import Any
from urllib.parse import urlsplit

from redis.connection import parse_url

from qprune.errors import InputError, unknown

_TIMEOUTS = {"socket_connect_timeout": 1, "socket_timeout": 3}
SOCKET_OPTIONS = [*_TIMEOUTS, "socket_keepalive", "health_check_interval", "retry_on_timeout"]
TLS_OPTIONS = [
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_ca_certs", "ssl_ca_path", "ssl_ca_data"),
    *("ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_ciphers"),
]
_OPTIONS = ["db", "username", "password", *SOCKET_OPTIONS, *TLS_OPTIONS]
# No message repeats a value, which may be a password or a part of one.
_MALFORMED = (
    "QPRUNE_BROKER_URL must have the form redis://user:password@host:port/database, with a number "
    "for the port, the database and each timeout. In a password, write / ? # [ ] as %2F %3F %23 "
    "%5B %5D."
)


def parse_broker_url(url: str) -> dict[str, Any]:
    """The arguments of redis-py's connection pool. What redis-py would misread is refused."""
    try:
        parts = urlsplit(url)
        given: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        raise InputError(_MALFORMED) from None
    arguments = {"host": "localhost", "port": 6379, "db": 0, **_TIMEOUTS, **given}
    database, is_tls = parts.path.strip("/"), parts.scheme == "rediss"
    if parts.fragment or not re.fullmatch("[0-9]*", database):
        raise InputError(_MALFORMED)
    if database and int(database) != arguments["db"]:
        raise InputError("QPRUNE_BROKER_URL gives two values for db. Keep one.")
    for name in (pair.partition("=")[0] for pair in parts.query.split("&") if pair):
        if name not in _OPTIONS:
            error = unknown("QPRUNE_BROKER_URL", "option", name, _OPTIONS)
            raise InputError(_MALFORMED) if "@" in parts.query else error
        if name in TLS_OPTIONS and not is_tls:
            raise InputError(
                f"QPRUNE_BROKER_URL sets {name}, but redis:// does not use TLS. "
                "Start it with rediss://, or leave the option out."
            )
    if not all(0 < arguments[name] < math.inf for name in _TIMEOUTS):
        raise InputError("QPRUNE_BROKER_URL: each timeout must be a number of seconds above 0.")
    return arguments | _verification(given) if is_tls else arguments


def _verification(given: dict[str, Any]) -> dict[str, Any]:
    """Always spelled out, since Celery verifies nothing by default."""
    # Celery's manual writes CERT_REQUIRED, and redis-py's writes required.
    name = given.get("ssl_cert_reqs", "required").upper().removeprefix("CERT_")
    if (mode := ssl.VerifyMode.__members__.get(f"CERT_{name}")) is None:
        raise InputError("QPRUNE_BROKER_URL: set ssl_cert_reqs to 'required' or 'none'.")
    checks_name = mode != ssl.CERT_NONE and given.get("ssl_check_hostname", True)
    return {"ssl_cert_reqs": mode, "ssl_check_hostname": checks_name}


def address(url: dict[str, Any]) -> str:
    host, port = url["host"], url["port"]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
