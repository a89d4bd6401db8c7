"""ETags: a caller is sent only what has changed, and changes only what it has seen."""

import hashlib
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Header, Response
from pydantic import BaseModel

from qprune.api.errors.problems import Kind, ProblemError
from qprune.store.records import Precondition

_IfMatchHeader = Annotated[
    str | None, Header(description="Act only if the dataset, job or project has this `ETag`.")
]


async def _precondition(if_match: _IfMatchHeader = None) -> Precondition | None:
    if if_match is None:
        return None
    tags = {tag.strip() for tag in if_match.split(",")}

    def check(resource: BaseModel | None) -> None:
        if resource is None or not tags & {_etag(resource.model_dump_json().encode()), "*"}:
            raise ProblemError(
                Kind.PRECONDITION_FAILED,
                "If-Match does not have the current ETag, so nothing was changed. GET the dataset, "
                "job or project again, and send its ETag with the quotation marks and without W/.",
            )

    return check


IfMatch = Annotated[Precondition | None, Depends(_precondition)]


async def _with_etag(
    if_match: _IfMatchHeader = None,
    if_none_match: Annotated[str, Header(description="The `ETag` of an earlier answer.")] = "",
) -> Callable[[BaseModel], Response]:
    check = await _precondition(if_match)

    def respond(answer: BaseModel) -> Response:
        if check:
            check(answer)
        body = answer.model_dump_json().encode()
        headers = {"ETag": (etag := _etag(body)), "Cache-Control": "private, no-cache"}
        if {tag.strip().removeprefix("W/") for tag in if_none_match.split(",")} & {etag, "*"}:
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type="application/json")

    return respond


WithETag = Annotated[Callable[[BaseModel], Response], Depends(_with_etag)]
"""Makes a response of an answer: its JSON, or 304 if the caller has it."""


def _etag(body: bytes) -> str:
    return f'"{hashlib.blake2b(body, digest_size=16).hexdigest()}"'
