"""What can be wrong with a file as a whole: it is damaged, or it is no table."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from qprune.errors import InputError
from qprune.text import printable


class NotATableError(InputError):
    """A file of another kind, which is skipped in an archive and refused elsewhere."""


def is_full_disk(error: BaseException) -> bool:
    """Whether a write found no room, on the disk or under a quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
        raise InputError(
            f"{name} is damaged or cut short ({cause}). Save and send it again."
        ) from None
