"""Middleware that decides who is asking, before any of the body is read."""

import hashlib
import hmac
import ipaddress
import re
import socket
from collections.abc import Collection, Mapping

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from qprune.api.errors.problems import ProblemError, answer

DEFAULT_TENANT = "default"

_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::[0-9]*)?")


class RequireKey:
    """Answer 401 under /v1 unless a key names the tenant. Probes and pages hold no one's data."""

    def __init__(self, app: ASGIApp, tenants_by_key: Mapping[str, str]) -> None:
        self.app = app
        self._tenants = [(_digest(key), tenant) for key, tenant in tenants_by_key.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Any other path gets no tenant, so a route there that asks for one fails closed.
        if scope["type"] == "http" and _is_versioned(scope):
            try:
                scope.setdefault("state", {})["tenant"] = self._tenant(Headers(scope=scope))
            except ProblemError as error:
                return await answer(error)(scope, receive, send)
        return await self.app(scope, receive, send)

    def _tenant(self, headers: Headers) -> str:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise ProblemError(
                "unauthorized",
                "This server needs an API key. Send the header 'Authorization: Bearer <key>'.",
                {"WWW-Authenticate": "Bearer"},
            )
        # Digests are equally long and all are compared, so the time says nothing about a key.
        given = _digest(key.strip())
        matches = [tenant for known, tenant in self._tenants if hmac.compare_digest(known, given)]
        if not matches:
            raise ProblemError(
                "unauthorized",
                "This server does not know that API key. Send one of its QPRUNE_API_KEYS, "
                "without the tenant's name.",
                {"WWW-Authenticate": 'Bearer error="invalid_token"'},
            )
        return matches[0]


class RefuseForeignSites:
    """Without keys, keep other sites' pages from using a browser to reach the server.

    Such a page either calls the server's address, and the browser names the page in `Origin`, or
    points its own domain at that address, and the browser names the domain in `Host`.
    """

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self.app = app
        self._allowed = allowed_hosts
        self._names = {"localhost", socket.gethostname().lower(), *allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if refusal := self._refusal(scope):
                return await answer(ProblemError("forbidden", refusal))(scope, receive, send)
            scope.setdefault("state", {})["tenant"] = DEFAULT_TENANT
        return await self.app(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        # Only HTTP/1.0 may leave it out, as some load balancers' probes do and no browser does.
        host = headers.get("host", "localhost").lower()
        if not self._is_own(_name(host), scope):
            return (
                f"The Host header is {host!r}, which this server does not answer to. "
                "To allow it, add the name to QPRUNE_ALLOWED_HOSTS, or set QPRUNE_API_KEYS."
            )
        if (origin := headers.get("origin")) is not None:
            authority = origin.lower().partition("://")[2]
            # A proxy may rewrite Host, and then only the listed name identifies our own pages.
            if authority != host and _name(authority) not in self._allowed:
                return (
                    f"The request comes from a page at {origin!r}, and a server without API keys "
                    "answers only its own pages. If a proxy serves them under that name, add it "
                    "to QPRUNE_ALLOWED_HOSTS."
                )
        return None

    def _is_own(self, name: str, scope: Scope) -> bool:
        if "*" in self._names or name in self._names or name.endswith(".localhost"):
            return True
        try:
            address = ipaddress.ip_address(name)
        except ValueError:
            return False
        # No site can point a bare address elsewhere, and behind NAT ours may be any.
        remote = not ipaddress.ip_address(scope["server"][0]).is_loopback
        return remote or address.is_loopback or address.is_unspecified


def _is_versioned(scope: Scope) -> bool:
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return f"{path}/".startswith("/v1/")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _name(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority)
    return (found["ipv6"] or found["name"].removesuffix(".")) if found else ""
