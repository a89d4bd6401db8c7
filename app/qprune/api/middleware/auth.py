"""Who is let in: a tenant by its API key, or without keys, anyone but another site's page."""

import hashlib
import ipaddress
import re
import socket

from starlette.datastructures import Headers

from qprune.api.errors.problems import Kind, ProblemError

_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::[0-9]*)?")
_OWN_NAMES = ("localhost", socket.gethostname().lower())


def authenticate(headers: Headers, tenants_by_digest: dict[bytes, str]) -> str:
    """The tenant whose key a request brings."""
    scheme, _, key = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise ProblemError(
            Kind.UNAUTHORIZED,
            "This server needs an API key. Send the header 'Authorization: Bearer <key>'.",
            {"WWW-Authenticate": "Bearer"},
        )
    # Only digests are compared, so the time says nothing about a key.
    if (tenant := tenants_by_digest.get(digest(key.strip()))) is None:
        raise ProblemError(
            Kind.UNAUTHORIZED,
            "This server does not know that API key. Send one of its QPRUNE_API_KEYS, "
            "without the tenant's name.",
            {"WWW-Authenticate": 'Bearer error="invalid_token"'},
        )
    return tenant


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def refuse_foreign_site(headers: Headers, own_address: str, allowed: set[str]) -> None:
    """Keep other sites' pages from using a browser to reach the server.

    Such a page either calls the server's address, and the browser names the page in `Origin`, or
    points its own domain at that address, and the browser names the domain in `Host`.
    """
    # Only HTTP/1.0 may leave it out, as some load balancers' probes do and no browser does.
    host = headers.get("host", "localhost").lower()
    if not (allowed & {"*", _name(host)} or _is_own(_name(host), own_address)):
        raise ProblemError(
            Kind.FORBIDDEN,
            f"The Host header is {host!r}, which this server does not answer to. "
            "To allow it, add the name to QPRUNE_ALLOWED_HOSTS, or set QPRUNE_API_KEYS.",
        )
    if (origin := headers.get("origin")) is not None:
        authority = origin.lower().partition("://")[2]
        # A proxy may rewrite Host, and then only the listed name identifies our own pages.
        if authority != host and _name(authority) not in allowed:
            raise ProblemError(
                Kind.FORBIDDEN,
                f"The request comes from a page at {origin!r}, and a server without API keys "
                "answers only its own pages. If a proxy serves them under that name, add it "
                "to QPRUNE_ALLOWED_HOSTS.",
            )


def _is_own(name: str, own_address: str) -> bool:
    if name in _OWN_NAMES or name.endswith(".localhost"):
        return True
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return False
    # No site can point a bare address elsewhere, and behind NAT ours may be any.
    remote = not ipaddress.ip_address(own_address).is_loopback
    return remote or address.is_loopback or address.is_unspecified


def _name(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority)
    return (found["ipv6"] or found["name"].removesuffix(".")) if found else ""
