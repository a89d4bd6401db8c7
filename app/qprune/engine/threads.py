"""Sharing work among threads. It pays where the work is a kernel or a large numpy call."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

VALUES_A_SHARE = 2**20
"""Less work than this would not pay for starting a thread."""


def map_in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int, values_each: int
) -> list[_Result]:
    """The results in order. Each thread that there is enough work for takes one run of items."""
    count = min(threads, len(items), len(items) * values_each // VALUES_A_SHARE)
    if count <= 1:
        return list(map(function, items))
    shares = [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
    with ThreadPoolExecutor(count) as pool:
        return list(chain.from_iterable(pool.map(lambda own: list(map(function, own)), shares)))
