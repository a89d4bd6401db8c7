"""Which problem each exception stands for."""

import logging
from http import HTTPMethod

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.errors.validation import explain
from qprune.errors import InputError
from qprune.formats.tables.caps import TooLargeError
from qprune.formats.tables.errors import is_full_disk
from qprune.store.errors import (
    ConflictError,
    NotFoundError,
    NotReadyError,
    RefusedError,
    StorageQuotaError,
    TooManyJobsError,
    UnavailableError,
)

log = logging.getLogger(__name__)

# A subclass stands before its base.
_EXPECTED: dict[type[Exception], Kind] = {
    TooLargeError: Kind.TOO_LARGE,
    StorageQuotaError: Kind.TOO_LARGE,
    InputError: Kind.INVALID_INPUT,
    NotFoundError: Kind.NOT_FOUND,
    NotReadyError: Kind.NOT_READY,
    ConflictError: Kind.CONFLICT,
    TooManyJobsError: Kind.TOO_MANY_JOBS,
    RefusedError: Kind.INTERNAL,
    UnavailableError: Kind.UNAVAILABLE,
}


def install_handlers(app: FastAPI) -> None:
    """Answer every exception with a problem document."""
    # Starlette raises what reaches the handler of `Exception` again, so the server logs it.
    others = [ProblemError, RequestValidationError, HTTPException, ClientDisconnect, Exception]
    for exception in [*_EXPECTED, *others]:
        app.add_exception_handler(exception, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, UnavailableError):
        log.warning("%s (%s)", error, getattr(error.__cause__, "orig", error.__cause__))
    return _problem(request, error).response()


def _problem(request: Request, error: Exception) -> ProblemError:
    if is_full_disk(error):
        log.error("The disk for temporary files is full. Make room, or set TMPDIR.")
        return ProblemError(
            Kind.UNAVAILABLE,
            "The server's disk is full, so it cannot take this body. Nothing was stored. "
            "Try again once the operator has made room.",
        )
    for exception, kind in _EXPECTED.items():
        if isinstance(error, exception):
            return ProblemError(kind, str(error))
    match error:
        case ProblemError():
            return error
        case RequestValidationError():
            return ProblemError(Kind.INVALID_INPUT, explain(error.errors()))
        case ClientDisconnect():
            return ProblemError(Kind.INVALID_INPUT, "The body was cut short. Send it again.")
        case HTTPException(status_code=404):
            path = request.scope["path"]
            docs = f"{request.app.state.resources.settings.path_prefix}/docs"
            return ProblemError(
                Kind.NOT_FOUND, f"There is no route {path!r}. {docs} lists the routes."
            )
        case HTTPException(status_code=405):
            allowed = ", ".join(_allowed_methods(request))
            detail = f"This route does not take {request.method}. Use one of {allowed}."
            return ProblemError(Kind.METHOD_NOT_ALLOWED, detail, {"Allow": allowed})
    return ProblemError(
        Kind.INTERNAL,
        "The server failed unexpectedly. Its log has the cause, under the X-Request-ID.",
    )


def _allowed_methods(request: Request) -> list[str]:
    # Starlette's own Allow header knows only the first route with this path.
    matching = [
        method
        for method in HTTPMethod
        if any(
            route.matches({**request.scope, "method": method})[0] is Match.FULL
            for route in request.app.routes
        )
    ]
    # No route matches from inside the mount of static files.
    allowed: set[str] = {*matching} or {"GET"}
    return sorted(allowed | {"HEAD"} if "GET" in allowed else allowed)
