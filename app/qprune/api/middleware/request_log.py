"""Middleware that gives each request an id, a line in the log and a place in the metrics."""

import logging
import re
import secrets
import time
from http import HTTPMethod

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from qprune.api.monitoring.metrics import REQUEST_SECONDS

_SANE_ID = re.compile(r"[\w.:/+=-]{1,128}", re.ASCII)
_PROBES = ("/healthz", "/readyz", "/metrics")

# Operators filter on this name.
log = logging.getLogger("qprune.api.access")


class RequestLog:
    """Goes around the whole stack, so that it also sees refusals and the answer to a crash."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, location = time.perf_counter(), 500, ""
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _SANE_ID.fullmatch(given) else secrets.token_hex(8)

        async def send_with_id(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
                message = {**message, "headers": headers}
                status, location = message["status"], Headers(raw=headers).get("location", "")
            await send(message)

        with bound_contextvars(request_id=request_id, job_id=_job_id(scope["path"])):
            try:
                await self._app(scope, receive, send_with_id)
            except Exception:
                # The stack has answered already. Uvicorn would log this without the id.
                log.exception("The request failed.")
            finally:
                _record(scope, status, location, time.perf_counter() - started)
        return None


def _record(scope: Scope, status: int, location: str, seconds: float) -> None:
    # No label holds a caller's text, which would show to others and add series without end.
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    route = getattr(scope.get("route"), "path", "other")
    REQUEST_SECONDS.labels(method, route, status).observe(seconds)
    if status == 200 and route in _PROBES:
        return
    fields = {
        "route": route,
        "status": status,
        "seconds": round(seconds, 4),
        "client": (scope.get("client") or [None])[0],
        "tenant": scope.get("state", {}).get("tenant"),
        "job_id": _job_id(location) or _job_id(scope["path"]),
    }
    # Without the query, where a caller may have put a credential by mistake.
    log.info("%s %s", scope["method"], scope["path"], extra=fields)


def _job_id(path: str) -> str | None:
    found = re.search(r"/jobs/(job_\w{1,64})", path)
    return found[1] if found else None
