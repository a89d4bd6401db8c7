"""Where compiled kernels are kept between processes."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache of one function, quicker to open, which one process at a time fills."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            super().__init__(function)
        except RuntimeError:
            # Neither the installation nor the home folder is writable. Children inherit this.
            folder = private_folder(Path(tempfile.gettempdir()))
            os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = str(folder)
            super().__init__(function)
        self._turn = ExitStack()
        self._lock_path = Path(self.cache_path, f"{function.__module__}.{function.__name__}.lock")

    def attach(self, kernel: Any) -> None:
        compile_or_load = kernel.compile

        def in_turn(signature: Any) -> Any:
            with global_compiler_lock, self._turn:
                return compile_or_load(signature)

        kernel._cache, kernel.compile = self, in_turn

    @property
    def is_empty(self) -> bool:
        return not self._cache_file._load_index()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler and scipy.linalg, which takes longer than
        # a small job. Machine code needs only the runtime.
        rtsys.initialize(context)
        if (found := self._load_overload(signature, context)) is not None:
            return found
        from filelock import FileLock

        # Wait for a process that is compiling it already. Two that saved at once could also give
        # one file's number to two signatures.
        self._turn.enter_context(FileLock(self._lock_path))
        return self._load_overload(signature, context)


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
