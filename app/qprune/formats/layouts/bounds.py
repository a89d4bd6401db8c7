"""The bounds of prediction intervals, which lie on one side of their model on every row."""

import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.errors import InputError
from qprune.formats.layouts.sample import Sample
from qprune.formats.tables.table import Column

_WITH_LEVEL = re.compile(r".+_(lo|hi)_\d+(\.\d+)?")
_SIDE = re.compile(r"(^|[_.])(lo|hi|low|high|lower|upper|lwr|upr|lb|ub|q\d+)\d*($|[_.])")
_QUANTILE = re.compile(r"(^|[_.])(q|p|quantile|percentile)_?#|^#$")
_ASYMMETRY = 0.05
"""The share of an interval's width by which rounding may move its centre."""
_LEAST_COVERAGE = 0.3
_MOST_UNNAMED = 2000
"""Among more columns, comparing every pair would take longer than reading them."""


def find_bounds(sample: Sample) -> Iterator[tuple[Column, str]]:
    """Those that are named so, and pairs that lie evenly around a model."""
    columns, values = sample.columns, sample.values
    sided = np.array([bool(_SIDE.search(column.header_key)) for column in columns])
    named = np.flatnonzero(sided).tolist()
    found = {c for c in named if _is_bound(columns[c], values[c], values[~sided])}
    # A constant, or the labels with an offset, is in order with others for no such reason.
    varies = (np.ptp(values, axis=1) > 0) & (np.ptp(values - sample.y, axis=1) > 1e-9)
    rest = np.array([c for c in np.flatnonzero(varies) if columns[c].has_fractions], np.int64)
    uneven = []
    for centre, lows, highs in _enclosed(values, rest[:_MOST_UNNAMED]):
        for low, high in () if centre in found else product(lows, highs):
            if _are_one_sweep([columns[c] for c in (low, centre, high)]):
                continue
            # Like models can be in order too, but few labels lie between them.
            if np.mean((values[low] < sample.y) & (sample.y < values[high])) <= _LEAST_COVERAGE:
                continue
            width = values[high] - values[low]
            shift = np.abs(values[high] + values[low] - 2 * values[centre])
            if shift.sum() < _ASYMMETRY * width.sum():
                found |= {low, high}
            else:
                uneven.append((centre, low, high))
    for centre, low, high in uneven:
        if centre not in found and {columns[c] for c in {low, high} - found} - sample.kept:
            raise InputError(
                f"{columns[low].source}: {columns[low].name!r} and {columns[high].name!r} enclose "
                f"{columns[centre].name!r} on every row, so they may be the bounds of a prediction "
                "interval. If they are, list them in the option `ignore_columns`. If they are "
                "models, list them in `keep_columns`."
            )
    yield from ((columns[c], "a bound of an interval") for c in sorted(found))


def _are_one_sweep(columns: list[Column]) -> bool:
    """Whether the names differ only in their numbers, and these are no quantiles."""
    names = {re.sub(r"\d[\d._]*", "#", column.header_key) for column in columns}
    return len(names) == 1 and not _QUANTILE.search(names.pop())


def _is_bound(column: Column, own: Floats, models: Floats) -> bool:
    """Whether a column that is named for a side states its level, or keeps to one model's side."""
    if _WITH_LEVEL.fullmatch(column.header_key):
        return True
    gaps = models[np.ptp(models, axis=1) > 0] - own
    return bool((((gaps >= 0).all(1) | (gaps <= 0).all(1)) & (np.mean(gaps != 0, 1) > 0.5)).any())


def _enclosed(values: Floats, among: Ints) -> list[tuple[int, list[int], list[int]]]:
    """Each column with those that are always below it and always above it, the midmost first."""
    if len(among) < 3 or values.shape[1] < np.log2(100 * len(among) ** 2):
        return []  # so few rows could be in order by chance
    is_below = ~np.eye(len(among), dtype=bool)
    for row in values[among].T[:8]:
        is_below &= row[:, None] <= row
    lows, highs = (among[side] for side in np.nonzero(is_below))
    ties = np.zeros(len(lows))
    for row in values.T:
        in_order = row[lows] <= row[highs]
        lows, highs = lows[in_order], highs[in_order]
        ties = ties[in_order] + (row[lows] == row[highs])
    lows, highs = (side[ties < values.shape[1] / 2] for side in (lows, highs))
    found = [
        (centre, lows[highs == centre].tolist(), highs[lows == centre].tolist())
        for centre in np.intersect1d(lows, highs).tolist()
    ]
    return sorted(found, key=lambda own: -min(len(own[1]), len(own[2])))
