"""The calls that `waiting` times. The release runs them too, so they use only public names."""

import time
from functools import cache

import numpy as np

import qprune

_load = cache(np.load)


def time_select(predictions, labels, arguments):
    """The seconds of the whole answer, and of the search in it."""
    select, began = qprune.select, time.perf_counter()
    selection = select(predictions, labels, **arguments)
    seconds = time.perf_counter() - began
    assert selection.estimate is not None
    return seconds, selection.search_seconds


def time_threads(matrix_file, labels, threads):
    return time_select(_load(matrix_file), labels, {"threads": threads})
