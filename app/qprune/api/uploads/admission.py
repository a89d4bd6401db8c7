"""Taking turns over bodies, so that uploads use bounded memory and none of the readers' threads."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Send

from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.uploads.encodings import decoded
from qprune.api.uploads.multipart import Body, received
from qprune.formats.tables.caps import TooLargeError
from qprune.store.serialization import Read

T = TypeVar("T")

LARGE_BYTES = 1 << 20
_SMALL_THREADS = 8
_TIMEOUT_SECONDS = 60
"""For each `LARGE_BYTES` of a body, and each piece of a streamed answer."""
_room = ContextVar[float]("room")
"""The stored bytes that this request may still load."""


class Uploads:
    """A large body waits, unread, for one of a few slots. A small one never waits for those."""

    def __init__(self, slots: int, tenants: int, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._slots = asyncio.Semaphore(slots)
        # One tenant's slow or many uploads leave a slot for the others.
        share = max(1, slots - 1) if tenants > 1 else slots
        self._shares = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(share))
        self._large_threads = CapacityLimiter(slots)
        self._small_threads = CapacityLimiter(_SMALL_THREADS)

    async def take(
        self, request: Request, use: Callable[[Body], T], until: AsyncExitStack | None = None
    ) -> T:
        """Receive a request's body, and call the blocking `use` on it.

        Its slot is free on return, or when `until` closes.
        """
        has_slot = False
        _room.set(LARGE_BYTES)

        async def wait_for_slot() -> None:
            nonlocal has_slot
            for limit in (self._shares[request.state.tenant], self._slots):
                await (until or held).enter_async_context(limit)
            has_slot = True
            _room.set(math.inf)

        async def chunks() -> AsyncIterator[bytes]:
            size = 0
            async for chunk in decoded(request.headers, self._arriving(request)):
                # Counted, since a chunked or compressed body does not declare its length.
                size += len(chunk)
                self._check_size(size, "Decompressed, the body")
                if size > LARGE_BYTES and not has_slot:
                    await wait_for_slot()
                yield chunk

        async with (
            AsyncExitStack() as held,
            received(request.headers.get("content-type"), chunks()) as body,
        ):
            if not has_slot:
                with suppress(_NeedsSlotError):
                    return await to_thread.run_sync(use, body, limiter=self._small_threads)
                await wait_for_slot()
            return await to_thread.run_sync(use, body, limiter=self._large_threads)

    async def _arriving(self, request: Request) -> AsyncIterator[bytes]:
        """The body as it is sent. A client that is gone, or very slow, must not keep its slot."""
        self._check_size(int(request.headers.get("content-length", 0)), "The body")
        chunks, size, waited = request.stream(), 0, 0.0
        while True:
            # Only the wait for the client counts, and not the wait for a slot or for the disk.
            began = time.monotonic()
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS - waited):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                raise ProblemError(
                    Kind.STALLED,
                    f"The upload is too slow: under 1 MiB arrived in {_TIMEOUT_SECONDS} seconds. "
                    "Compress the body, or send it again over a faster connection.",
                    {"Connection": "close"},
                ) from None
            if chunk is None:
                return
            is_next_mib = (size + len(chunk)) // LARGE_BYTES > size // LARGE_BYTES
            waited = 0 if is_next_mib else waited + time.monotonic() - began
            size += len(chunk)
            self._check_size(size, "The body")
            yield chunk

    def _check_size(self, size: int, what: str) -> None:
        if size > self._max_bytes:
            raise TooLargeError(
                f"{what} is larger than this server's limit of {self._max_bytes:,} bytes. Send "
                "fewer rows or models, use a compact format such as .npz, or raise "
                "QPRUNE_MAX_UPLOAD_BYTES."
            )


class _NeedsSlotError(Exception):
    """A request without a slot would load more than a small body holds."""


def counted(read: Read, blob_id: str, offset: int, size: int) -> bytes:
    """Load stored bytes. A request that proves large by this starts again, with a slot."""
    _room.set(_room.get() - size)
    if _room.get() < 0:
        raise _NeedsSlotError
    return read(blob_id, offset, size)


class StreamWithTimeout(StreamingResponse):
    """Hangs up on a client that stops reading, which would keep its slot for ever."""

    async def stream_response(self, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await send(message)

        with suppress(TimeoutError):
            await super().stream_response(send_in_time)
