"""Reading a large body in a subprocess, which is handed the body's open file.

A parser holds the interpreter's lock for as long as it runs, so in a thread it would stall every
other request. A process also gives its memory back, and is all that dies if there is too little.
"""

import multiprocessing
import os
import pickle
import re
import resource
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.uploads.multipart import Body, Part
from qprune.errors import InputError
from qprune.formats.readers.text import encoding_of
from qprune.formats.tables.caps import Caps, TooLargeError
from qprune.formats.tables.errors import is_out_of_memory

T = TypeVar("T")

SUBPROCESS_BYTES = 4 * 2**20
_SUBPROCESS_UNPACKED_BYTES = 64 * 2**20
_SPARE_BYTES = 256 * 2**20
"""For the stacks of a library's threads, and what else it needs for any file."""
_NICENESS = 10
_ARRAYS = re.compile(rb"(?s)\x93NUMPY|PK\x03\x04.{26}[^/\0.]{1,200}\.npy")
_ARRAY_BYTES_PER_TEXT_BYTE = 4
_LESS_MEMORY = (
    "Send fewer rows or models, use a compact format such as .npz, or give the server more memory "
    "and raise QPRUNE_MAX_UNPACKED_BYTES."
)
_one_at_a_time = threading.Lock()
encoding_of(b"warm up")  # chardet loads its models once, in the fork server, not in each child.


@contextmanager
def _refusing_without_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        detail = f"The server ran out of memory while it read the body. {_LESS_MEMORY}"
        raise ProblemError(Kind.TOO_LARGE, detail) from None


@contextmanager
def _limit_memory(room: int) -> Iterator[None]:
    """Let this process grow by so many bytes."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    used = int(Path("/proc/self/statm").read_bytes().split()[5]) * resource.getpagesize()
    most = sys.maxsize if before[0] == resource.RLIM_INFINITY else before[0]
    resource.setrlimit(resource.RLIMIT_DATA, (min(used + room + _SPARE_BYTES, most), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _leave_to_subprocess(room: int) -> NoReturn:
    raise TooLargeError("A thread's memory cannot be limited.")


@_refusing_without_memory()
def read_isolated(read: Callable[[Caps, Body], T], caps: Caps, body: Body) -> T:
    """`read(caps, body)`, in a subprocess if the body is large or may unpack to much. It blocks."""
    if sys.platform == "linux":  # No other system enforces the limit.
        caps = replace(caps, limit_memory=_limit_memory)
    if sum(parsing_bytes(body, part) for part in body.parts) >= SUBPROCESS_BYTES:
        return _read_in_subprocess(read, caps, body)
    thread_caps = replace(
        caps,
        unpacked_bytes=min(caps.unpacked_bytes, _SUBPROCESS_UNPACKED_BYTES),
        cells=min(caps.cells, _SUBPROCESS_UNPACKED_BYTES // 8),
        limit_memory=_leave_to_subprocess,
    )
    with suppress(TooLargeError):
        return read(thread_caps, body)
    # Such a body may be too small to have waited for a slot among the large uploads.
    with _one_at_a_time:
        return _read_in_subprocess(read, caps, body)


def parsing_bytes(body: Body, part: Part) -> int:
    """The size of a text that takes as long to read. numpy's arrays are copied, and not parsed."""
    is_array = _ARRAYS.match(body.read(part, 256))
    return part.size // _ARRAY_BYTES_PER_TEXT_BYTE if is_array else part.size


def _read_in_subprocess(read: Callable[[Caps, Body], T], caps: Caps, body: Body) -> T:
    # The fork server imports the readers once, so that a child starts in milliseconds.
    context = multiprocessing.get_context("forkserver")
    # Arrow would import pandas, where installed, in every child.
    readers = ["qprune.api.uploads.bodies", "pyarrow.parquet"]
    context.set_forkserver_preload([*readers, "pandas", __name__])
    descriptor = body.file.fileno()
    body.file.flush()
    ours, theirs = socket.socketpair()
    with ours, theirs, ours.makefile("rb") as pipe:
        socket.send_fds(ours, [b"."], [descriptor])
        args = (partial(read, caps), body.media_type, body.parts, theirs)
        child = context.Process(target=_run, args=args, daemon=True)
        child.start()
        theirs.close()
        try:
            # As a stream: `recv`, and so any process pool, would hold the matrix twice.
            outcome: T | Exception = pickle.load(pipe)
        except (EOFError, ConnectionError, pickle.UnpicklingError) as error:
            raise _exit_error(child) from error
        finally:
            child.kill()
            child.join()
            body.file.seek(0, os.SEEK_END)  # The child has moved the position that we buffer from.
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _exit_error(child: multiprocessing.process.BaseProcess) -> ProblemError:
    child.join(5)
    # The system kills a process for its memory, and C++ and Rust abort when they are refused any.
    if child.exitcode in (-signal.SIGKILL, -signal.SIGABRT):
        cause = "The process that read the body was killed, most likely for lack of memory."
        return ProblemError(Kind.TOO_LARGE, f"{cause} {_LESS_MEMORY}")
    return ProblemError(Kind.UNAVAILABLE, "The process that read the body stopped. Send it again.")


def _run(read: Callable[[Body], object], kind: str, parts: list[Part], link: socket.socket) -> None:
    # Ctrl-C reaches the whole group, and the server lets open requests finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    _, [descriptor], _, _ = socket.recv_fds(link, 1, 1)
    try:
        with _refusing_without_memory(), os.fdopen(descriptor, "rb") as file:
            outcome = read(Body(kind, parts, file))
    except (InputError, ProblemError, OSError) as error:
        outcome = error
    except Exception:
        outcome = RuntimeError(traceback.format_exc())
    with link.makefile("wb") as pipe:
        pickle.dump(outcome, pipe, protocol=5)
