"""A text file in any usual encoding, as UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from qprune.errors import InputError
from qprune.formats.report import Report
from qprune.formats.tables.table import File

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_SCRIPTS = [
    ("cp1251", "Windows-1251", r"[\u0401-\u042f]?[\u0430-\u0451\u0454\u0456\u0457]{2,}", 0.8),
    ("euc_kr", "Korean (EUC-KR)", r"[\uac00-\ud7a3]+", 1.0),
    ("gb2312", "Chinese (GB 2312)", r"[\u4e00-\u9fff]+", 0.8),
    ("cp932", "Japanese (Shift JIS)", r"[\u3040-\u30ff\u4e00-\u9fff]+", 0.8),
]
"""Each code page, the words that it should give, and the share of the text that they must be."""
_BLOCK_BYTES = 2**18
# Windows gives its five unused bytes characters too, so two names never become one.
_WESTERN = "".join(bytes([b]).decode("cp1252", errors="ignore") or chr(b) for b in range(256))


def read_utf8(file: File, report: Report) -> bytes:
    """The file's text, with no byte order mark."""
    return open_utf8(file, report).read()


def open_utf8(file: File, report: Report) -> BinaryIO:
    """A stream that stands at the start of the text. UTF-8 is checked, and not copied."""
    stream = file.stream
    stream.seek(0)
    head = stream.read(4096)
    start = len(head) - len(re.sub(rb"^(\xef\xbb\xbf)+", b"", head))
    stream.seek(start)
    if (encoding := _declared(head)) or not _is_plain_utf8(stream):
        stream.seek(start)
        return io.BytesIO(_decode(file.name, stream.read(), encoding, report).encode())
    stream.seek(start)
    return stream


def blocks(stream: BinaryIO) -> Iterator[bytes]:
    """The rest of a stream, in pieces that fit the processor's cache."""
    while block := stream.read(_BLOCK_BYTES):
        yield block


def _is_plain_utf8(stream: BinaryIO) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for block in blocks(stream):
            if b"\0" in block:
                return False
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def _decode(name: str, data: bytes, encoding: str | None, report: Report) -> str:
    if encoding is None:
        text = _from_code_page(name, data, report)
    else:
        try:
            text = data.decode(encoding).lstrip("\ufeff")
        except UnicodeError as error:
            raise InputError(
                f"{name} begins as {encoding.upper()} text but is damaged ({error}). "
                "Save it again as UTF-8."
            ) from None
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise InputError(
            f"{name}, line {line:,} holds a NUL character, so the file is not plain text. "
            "Remove it, or save the table again as CSV."
        )
    return text


def _from_code_page(name: str, data: bytes, report: Report) -> str:
    text, label = _in_other_script(data) or (
        data.decode("latin-1").translate(_WESTERN),
        "Windows-1252",
    )
    report.note(
        f"{name} is not UTF-8, so it was read as {label}. If names look wrong, save it as UTF-8."
    )
    return text


def _in_other_script(data: bytes) -> tuple[str, str] | None:
    """The text and its code page, unless its rare bytes stand alone as accented letters do."""
    runs = re.findall(rb"[\x80-\xff]+", data[: 2**20])
    if 2 * sum(len(run) for run in runs if len(run) > 2) <= sum(map(len, runs)):
        return None
    for encoding, label, words, share in _SCRIPTS:
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        foreign = re.sub(r"[\x00-\x7f]+", " ", text[: 2**20])
        if sum(map(len, re.findall(words, foreign))) >= share * len(foreign.replace(" ", "")):
            return text, label
    return None


def _declared(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # UTF-16 with no mark: digits and separators have a zero for every other byte.
    even, odd = (head[start::2].count(0) / max(len(head), 1) for start in (0, 1))
    if max(even, odd) > 0.3 and min(even, odd) < 0.05:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
