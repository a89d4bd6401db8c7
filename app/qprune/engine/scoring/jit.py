"""How kernels are compiled: each at its first call, unless numba's cache has it.

numba is imported with the first module that has a kernel.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

_pauses: list[Callable[[], float]] = []
"""Each gives some seconds that have gone to the compiler."""


def work_clock() -> float:
    """Seconds on a clock that stands still while kernels compile or load."""
    return time.perf_counter() - sum(seconds() for seconds in _pauses)


def kernel(function: _F) -> _F:
    """Compile a function whose arithmetic rounds exactly as numpy's does."""
    return _compile(function, fastmath=False)


def summing_kernel(function: _F) -> _F:
    """Compile a function whose sums may be reordered, which lets them use vector instructions."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: _F, fastmath: bool | set[str]) -> _F:
    njit, options = _njit(), {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(_F, njit(function, cache=True, **options))
    except RuntimeError:  # numba can write its cache nowhere, so each process compiles its own
        return cast(_F, njit(function, **options))


@cache
def _njit() -> Any:
    began = time.perf_counter()
    from numba import njit
    from numba.core import event

    importing, compiling = time.perf_counter() - began, event.TimingListener()
    event.register("numba:compiler_lock", compiling)
    _pauses.append(lambda: importing + (compiling.duration if compiling.done else 0.0))
    return njit
