"""Sharing work among threads. It pays where the work is a kernel or a large numpy call."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

VALUES_A_SHARE = 2**20
"""Less work than this would not pay for starting a thread."""


def map_in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int
) -> list[_Result]:
    """The results in the order of the items."""
    if min(threads, len(items)) <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def shares_of(items: Sequence[_Item], values_each: int, threads: int) -> list[Sequence[_Item]]:
    """The items in order, as one run for each thread that there is enough work for."""
    count = max(1, min(threads, len(items), len(items) * values_each // VALUES_A_SHARE))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
