"""Middleware that puts a request into the one form that the routes know, or refuses it unread."""

from urllib.parse import unquote

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.middleware.auth import authenticate, digest, refuse_foreign_site
from qprune.settings import Settings
from qprune.text import is_storable


class Gate:
    """Adds the path prefix, joins repeated headers, finds the tenant, and answers HEAD as GET."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._prefix = app, settings.path_prefix
        self._host_names = settings.host_names
        self._tenants = {digest(key): tenant for key, tenant in settings.tenants_by_key.items()}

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
            refuse_foreign_site(headers, scope["server"][0], self._host_names)
            state["tenant"] = "default"
        # Probes and pages hold no one's data. They get no tenant, so asking for one fails closed.
        elif f"{scope['path']}/".startswith(f"{self._prefix}/v1/"):
            state["tenant"] = authenticate(headers, self._tenants)
        if not is_storable(scope["path"] + unquote(scope["query_string"])):
            detail = "The path or the query holds %00, which is not text. Remove it."
            raise ProblemError(Kind.INVALID_INPUT, detail)
