"""What a library's error says about a file: it is damaged, or there was no room for it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from qprune.errors import InputError
from qprune.formats.tables.caps import TooLargeError
from qprune.text import printable

_NO_THREAD = "Unknown error: Failed to launch worker thread"


def is_full_disk(error: BaseException) -> bool:
    """Whether a write found no room, on the disk or under a quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. numpy's and Arrow's errors for that are `MemoryError`s."""
    refused = isinstance(error, OSError) and error.errno == errno.ENOMEM
    # Arrow has no class for this one: there was no room for a thread's stack.
    no_thread = isinstance(error, pa.ArrowException) and str(error).startswith(_NO_THREAD)
    return refused or no_thread or isinstance(error, MemoryError)


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Turn what the libraries raise on a damaged file into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # A panic in a Rust library has no class that can be imported.
        is_damage = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if is_full_disk(error) or not is_damage:
            raise
        cause = printable(str(error).strip()[:200]) or type(error).__name__
        if is_out_of_memory(error):
            raise TooLargeError(
                f"Reading {name} ran out of memory ({cause}). Send fewer rows or models, or free "
                "more memory and, on a server, raise QPRUNE_MAX_UNPACKED_BYTES. If the file is "
                "small, it may be damaged: save and send it again."
            ) from None
        raise InputError(
            f"{name} is damaged or cut short ({cause}). Save and send it again."
        ) from None
