"""What a call to a server can raise."""

from qprune.errors import InputError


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


BY_STATUS: dict[int, type[ServerError]] = {
    **dict.fromkeys((401, 403), UnauthorizedError),
    404: NotFoundError,
    409: ConflictError,
    413: TooLargeError,
    422: InvalidInputError,
    429: TooManyJobsError,
    **dict.fromkeys((408, 502, 503, 504), UnavailableError),
}
