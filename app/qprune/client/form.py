"""A multipart body that streams its files, and can be sent again.

httpx's own needs every file open at once, and a folder may hold thousands. It also sends a
quotation mark in a file's name as %22, which would rename the model that the file holds.
"""

import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence

from qprune.formats.readers.archives import Entry

_CHUNK = 1 << 20


class Form:
    """Text fields and files, as `content` and `headers` for httpx."""

    def __init__(self, texts: Mapping[str, str], files: Mapping[str, Sequence[Entry]]) -> None:
        boundary = secrets.token_hex(16)
        head = f"--{boundary}\r\nContent-Disposition: form-data"
        self._parts: list[bytes | Entry] = []
        for field, text in texts.items():
            self._parts.append(f'{head}; name="{field}"\r\n\r\n{text}\r\n'.encode())
        for field, entries in files.items():
            for entry in entries:
                name = re.sub(r"[\r\n]", " ", entry.name).replace('"', '\\"')
                start = f'{head}; name="{field}"; filename="{name}"\r\n\r\n'
                self._parts += [start.encode(), entry, b"\r\n"]
        self._parts.append(f"--{boundary}--\r\n".encode())
        # With the length known, a server refuses too large a body before it is sent.
        self.headers = {
            "Content-Type": f"multipart/form-data; boundary={boundary}",
            "Content-Length": str(sum(map(_size, self._parts))),
        }

    def __iter__(self) -> Iterator[bytes]:
        for part in self._parts:
            if isinstance(part, bytes):
                yield part
                continue
            with part.open() as stream:
                while chunk := stream.read(_CHUNK):
                    yield chunk


def _size(part: bytes | Entry) -> int:
    if isinstance(part, bytes):
        return len(part)
    with part.open() as stream:
        return stream.seek(0, os.SEEK_END)
