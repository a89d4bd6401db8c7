"""Middleware that refuses a request before a route reads it."""

from urllib.parse import unquote

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qprune.api.errors.problems import ProblemError, answer
from qprune.api.middleware.auth import RefuseForeignSites, RequireKey
from qprune.errors import InputError
from qprune.settings import Settings
from qprune.text import check_text


def install_guards(app: FastAPI, settings: Settings) -> None:
    """The last one added sees a request first."""
    app.add_middleware(LimitBody, limit=settings.max_upload_bytes)
    app.add_middleware(CheckAddress)
    if settings.api_keys:
        app.add_middleware(RequireKey, tenants_by_key=settings.tenants_by_key)
    else:
        app.add_middleware(RefuseForeignSites, allowed_hosts=settings.host_names)


class LimitBody:
    """Answer 413 to a body past the limit: at once if its length is declared, else as it passes."""

    def __init__(self, app: ASGIApp, limit: int) -> None:
        self.app = app
        self.limit = limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if int(Headers(scope=scope).get("content-length", 0)) > self.limit:
            return await answer(self._refusal())(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.limit:
                raise self._refusal()
            return message

        return await self.app(scope, counted, send)

    def _refusal(self) -> ProblemError:
        return ProblemError(
            "too-large",
            f"The body is larger than this server's limit of {self.limit:,} bytes. Send fewer "
            "rows or models, use a compact format such as .npz, or raise QPRUNE_MAX_UPLOAD_BYTES.",
        )


class CheckAddress:
    """Answer 422 to a path or query that holds a NUL.

    Decoding a URL replaces bad UTF-8, so no lone surrogate gets this far.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                check_text("The path", scope["path"])
                check_text("The query", unquote(scope["query_string"]))
            except InputError as error:
                return await answer(ProblemError("invalid-input", str(error)))(scope, receive, send)
        return await self.app(scope, receive, send)
