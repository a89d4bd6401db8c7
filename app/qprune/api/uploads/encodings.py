"""Undoing a body's `Content-Encoding` as the body arrives, and limiting its size."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from starlette.datastructures import Headers

from qprune.api.errors.problems import Kind, ProblemError
from qprune.errors import InputError
from qprune.formats.tables.caps import TooLargeError

_GZIP = 16 + zlib.MAX_WBITS
_PIECE_BYTES = 1 << 18
"""The most that is decompressed at once, however well the body was compressed."""


def decoded(headers: Headers, chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    """The body as it was before compression. Before and after, it may be up to `limit` bytes."""
    _check_size(int(headers.get("content-length", 0)), limit, "The body")
    chunks = _within(limit, chunks, "The body")
    named = ",".join(headers.getlist("content-encoding")).lower().split(",")
    match [name for name in map(str.strip, named) if name not in ("", "identity")]:
        case []:
            return chunks
        case ["gzip" | "x-gzip"]:
            return _within(limit, _gunzipped(chunks), "Decompressed, the body")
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


async def _within(limit: int, pieces: AsyncIterator[bytes], what: str) -> AsyncIterator[bytes]:
    size = 0
    async for piece in pieces:
        size += len(piece)
        _check_size(size, limit, what)
        yield piece


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TooLargeError(
            f"{what} is larger than this server's limit of {limit:,} bytes. Send fewer rows or "
            "models, use a compact format such as .npz, or raise QPRUNE_MAX_UPLOAD_BYTES."
        )
