"""The calls of `select` that `waiting` times. They run under the release too."""

from functools import cache

import qprune
from benchmarks.scaling import synthetic
from benchmarks.timing import timed

_synthetic = cache(synthetic)


def time_select(predictions, labels, arguments):
    """The seconds of the whole answer, and of the search in it."""
    seconds, selection = timed(lambda: qprune.select(predictions, labels, **arguments))
    assert selection.estimate is not None
    return seconds, selection.search_seconds


def time_threads(shape, threads):
    library = _synthetic(*shape)
    return time_select(library.predictions, library.labels, {"threads": threads})
