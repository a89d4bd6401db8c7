"""How kernels are compiled."""

import inspect
import os
import stat
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from qprune.engine.arrays import Array

_F = TypeVar("_F", bound=Callable[..., Any])


def _compile(function: _F, **options: Any) -> _F:
    # numba rebuilds a cached kernel only when the kernel's own file changes, and to find that out
    # it unpickles the old cache, which fails if an argument's type has moved. It names the cache
    # after the function, so put in that name this file and those whose kernels it may call.
    kernels = filter(numba.extending.is_jitted, function.__globals__.values())
    for path in sorted({inspect.getfile(k.py_func) for k in kernels} | {inspect.getfile(function)}):
        function.__qualname__ += f"_{zlib.crc32(Path(path).read_bytes()):x}"
    decorate = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    try:
        return cast(_F, decorate(function))
    except RuntimeError:
        # Neither the installation nor the home folder is writable. Child processes inherit this.
        folder = private_folder(Path(tempfile.gettempdir()))
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = str(folder)
        return cast(_F, decorate(function))


def private_folder(parent: Path) -> Path:
    """A folder for kernels that only this user can write to, and the same one at each start.

    numba runs what it finds there, and anyone can make a folder of any name in a shared `parent`.
    So the name proves nothing, and a folder is reused only for its owner and its mode.
    """
    prefix = f"qprune-kernels-{os.geteuid()}-"
    for folder in sorted(parent.glob(f"{prefix}*")):
        with suppress(FileNotFoundError):
            found = folder.lstat()
            is_private = found.st_uid == os.geteuid() and found.st_mode & 0o777 == 0o700
            if stat.S_ISDIR(found.st_mode) and is_private:
                return folder
    return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))


def kernel(function: _F) -> _F:
    """Compile a function whose arithmetic rounds exactly as numpy's does."""
    return _compile(function)


def summing_kernel(function: _F) -> _F:
    """Compile a function whose sums may be reordered, which lets them use vector instructions."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def cache_folder(compiled: Callable[..., Any]) -> Path:
    """Where numba keeps a kernel's machine code."""
    return Path(cast(Any, compiled).stats.cache_path)


def read_only(array: Array) -> Array:
    """A view that numba types like a memory map, so that one compilation serves both."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
