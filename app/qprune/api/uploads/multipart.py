"""A request's body as named parts that share one temporary file.

Starlette's form parser opens a file for each large part, which a library of thousands of files
would run out of, and takes a body that was cut short for a whole one.
"""

import io
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, MultipartState, parse_options_header
from starlette.concurrency import run_in_threadpool

from qprune.errors import InputError
from qprune.formats.tables.caps import TooLargeError

MULTIPART = "multipart/form-data"
_MAX_PARTS = 200_000
_IN_MEMORY_BYTES = 16 << 20
_BATCH_BYTES = 1 << 20


class Part(NamedTuple):
    """One field of a form, or a whole body, and its place in the body's file."""

    name: str
    filename: str | None
    start: int
    size: int


class Body:
    """A form's parts, or one part without a name for any other media type."""

    def __init__(self, media_type: str, parts: list[Part], file: IO[bytes]) -> None:
        self.media_type, self.parts, self.file = media_type, parts, file
        self.is_form = media_type == MULTIPART
        self._lock = threading.Lock()

    def read(self, part: Part, most: int = sys.maxsize, offset: int = 0) -> bytes:
        """A part's bytes, or `most` of them from `offset` on."""
        with self._lock:
            self.file.seek(part.start + min(offset, part.size))
            return self.file.read(max(0, min(most, part.size - offset)))

    def open(self, part: Part) -> io.BufferedReader:
        """A part as a file of its own."""
        return io.BufferedReader(_PartFile(self, part), min(part.size + 1, 8192))


class _PartFile(io.RawIOBase):
    def __init__(self, body: Body, part: Part) -> None:
        self._body, self._part, self._position = body, part, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(0, (0, self._position, self._part.size)[whence] + offset)
        return self._position

    def readall(self, most: int = sys.maxsize) -> bytes:
        data = self._body.read(self._part, most, self._position)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any, /) -> int:
        data = self.readall(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@asynccontextmanager
async def received(content_type: str | None, chunks: AsyncIterator[bytes]) -> AsyncIterator[Body]:
    """Take in the body. No thread is held while the client is slow."""
    kind, parameters = parse_options_header(content_type)
    media_type = kind.decode("latin-1").lower()
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    try:
        if media_type == MULTIPART:
            parts = await _FormParser(file).parse(chunks, parameters.get(b"boundary"))
        else:
            await _copy_chunks(chunks, file.write)
            parts = [Part("", None, 0, file.tell())]
        yield Body(media_type, parts, file)
    finally:
        # Freeing a large file's blocks takes long enough to hold up other requests.
        await run_in_threadpool(file.close)


async def _copy_chunks(chunks: AsyncIterator[bytes], write: Callable[[bytes], object]) -> None:
    batch, size = [], 0
    async for chunk in chunks:
        batch.append(chunk)
        size += len(chunk)
        if size >= _BATCH_BYTES:
            await run_in_threadpool(write, b"".join(batch))
            batch, size = [], 0
    await run_in_threadpool(write, b"".join(batch))


class _FormParser:
    """Writes a form's parts to a file, one after another."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._parts: list[Part] = []
        self._name, self._value, self._disposition = bytearray(), bytearray(), b""
        self._start = 0

    async def parse(self, chunks: AsyncIterator[bytes], boundary: bytes | None) -> list[Part]:
        if not boundary:
            raise InputError(
                "The Content-Type header names no multipart boundary. "
                "Leave the header out, and let your HTTP client set it."
            )
        callbacks: Any = {
            "on_header_field": lambda data, start, end: self._name.extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
            "on_header_end": self._end_header,
            "on_part_data": lambda data, start, end: self._file.write(memoryview(data)[start:end]),
            "on_part_end": self._end_part,
        }
        try:
            parser = MultipartParser(boundary, callbacks)
            await _copy_chunks(chunks, parser.write)
        except FormParserError as error:
            raise InputError(
                f"The body is not valid multipart data ({error}). "
                "Let your HTTP client build the form."
            ) from error
        if parser.state != MultipartState.END:
            raise InputError("The multipart body ends before its closing boundary. Send it again.")
        return self._parts

    def _end_header(self) -> None:
        if self._name.lower() == b"content-disposition":
            self._disposition = bytes(self._value)
        self._name.clear()
        self._value.clear()

    def _end_part(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        if b"name" not in parameters:
            raise InputError(
                f"Part {len(self._parts) + 1} of the form has no name. "
                "Give it one in its Content-Disposition header."
            )
        if len(self._parts) == _MAX_PARTS:
            raise TooLargeError(
                f"The form has more than {_MAX_PARTS:,} parts. Put the predictions in one file."
            )
        name = parameters[b"name"].decode(errors="replace")
        filename = parameters.get(b"filename", b"").decode(errors="replace") or None
        self._parts.append(Part(name, filename, self._start, self._file.tell() - self._start))
        self._start, self._disposition = self._file.tell(), b""
