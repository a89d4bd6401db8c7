"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

MEDIA_TYPE = "application/problem+json"

Kind: TypeAlias = Literal[
    "unauthorized",
    "forbidden",
    "not-found",
    "method-not-allowed",
    "stalled",
    "not-ready",
    "conflict",
    "precondition-failed",
    "too-large",
    "unsupported-media-type",
    "invalid-input",
    "too-many-jobs",
    "internal",
    "unavailable",
]

_KINDS: dict[Kind, tuple[int, str]] = {
    "unauthorized": (401, "No valid API key"),
    "forbidden": (403, "Foreign Host or Origin"),
    "not-found": (404, "Not found"),
    "method-not-allowed": (405, "Method not allowed"),
    "stalled": (408, "The body stopped arriving"),
    "not-ready": (409, "Not ready yet"),
    "conflict": (409, "Not possible in this state"),
    "precondition-failed": (412, "Changed since it was read"),
    "too-large": (413, "Too large"),
    "unsupported-media-type": (415, "Unsupported media type"),
    "invalid-input": (422, "Invalid input"),
    "too-many-jobs": (429, "Too many unfinished jobs"),
    "internal": (500, "Internal error"),
    "unavailable": (503, "Service unavailable"),
}
_RETRY_SECONDS: dict[Kind, int] = {
    "not-ready": 1,
    "too-many-jobs": 5,
    "unavailable": 2,
}


class ProblemDetails(BaseModel):
    """What went wrong, and how to put it right."""

    model_config = ConfigDict(title="Problem")

    type: str = Field(description="The kind of error. It never changes, so programs can test it.")
    title: str
    status: int
    detail: str = Field(description="The cause and the fix, in words to show to a person.")


class ProblemError(Exception):
    """Ends a request with a problem document."""

    def __init__(self, kind: Kind, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.kind = kind
        self.headers = dict(headers or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return ProblemError, (self.kind, str(self), self.headers)


def answer(error: ProblemError) -> Response:
    """The response that reports an error."""
    status, title = _KINDS[error.kind]
    headers = dict(error.headers)
    if error.kind in _RETRY_SECONDS:
        headers["Retry-After"] = str(_RETRY_SECONDS[error.kind])
    # A detail may quote the very text that could not be encoded.
    detail = str(error).encode(errors="backslashreplace").decode()
    problem = ProblemDetails(
        type=f"urn:qprune:problem:{error.kind}", title=title, status=status, detail=detail
    )
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)


def documented(*kinds: Kind) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI responses of a route that can end in these problems."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    responses: dict[int | str, dict[str, Any]] = {}
    for kind in kinds:
        status, _ = _KINDS[kind]
        titles = [_KINDS[other][1] for other in kinds if _KINDS[other][0] == status]
        responses[status] = {"description": "; ".join(titles), "content": content}
    return responses
