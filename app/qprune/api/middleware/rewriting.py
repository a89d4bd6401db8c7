"""Middleware that puts a request into the one form that the routes know."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send


class UnderPrefix:
    """Serve under a path prefix, whether or not the proxy has taken it off the path.

    Uvicorn's `root_path` suits only a proxy that takes it off, and many load balancers do not.
    """

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self.app = app
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = self._prefix
            if not f"{scope['path']}/".startswith(f"{self._prefix}/"):
                scope["path"] = self._prefix + scope["path"]
                scope["raw_path"] = self._prefix.encode() + scope["raw_path"]
        await self.app(scope, receive, send)


class HeadAsGet:
    """Answer HEAD with the status and headers of GET."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "HEAD":
            return await self.app(scope, receive, send)
        # A copy, because uvicorn leaves the body out as long as its own scope says HEAD.
        as_get = {**scope, "method": "GET"}
        try:
            return await self.app(as_get, receive, send)
        finally:
            scope.update(as_get, method="HEAD")  # The request log reads the route from it.


class JoinIfNoneMatch:
    """Several lines of the header mean one list, but routes and static files read only one line."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = MutableHeaders(scope=scope)
            if len(lines := headers.getlist("if-none-match")) > 1:
                headers["if-none-match"] = ", ".join(lines)
        await self.app(scope, receive, send)
