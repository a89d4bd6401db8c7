"""ETags: a caller is sent only what has changed, and changes only what it has seen."""

import hashlib
from typing import Annotated, Any

from fastapi import Depends, Header, Response
from pydantic import BaseModel

from qprune.api.errors.problems import ProblemError
from qprune.store.records import Precondition

IfNoneMatch = Annotated[str, Header(description="The `ETag` of an earlier answer.")]

UNCHANGED: dict[int | str, dict[str, Any]] = {
    304: {"description": "The answer is still the one in If-None-Match"}
}


def with_etag(answer: BaseModel, if_none_match: str) -> Response:
    """The answer as JSON, or 304 if the caller has it."""
    body = answer.model_dump_json().encode()
    etag = _etag(body)
    headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
    if {tag.strip().removeprefix("W/") for tag in if_none_match.split(",")} & {etag, "*"}:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")


def _etag(body: bytes) -> str:
    return f'"{hashlib.blake2b(body, digest_size=16).hexdigest()}"'


async def _precondition(
    if_match: Annotated[
        str | None, Header(description="Act only if the dataset, job or project has this `ETag`.")
    ] = None,
) -> Precondition | None:
    if if_match is None:
        return None
    tags = {tag.strip() for tag in if_match.split(",")}

    def check(resource: BaseModel | None) -> None:
        if resource is None or not tags & {_etag(resource.model_dump_json().encode()), "*"}:
            raise ProblemError(
                "precondition-failed",
                "If-Match does not have the current ETag, so nothing was changed. GET the dataset, "
                "job or project again, and send its ETag with the quotation marks and without W/.",
            )

    return check


IfMatch = Annotated[Precondition | None, Depends(_precondition)]
