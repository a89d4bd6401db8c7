"""How kernels are compiled: each at its first call, unless the cache has it."""

import inspect
import time
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from qprune.engine.arrays import Array
from qprune.engine.scoring.inner_compiler import InnerCompiler
from qprune.engine.scoring.kernel_cache import KernelCache

_F = TypeVar("_F", bound=Callable[..., Any])

_EXACT = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SUMMING = _EXACT | {"fastmath": {"reassoc", "contract", "nsz"}}

_source_files: dict[int, str] = {}
"""The file of each kernel, by the kernel's `id`."""

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def work_clock() -> float:
    """Seconds on a clock that stands still while kernels compile or load."""
    return time.perf_counter() - (float(_compiling.duration) if _compiling.done else 0.0)


def kernel(function: _F) -> _F:
    """Compile a function whose arithmetic rounds exactly as numpy's does."""
    return _compile(function, _nrt=True, **_EXACT)


def summing_kernel(function: _F) -> _F:
    """Compile a function whose sums may be reordered, which lets them use vector instructions."""
    return _compile(function, _nrt=True, **_SUMMING)


def in_place_kernel(*, summing: bool = False, inner: bool = False) -> Callable[[_F], _F]:
    """For a kernel that neither makes nor returns an array, and so need not count references.

    That compiles several times faster, most of all when the arguments are tuples of arrays. An
    `inner` one is compiled only as a part of the kernels that call it, and Python interprets it.
    """
    options = {"_nrt": False, **(_SUMMING if summing else _EXACT)}

    def decorate(function: _F) -> _F:
        if not inner:
            return _compile(function, **options)
        _source_files[id(function)] = inspect.getfile(function)
        return cast(_F, register_jitable(pipeline_class=InnerCompiler, **options)(function))

    return decorate


def _compile(function: _F, **options: Any) -> _F:
    # numba rebuilds a cached kernel only when the kernel's own file changes, and to find that out
    # it unpickles the old cache, which fails if an argument's type has moved. It names the cache
    # after the function, so put in that name this file and those whose kernels it may call.
    own = inspect.getfile(function)
    for path in sorted({_source_files.get(id(v), own) for v in function.__globals__.values()}):
        function.__qualname__ += f"_{_checksum(path):x}"
    compiled = numba.njit(nogil=True, **options)(function)
    KernelCache(function).attach(compiled)
    _source_files[id(compiled)] = own
    return cast(_F, compiled)


@cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())


def cache_folder(compiled: Callable[..., Any]) -> Path:
    """Where numba keeps a kernel's machine code."""
    return Path(cast(Any, compiled).stats.cache_path)


def never_compiled(compiled: Callable[..., Any]) -> bool:
    """Whether the cache has nothing of a kernel, as after an install."""
    return bool(cast(Any, compiled)._cache.is_empty)


def read_only(array: Array) -> Array:
    """A view that numba types like a memory map, so that one compilation serves both."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
