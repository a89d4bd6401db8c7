"""Bytes as UTF-8 text, in the encoding that the sender names or chardet finds."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import chardet

from qprune.errors import InputError
from qprune.formats.readers.input_file import InputFile

# With more code pages to choose from, chardet takes a short French file for a Russian one.
_ENCODINGS = ("ascii", "utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def blocks(stream: BinaryIO) -> Iterator[bytes]:
    """The rest of a stream, in pieces that fit the processor's cache."""
    return iter(partial(stream.read, 2**18), b"")


def encoding_of(data: bytes, among: Sequence[str] = _ENCODINGS) -> str:
    """The encoding that chardet finds signs of, or else UTF-8, which is then decoded strictly.

    An ASCII start shows no signs, and chardet takes a header such as `BMI` for a bitmap's.
    """
    found = chardet.detect(
        data, include_encodings=among, compat_names=False, max_bytes=len(data) + 1
    )["encoding"]
    return "utf-8" if found is None or found == "ascii" else found


def to_utf8(file: InputFile, encoding: str) -> InputFile:
    """The file as UTF-8, its stream just past any byte order mark. UTF-8 is not copied."""
    utf8 = file.stream if encoding == "utf-8" else io.BytesIO()
    file.stream.seek(0)
    try:
        for text in codecs.iterdecode(blocks(file.stream), encoding):
            if utf8 is not file.stream:
                utf8.write(text.encode())
            if "\0" in text:
                utf8.seek(0)
                line = utf8.read().partition(b"\0")[0].count(b"\n") + 1
                raise UnicodeError(f"line {line:,} holds a NUL character")
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise InputError(
            f"{file.name} cannot be read as {encoding}: {cause}. Save it as plain UTF-8 "
            "text, or name its encoding in the option `encoding`."
        ) from None
    utf8.seek(0)
    head = utf8.read(64)
    utf8.seek(len(head) - len(re.sub(rb"^(\xef\xbb\xbf)+", b"", head)))
    return replace(file, stream=utf8)
