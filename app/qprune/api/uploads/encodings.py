"""Undoing a body's `Content-Encoding` as the body arrives."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from starlette.datastructures import Headers

from qprune.api.errors.problems import Kind, ProblemError
from qprune.errors import InputError

_GZIP = 16 + zlib.MAX_WBITS
_PIECE_BYTES = 1 << 18
"""The most that is decompressed at once, however well the body was compressed."""


def decoded(headers: Headers, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The body as it was before compression."""
    named = ",".join(headers.getlist("content-encoding")).lower().split(",")
    match [name for name in map(str.strip, named) if name not in ("", "identity")]:
        case []:
            return chunks
        case ["gzip" | "x-gzip"]:
            return _gunzipped(chunks)
        case others:
            raise ProblemError(
                Kind.UNSUPPORTED_MEDIA_TYPE,
                f"The body's Content-Encoding is {', '.join(others)!r}. Compress it once with "
                "gzip, or send it uncompressed and without that header.",
                {"Accept-Encoding": "gzip"},
            )


async def _gunzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    member = zlib.decompressobj(_GZIP)
    async for chunk in chunks:
        rest = chunk
        while rest:
            if member.eof:  # A gzip file is any number of members, one after another.
                member = zlib.decompressobj(_GZIP)
            try:
                piece = member.decompress(rest, _PIECE_BYTES)
            except zlib.error as error:
                raise InputError(
                    f"The body's Content-Encoding is gzip, but it is not valid gzip ({error}). "
                    "Compress the whole body, or leave the header out."
                ) from error
            rest = member.unused_data if member.eof else member.unconsumed_tail
            yield piece
            await asyncio.sleep(0)  # Other requests get their turn.
    if not member.eof:
        raise InputError("The gzipped body is cut short. Send it again.")
