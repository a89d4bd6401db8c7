"""Middleware that gives each request an id, a line in the log and a place in the metrics."""

import logging
import re
import secrets
import time
from http import HTTPMethod

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from qprune.api.monitoring.metrics import RequestMetrics

_HEADER = b"x-request-id"
_SANE_ID = re.compile(rb"[\w.:/+=-]{1,128}")
_JOB = re.compile(r"/jobs/(job_\w{1,64})")
_METHODS = frozenset(HTTPMethod)
_PROBES = ("/healthz", "/readyz", "/metrics")

# Operators filter on this name.
log = logging.getLogger("qprune.api.access")


class RequestLog:
    """Goes around the whole stack, so that it also sees refusals and the answer to a crash."""

    def __init__(self, app: ASGIApp, metrics: RequestMetrics, prefix: str) -> None:
        self._app, self._metrics, self._prefix = app, metrics, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        request_id = _request_id(scope)
        status, location = 500, b""

        async def send_with_id(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), (_HEADER, request_id)]
                message = {**message, "headers": headers}
                status, location = message["status"], dict(headers).get(b"location", b"")
            await send(message)

        with bound_contextvars(request_id=request_id.decode(), job_id=_job_id(scope["path"])):
            try:
                await self._app(scope, receive, send_with_id)
            except Exception:
                # The stack has answered already. Uvicorn would log this without the id.
                log.exception("The request failed.")
            finally:
                self._record(scope, status, location, time.perf_counter() - started)
        return None

    def _record(self, scope: Scope, status: int, location: bytes, seconds: float) -> None:
        # No label holds a caller's text, which would show to others and add series without end.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = self._template(scope)
        self._metrics.add(method, route, status, seconds)
        if status == 200 and route in _PROBES:
            return
        fields = {
            "route": route,
            "status": status,
            "seconds": round(seconds, 4),
            "client": (scope.get("client") or [None])[0],
            "tenant": scope.get("state", {}).get("tenant"),
        }
        if created := _job_id(location.decode("latin-1")):
            fields["job_id"] = created
        # Without the query, where a caller may have put a credential by mistake.
        log.info("%s %s", scope["method"], scope["path"], extra=fields)

    def _template(self, scope: Scope) -> str:
        path: str | None = getattr(scope.get("route"), "path", None)
        if path is None:
            return "other"
        # FastAPI's route may not know the prefix under which its router was included.
        if scope["path"].startswith(scope["root_path"] + self._prefix):
            return self._prefix + path.removeprefix(self._prefix)
        return path


def _request_id(scope: Scope) -> bytes:
    given: bytes = next((value for name, value in scope["headers"] if name == _HEADER), b"")
    return given if _SANE_ID.fullmatch(given) else secrets.token_hex(8).encode()


def _job_id(path: str) -> str | None:
    found = _JOB.search(path)
    return found[1] if found else None
