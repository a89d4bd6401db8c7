"""How much work a part of a body is to read, told by its first bytes."""

import re

from qprune.api.uploads.multipart import FormField

_ARRAYS = re.compile(rb"(?s)\x93NUMPY|PK\x03\x04.{26}[^/\0.]{1,200}\.npy")
_ARRAY_BYTES_PER_TEXT_BYTE = 4


def parsing_bytes(field: FormField) -> int:
    """The size of a text that takes as long. numpy's arrays are copied, and not parsed."""
    head = field.stream.read(256)
    field.stream.seek(0)
    return field.size // _ARRAY_BYTES_PER_TEXT_BYTE if _ARRAYS.match(head) else field.size
