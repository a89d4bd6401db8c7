"""The ways in which a store call fails. Each message is fit to show to a caller."""


class NotFoundError(Exception):
    """No such dataset or job, or it is another tenant's."""

    def __init__(self, kind: str, id: str) -> None:
        super().__init__(f"There is no {kind} {id!r}. GET /v1/{kind}s lists those that exist.")


class ConflictError(Exception):
    """The state of a dataset or job does not allow this."""


class NotReadyError(ConflictError):
    """The job has not produced this yet, so asking again later may work."""


class KeyTakenError(NotReadyError):
    """A request with the same idempotency key committed first. Nothing was written."""


class ProjectGrewError(NotReadyError):
    """Another request grew the project's dataset first. Nothing was written."""


class TooManyJobsError(Exception):
    """The tenant has as many unfinished jobs as it may. Nothing was written."""


class StorageQuotaError(Exception):
    """The tenant would store more bytes than it may. Nothing was written."""


class UnusableDatabaseError(Exception):
    """The database cannot serve as it is set up. The message names the fix."""


class UnavailableError(Exception):
    """The database did not answer or could not write. The cause has the details."""


class DiskFullError(UnavailableError):
    """The database has no room for a write."""

    def __init__(self) -> None:
        super().__init__(
            "The database cannot write: its disk is full or failing. Nothing was changed. "
            "Try again once the operator has made room."
        )


class ReadOnlyError(UnavailableError):
    """The database answers, but takes no writes."""


class RefusedError(UnavailableError):
    """The database is up and has room, but refused one statement, and may always do so."""


class LeaseLostError(Exception):
    """The job was deleted, ended or given to another worker. Nothing was written."""
