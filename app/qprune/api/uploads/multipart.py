"""A request's body as named, seekable fields that share one temporary file.

Starlette's form parser opens a file for each large part, which a library of thousands of files
would run out of, and takes a body that was cut short for a whole one.
"""

import io
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeAlias

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool

from qprune.api.errors.problems import ProblemError
from qprune.errors import InputError

MULTIPART = "multipart/form-data"
MAX_PARTS = 200_000
_IN_MEMORY_BYTES = 16 << 20
_BATCH_BYTES = 1 << 20

Layout: TypeAlias = tuple[str, list[tuple[str, str | None, int]]]
"""A body's media type, and each field's name, file name and size."""


@dataclass(frozen=True)
class FormField:
    """One field of a form, or a whole body."""

    name: str
    filename: str | None
    size: int
    stream: io.BufferedReader


@dataclass(frozen=True)
class Body:
    """A form's fields, or one field without a name for any other media type."""

    media_type: str
    fields: list[FormField]
    file: IO[bytes]
    """Holds the fields, one after another."""

    def layout(self) -> Layout:
        return self.media_type, [(field.name, field.filename, field.size) for field in self.fields]


def reopen(file: IO[bytes], layout: Layout) -> Body:
    """A body that another process received."""
    media_type, entries = layout
    spool, fields = _Spool(file), []
    file.seek(0)
    for name, filename, size in entries:
        file.seek(size, io.SEEK_CUR)
        fields.append(spool.cut(name, filename))
    return Body(media_type, fields, file)


@asynccontextmanager
async def received(content_type: str | None, chunks: AsyncIterator[bytes]) -> AsyncIterator[Body]:
    """Take in the body. No thread is held while the client is slow."""
    kind, parameters = parse_options_header(content_type)
    media_type = kind.decode("latin-1").lower()
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    try:
        spool = _Spool(file)
        if media_type == MULTIPART:
            yield Body(
                media_type, await _parse_form(chunks, parameters.get(b"boundary"), spool), file
            )
        else:
            await _copy_chunks(chunks, spool.write)
            yield Body(media_type, [spool.cut("", None)], file)
    finally:
        # Freeing a large file's blocks takes long enough to hold up other requests.
        await run_in_threadpool(file.close)


async def _copy_chunks(chunks: AsyncIterator[bytes], write: Callable[[bytes], object]) -> None:
    batch: list[bytes] = []

    def flush() -> None:
        for chunk in batch:
            write(chunk)
        batch.clear()

    size = 0
    async for chunk in chunks:
        batch.append(chunk)
        size += len(chunk)
        if size >= _BATCH_BYTES:
            await run_in_threadpool(flush)
            size = 0
    await run_in_threadpool(flush)


async def _parse_form(
    chunks: AsyncIterator[bytes], boundary: bytes | None, spool: "_Spool"
) -> list[FormField]:
    if not boundary:
        raise InputError(
            "The Content-Type header names no multipart boundary. "
            "Leave the header out, and let your HTTP client set it."
        )
    form = _FormParser(spool)
    try:
        await _copy_chunks(chunks, form.parser(boundary).write)
    except FormParserError as error:
        raise InputError(
            f"The body is not valid multipart data ({error}). Let your HTTP client build the form."
        ) from error
    if not form.ended:
        raise InputError("The multipart body ends before its closing boundary. Send it again.")
    return form.fields


class _Spool:
    """A file that is written once and then cut into fields."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._start = 0

    def write(self, data: bytes | memoryview) -> None:
        self._file.write(data)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def cut(self, name: str, filename: str | None) -> FormField:
        """Make a field of what was written since the last one."""
        start, self._start = self._start, self._file.tell()
        size = self._start - start
        file_slice = _FileSlice(self, start, size)
        return FormField(name, filename, size, io.BufferedReader(file_slice, min(size + 1, 8192)))


class _FileSlice(io.RawIOBase):
    """A range of the spool that reads like a file of its own."""

    def __init__(self, spool: _Spool, start: int, size: int) -> None:
        self._spool, self._start, self._size = spool, start, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readall(self) -> bytes:
        return self._take(self._size)

    def readinto(self, buffer: Any, /) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _take(self, most: int) -> bytes:
        size = min(most, self._size - self._position)
        data = self._spool.read(self._start + self._position, size) if size > 0 else b""
        self._position += len(data)
        return data


class _FormParser:
    """Collects a multipart parser's events into fields."""

    def __init__(self, spool: _Spool) -> None:
        self.fields: list[FormField] = []
        self.ended = False
        self._spool = spool
        self._name, self._value = bytearray(), bytearray()
        self._disposition = b""

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_part_data": lambda data, start, end: self._spool.write(
                    memoryview(data)[start:end]
                ),
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _end_header(self) -> None:
        if self._name.lower() == b"content-disposition":
            self._disposition = bytes(self._value)
        self._name.clear()
        self._value.clear()

    def _end_part(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        if b"name" not in parameters:
            raise InputError(
                f"Part {len(self.fields) + 1} of the form has no name. "
                "Give it one in its Content-Disposition header."
            )
        if len(self.fields) == MAX_PARTS:
            raise ProblemError(
                "too-large",
                f"The form has more than {MAX_PARTS:,} parts. Put the predictions in one file.",
            )
        name = parameters[b"name"].decode(errors="replace")
        filename = parameters.get(b"filename", b"").decode(errors="replace")
        self.fields.append(self._spool.cut(name, filename or None))

    def _end(self) -> None:
        self.ended = True
