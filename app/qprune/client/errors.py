"""What a call to a server can raise."""

from typing import TYPE_CHECKING

from qprune.errors import InputError

if TYPE_CHECKING:  # A local command catches these errors too, and has no use for httpx.
    import httpx


class ServerError(Exception):
    """A call failed. The message is the server's own, if it gave one."""

    def __init__(self, detail: str, status: int | None = None, type: str | None = None) -> None:
        super().__init__(detail)
        self.status = status
        """The HTTP status, if a request was refused."""
        self.type = type
        """The problem's stable `type`, such as `urn:qprune:problem:not-found`."""


class UnreachableError(ServerError):
    """No answer came."""


class UnauthorizedError(ServerError):
    """The API key is missing or wrong, or the server refuses this host."""


class NotFoundError(ServerError):
    """There is no such job, dataset or project for this key."""


class NotReadyError(ServerError):
    """The job has not come that far yet."""


class ConflictError(ServerError):
    """Not possible in the state that the job or dataset is in."""


class InvalidInputError(ServerError, InputError):
    """Bad data or a bad spec. It is an `InputError`, as the same fault is with no server."""


class TooLargeError(ServerError, InputError):
    """The upload or the job is past one of the server's limits."""


class TooManyJobsError(ServerError):
    """Too many of this key's jobs are unfinished."""


class UnavailableError(ServerError):
    """The server, or its database, is down for now."""


class JobFailedError(ServerError):
    """The job ended in an error. `Client.best` still gives its best, if it had one."""


_BY_STATUS: dict[int, type[ServerError]] = {
    401: UnauthorizedError,
    403: UnauthorizedError,
    404: NotFoundError,
    408: UnavailableError,
    409: ConflictError,
    413: TooLargeError,
    422: InvalidInputError,
    429: TooManyJobsError,
    502: UnavailableError,
    503: UnavailableError,
    504: UnavailableError,
}


def error_of(response: "httpx.Response") -> ServerError:
    """The error that a response reports. A proxy's has no problem document."""
    status = response.status_code
    try:
        problem = response.json()
        detail, kind = str(problem["detail"]), str(problem["type"])
    except (ValueError, LookupError, TypeError):
        detail, kind = foreign_answer(response), None
    if kind == "urn:qprune:problem:not-ready":
        return NotReadyError(detail, status, kind)
    return _BY_STATUS.get(status, ServerError)(detail, status, kind)


def foreign_answer(response: "httpx.Response") -> str:
    """What to say of an answer that no qprune server would give."""
    url = response.url.copy_with(userinfo=b"", query=None)
    return (
        f"{url} answered {response.status_code} {response.reason_phrase}, but not as qprune does. "
        "Check the URL, and any proxy in between."
    )
