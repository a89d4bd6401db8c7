"""Reading a large body in a process of its own.

A parser holds the interpreter's lock for as long as it runs, so in a thread it would stall every
other request. A process also gives its memory back, and is all that dies if there is too little.
"""

import copyreg
import multiprocessing
import os
import pickle
import signal
import socket
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from qprune.api.errors.problems import ProblemError
from qprune.api.uploads.multipart import Body, Layout, reopen
from qprune.errors import InputError
from qprune.formats import TooLargeError

T = TypeVar("T")

APART_BYTES = 4 * 2**20
_MODEST_BYTES = 64 * 2**20
_NICENESS = 10
_one_at_a_time = threading.Lock()

copyreg.pickle(ProblemError, lambda error: (ProblemError, (error.kind, str(error), error.headers)))


def read_apart(read: Callable[..., T], body: Body, *arguments: Any) -> T:
    """`read(body, *arguments)`, in a child process if the body is large or unpacks to much.

    The last argument is the `Caps`. It blocks.
    """
    if sum(part.size for part in body.parts) >= APART_BYTES:
        return _in_child(read, body, arguments)
    *others, caps = arguments
    modest = replace(
        caps,
        unpacked_bytes=min(caps.unpacked_bytes, _MODEST_BYTES),
        cells=min(caps.cells, _MODEST_BYTES // 8),
    )
    with suppress(TooLargeError):
        return read(body, *others, modest)
    # Such a body may be too small to have waited for a place among the large uploads.
    with _one_at_a_time:
        return _in_child(read, body, arguments)


def _in_child(read: Callable[..., T], body: Body, arguments: tuple[Any, ...]) -> T:
    # The fork server imports the readers once, so that a child starts in milliseconds.
    context = multiprocessing.get_context("forkserver")
    # Arrow would import pandas, where installed, in every child.
    context.set_forkserver_preload(["qprune.api.uploads.bodies", "pandas", __name__])
    ours, theirs = socket.socketpair()
    child = context.Process(
        target=_read, args=(theirs, read, body.layout(), arguments), daemon=True
    )
    with ours, ours.makefile("rb") as answers:
        with theirs:
            child.start()
        try:
            socket.send_fds(ours, [b"\0"], [body.descriptor()])
            pickled, sizes = pickle.load(answers)
            # Unlike a bytearray, these are not first zeroed under the lock.
            buffers = [np.empty(size, np.uint8).data for size in sizes]
            if [answers.readinto(buffer) for buffer in buffers] != sizes:
                raise EOFError
        except (EOFError, ConnectionError, pickle.UnpicklingError) as error:
            raise _death(child) from error
        finally:
            child.kill()
            child.join()
    outcome: T | Exception = pickle.loads(pickled, buffers=buffers)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _death(child: multiprocessing.process.BaseProcess) -> Exception:
    child.join(5)
    if child.exitcode == -signal.SIGKILL:
        return ProblemError(
            "too-large",
            "The process that read the body was killed, most likely for lack of memory. Send "
            "fewer rows or models, or use a compact format such as .npz.",
        )
    return ProblemError("unavailable", "The process that read the body stopped. Send it again.")


def _read(
    parent: socket.socket, read: Callable[..., Any], layout: Layout, arguments: tuple[Any, ...]
) -> None:
    # Ctrl-C reaches the whole group, and the server lets open requests finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    _, [descriptor], _, _ = socket.recv_fds(parent, 1, 1)
    with os.fdopen(descriptor, "rb") as file:
        try:
            outcome = read(reopen(file, layout), *arguments)
        except (InputError, ProblemError, OSError) as error:
            outcome = error
        except Exception:
            outcome = RuntimeError(traceback.format_exc())
    # Arrays travel beside the pickle, which spares each side a copy.
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(outcome, protocol=5, buffer_callback=buffers.append)
    parent.sendall(pickle.dumps((pickled, [buffer.raw().nbytes for buffer in buffers])))
    for buffer in buffers:
        parent.sendall(buffer.raw())
