"""Every error as an RFC 9457 problem document."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from pydantic import BaseModel, Field
from starlette.responses import Response

MEDIA_TYPE = "application/problem+json"


class Kind(Enum):
    """A kind of problem. Its name makes the document's `type`, so it must never change."""

    UNAUTHORIZED = 401, "No valid API key"
    FORBIDDEN = 403, "Foreign Host or Origin"
    NOT_FOUND = 404, "Not found"
    METHOD_NOT_ALLOWED = 405, "Method not allowed"
    STALLED = 408, "The body stopped arriving"
    NOT_READY = 409, "Not ready yet", 1
    CONFLICT = 409, "Not possible in this state"
    PRECONDITION_FAILED = 412, "Changed since it was read"
    TOO_LARGE = 413, "Too large"
    UNSUPPORTED_MEDIA_TYPE = 415, "Unsupported media type"
    INVALID_INPUT = 422, "Invalid input"
    TOO_MANY_JOBS = 429, "Too many unfinished jobs", 5
    INTERNAL = 500, "Internal error"
    UNAVAILABLE = 503, "Service unavailable", 2

    def __init__(self, status: int, title: str, retry_seconds: int | None = None) -> None:
        self.status, self.title, self.retry_seconds = status, title, retry_seconds


class Problem(BaseModel):
    """What went wrong, and how to put it right."""

    type: str = Field(description="The kind of error. It never changes, so programs can test it.")
    title: str
    status: int
    detail: str = Field(description="The cause and the fix, in words to show to a person.")


@dataclass(eq=False)
class ProblemError(Exception):
    """Ends a request with a problem document."""

    kind: Kind
    detail: str
    headers: dict[str, str] = field(default_factory=dict)

    def response(self) -> Response:
        kind = self.kind
        problem = Problem(
            type=f"urn:qprune:problem:{kind.name.lower().replace('_', '-')}",
            title=kind.title,
            status=kind.status,
            # A detail may quote the very text that could not be encoded.
            detail=self.detail.encode(errors="backslashreplace").decode(),
        )
        retry = {"Retry-After": str(kind.retry_seconds)} if kind.retry_seconds else {}
        return Response(problem.model_dump_json(), kind.status, self.headers | retry, MEDIA_TYPE)


def documented(*kinds: Kind) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI responses of a route that can end in these problems."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    responses: dict[int | str, dict[str, Any]] = {}
    for kind in kinds:
        titles = [other.title for other in kinds if other.status == kind.status]
        responses[str(kind.status)] = {"description": "; ".join(titles), "content": content}
    return responses
