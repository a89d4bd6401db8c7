"""Bytes as UTF-8 text, in the encoding that the sender names or chardet finds."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import dropwhile, islice
from typing import BinaryIO

import chardet

from qprune.errors import InputError
from qprune.formats.report import Report
from qprune.formats.tables.table import File

# With more code pages to choose from, chardet takes a short French file for a Russian one.
_ENCODINGS = ("utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_UNMARKED = "UTF-16 (it holds NUL bytes)"
_GUESSES = {"cp1252": "Windows-1252", "utf-16-le": _UNMARKED, "utf-16-be": _UNMARKED}
"""The encodings that neither a byte order mark nor their structure proves."""


def blocks(stream: BinaryIO) -> Iterator[bytes]:
    """The rest of a stream, in pieces that fit the processor's cache."""
    return iter(partial(stream.read, 2**18), b"")


def detect_encoding(pieces: Iterable[bytes], candidates: Sequence[str]) -> str:
    """chardet's choice. It is shown the text from where that stops being ASCII, however late.

    Shown a whole file, it takes a header such as `BMA` for a bitmap's, and is slow on a large one.
    """
    rest = dropwhile(lambda piece: piece.isascii() and b"\0" not in piece, pieces)
    # Whole groups of four bytes are dropped, so that no UTF-16 or UTF-32 character is cut.
    sample = re.sub(rb"^(?:[\x01-\x7f]{4})*+", b"", b"".join(islice(rest, 2)))
    found = chardet.detect(sample, include_encodings=candidates, compat_names=False)
    return found["encoding"] or "utf-8"


def _unmarked_utf16(stream: BinaryIO) -> str | None:
    """UTF-16 with no byte order mark, told by the zero byte in every digit and separator.

    chardet finds it only where about half of the characters are letters, as few tables' are.
    """
    head = stream.read(4096)
    stream.seek(0)
    even, odd = head[::2].count(0), head[1::2].count(0)
    marked = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if marked or max(even, odd) <= max(len(head) / 8, 5 * min(even, odd)):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def to_utf8(file: File, encoding: str | None, report: Report) -> File:
    """The file as UTF-8, its stream just past any byte order mark. UTF-8 is not copied."""
    chosen = (
        encoding or _unmarked_utf16(file.stream) or detect_encoding(blocks(file.stream), _ENCODINGS)
    )
    if guess := None if encoding else _GUESSES.get(chosen):
        report.note(f"{file.name} was read as {guess}. Set `encoding` if names look wrong.")
    utf8 = file.stream if chosen == "utf-8" else io.BytesIO()
    file.stream.seek(0)
    try:
        for text in codecs.iterdecode(blocks(file.stream), chosen):
            if utf8 is not file.stream:
                utf8.write(text.encode())
            if "\0" in text:
                utf8.seek(0)
                line = utf8.read().partition(b"\0")[0].count(b"\n") + 1
                raise UnicodeError(f"line {line:,} holds a NUL character")
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise InputError(
            f"{file.name} cannot be read as {guess or chosen}: {cause}. Save it as plain UTF-8 "
            "text, or name its encoding in the option `encoding`."
        ) from None
    utf8.seek(0)
    head = utf8.read(64)
    utf8.seek(len(head) - len(re.sub(rb"^(\xef\xbb\xbf)+", b"", head)))
    return File(file.name, utf8)
