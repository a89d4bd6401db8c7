"""Answers with an ETag, so that a caller who polls is sent only what has changed."""

import hashlib
from typing import Annotated, Any

from fastapi import Header, Response
from pydantic import BaseModel

IfNoneMatch = Annotated[str, Header(description="The `ETag` of an earlier answer.")]

UNCHANGED: dict[int | str, dict[str, Any]] = {
    304: {"description": "The answer is still the one in If-None-Match"}
}


def with_etag(answer: BaseModel, if_none_match: str) -> Response:
    """The answer as JSON, or 304 if the caller has it."""
    body = answer.model_dump_json().encode()
    etag = f'"{hashlib.blake2b(body, digest_size=16).hexdigest()}"'
    headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
    if {tag.strip().removeprefix("W/") for tag in if_none_match.split(",")} & {etag, "*"}:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")
