"""What can be wrong with a file as a whole: it is damaged, or it is no table."""

import errno
import lzma
import struct
import tarfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from xml.parsers.expat import ExpatError

import pyarrow as pa
from python_calamine import CalamineError

from qprune.errors import InputError
from qprune.formats.tables.names import printable

_DAMAGE = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, tokenize.TokenError,
    struct.error, pa.ArrowException, CalamineError, ExpatError, EOFError, OSError, ValueError,
    TypeError, LookupError, SyntaxError, RuntimeError, OverflowError, MemoryError,
)  # fmt: skip


class NotATableError(InputError):
    """A file of another kind, which is skipped in an archive and refused elsewhere."""


def is_full_disk(error: BaseException) -> bool:
    """Whether a write found no room, on the disk or under a quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turn what the libraries raise on a damaged file into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        if is_full_disk(error):
            raise
        # A panic in a Rust library has no class that can be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        cause = printable(str(error).strip()[:200]) or type(error).__name__
        raise InputError(
            f"{name} is damaged or cut short ({cause}). Save and send it again."
        ) from None
