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
from qprune.store import errors as store

log = logging.getLogger(__name__)

# A subclass stands before its base.
_EXPECTED: dict[type[Exception], Kind] = {
    TooLargeError: Kind.TOO_LARGE,
    store.StorageQuotaError: Kind.TOO_LARGE,
    InputError: Kind.INVALID_INPUT,
    store.NotFoundError: Kind.NOT_FOUND,
    store.NotReadyError: Kind.NOT_READY,
    store.ConflictError: Kind.CONFLICT,
    store.TooManyJobsError: Kind.TOO_MANY_JOBS,
    store.RefusedError: Kind.INTERNAL,
    store.UnavailableError: Kind.UNAVAILABLE,
}


def install_handlers(app: FastAPI) -> None:
    """Answer every exception with a problem document."""
    # Starlette raises what reaches the handler of `Exception` again, so the server logs it.
    others = [ProblemError, RequestValidationError, HTTPException, ClientDisconnect, Exception]
    for exception in [*_EXPECTED, *others]:
        app.add_exception_handler(exception, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, store.UnavailableError):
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
            prefix = request.app.state.resources.settings.path_prefix
            detail = f"There is no route {request.scope['path']!r}. {prefix}/docs lists the routes."
            return ProblemError(Kind.NOT_FOUND, detail)
        case HTTPException(status_code=405):
            # Starlette's own Allow header knows only the first route with this path. No route
            # matches from inside the mount of static files.
            allowed = ", ".join(m for m in HTTPMethod if _allows(request, m)) or "GET, HEAD"
            detail = f"This route does not take {request.method}. Use one of {allowed}."
            return ProblemError(Kind.METHOD_NOT_ALLOWED, detail, {"Allow": allowed})
    detail = "The server failed unexpectedly. Its log has the cause, under the X-Request-ID."
    return ProblemError(Kind.INTERNAL, detail)


def _allows(request: Request, method: str) -> bool:
    scope = {**request.scope, "method": "GET" if method == "HEAD" else method}
    return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)
