"""Middleware that puts a request into the one form that the routes know, or refuses it unread."""

import hashlib
import ipaddress
import re
import socket
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from qprune.api.errors.problems import Kind, ProblemError
from qprune.settings import Settings
from qprune.text import is_storable

_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::[0-9]*)?")
_OWN_NAMES = ("localhost", socket.gethostname().lower())


class Gate:
    """Adds the path prefix, joins repeated headers, finds the tenant, and answers HEAD as GET."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._prefix = app, settings.path_prefix
        self._host_names = settings.host_names
        self._tenants = {_digest(key): tenant for key, tenant in settings.tenants_by_key.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        self._add_prefix(scope)
        headers = MutableHeaders(scope=scope)
        # Several lines of these mean one list, but routes and static files read only one line.
        for name in ("if-match", "if-none-match"):
            if len(lines := headers.getlist(name)) > 1:
                headers[name] = ", ".join(lines)
        try:
            self._admit(scope, headers)
        except ProblemError as error:
            return await error.response()(scope, receive, send)
        # A copy, because uvicorn leaves the body out as long as its own scope says HEAD.
        method = scope["method"]
        routed = {**scope, "method": "GET" if method == "HEAD" else method}
        try:
            return await self._app(routed, receive, send)
        finally:
            scope.update(routed, method=method)  # The request log reads the route from it.

    def _add_prefix(self, scope: Scope) -> None:
        # Uvicorn's `root_path` suits only a proxy that takes the prefix off, and many do not.
        scope["root_path"] = self._prefix
        if not f"{scope['path']}/".startswith(f"{self._prefix}/"):
            scope["path"] = self._prefix + scope["path"]
            scope["raw_path"] = self._prefix.encode() + scope["raw_path"]

    def _admit(self, scope: Scope, headers: MutableHeaders) -> None:
        state = scope.setdefault("state", {})
        if not self._tenants:
            _refuse_foreign_site(headers, scope["server"][0], self._host_names)
            state["tenant"] = "default"
        # Probes and pages hold no one's data. They get no tenant, so asking for one fails closed.
        elif f"{scope['path']}/".startswith(f"{self._prefix}/v1/"):
            state["tenant"] = _authenticate(headers, self._tenants)
        if not is_storable(scope["path"] + unquote(scope["query_string"])):
            detail = "The path or the query holds %00, which is not text. Remove it."
            raise ProblemError(Kind.INVALID_INPUT, detail)


def _authenticate(headers: Headers, tenants_by_digest: dict[bytes, str]) -> str:
    """The tenant whose key a request brings."""
    scheme, _, key = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise ProblemError(
            Kind.UNAUTHORIZED,
            "This server needs an API key. Send the header 'Authorization: Bearer <key>'.",
            {"WWW-Authenticate": "Bearer"},
        )
    # Only digests are compared, so the time says nothing about a key.
    if (tenant := tenants_by_digest.get(_digest(key.strip()))) is None:
        raise ProblemError(
            Kind.UNAUTHORIZED,
            "This server does not know that API key. Send one of its QPRUNE_API_KEYS, "
            "without the tenant's name.",
            {"WWW-Authenticate": 'Bearer error="invalid_token"'},
        )
    return tenant


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _refuse_foreign_site(headers: Headers, own_address: str, allowed: set[str]) -> None:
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
