"""Read each row's weight, group and time, and when its label became known."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints
from qprune.engine.library import Library
from qprune.errors import InputError
from qprune.formats.assembly.plan import to_quantities
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys, append_keys
from qprune.formats.tables.table import Column
from qprune.formats.tables.times import read_moments, read_times

_FEWEST_PAIRS = 10
_AGREEMENT = 0.95
"""The share of forecasts for one target that must have one label. A few may have been revised."""
_MOST_STEPS = 400
"""Between two cutoffs: enough for a year of days."""


def with_row_facts(library: Library, roles: Keys, options: Options, report: Report) -> Library:
    """The library with what these columns say about its rows."""
    if "weight" in roles:
        library = replace(library, weights=_read_weights(roles["weight"], library))
    if "group" in roles:
        names = tuple(sorted(set(roles["group"].distinct[0])))
        library = replace(library, groups=read_groups(roles["group"]), group_names=names)
    known_at = None
    if "time" in roles:
        library = replace(library, times=read_times(roles["time"]))
        if "target_time" in roles:
            known_at = _from_dates(roles["time"], roles["target_time"], options, report)
        elif "horizon" in roles:
            known_at = _from_horizons(library, roles["time"], roles["horizon"], report)
    elif "target_time" in roles:
        raise InputError(
            f"{roles['target_time'].place()} gives the time that each forecast is for, but no "
            "column gives the time at which it was made. Name that one in the option `time_column`."
        )
    return replace(library, known_at=known_at)


def read_groups(column: Column) -> Ints:
    """Codes from 0, in the sorted order of the groups' names."""
    names, codes = column.distinct
    return np.unique(np.array(names, object), return_inverse=True)[1].astype(np.int64)[codes]


def _read_weights(column: Column, library: Library) -> Floats:
    """Weights that leave something to score."""
    weights = np.array(to_quantities(column), np.float64)
    if weights[row := int(weights.argmin())] < 0:
        raise InputError(
            f"{column.place(row)}: the weight {weights[row]:g} is negative. Use 0 or more."
        )
    if not weights.any() or (library.classes and not np.ptp(library.labels[weights > 0])):
        fault = "only a single class has any weight" if weights.any() else "every weight is 0"
        raise InputError(f"{column.place()}: {fault}. Give more rows a positive weight.")
    return weights


def _from_dates(time: Column, target: Column, options: Options, report: Report) -> Ints | None:
    read_times(target)  # Its own faults are reported at their place.
    if (time.numbers is None) == (target.numbers is None):
        ranks = read_times(append_keys(time, target))
        made, due = ranks[: len(time)], ranks[len(time) :]
        return None if (made == due).all() else _first_to_know(made, due)
    fault = f"{target.place()} and {time.place()} cannot be compared, as only one holds dates."
    if options.target_time_column is not None:
        raise InputError(f"{fault} Write both as dates, or both as numbers.")
    report.warn(
        "misread",
        f"{fault} The held-out estimate may therefore train on labels that were not yet known, and "
        "be too good. Write both as dates, or both as numbers.",
    )
    return None


def _first_to_know(made: Array, due: Array) -> Ints:
    """The rank of the first cutoff that knows each target, which may be one past the last."""
    # Whoever still forecasts the cutoff's own date, as a hub does at horizon 0, does not know it.
    is_open = bool((due <= made).any())
    cutoffs, ranks = np.unique(made, return_inverse=True)
    dates, targets = np.unique(due, return_inverse=True)
    first = np.searchsorted(cutoffs, dates, "right" if is_open else "left").astype(np.int64)
    # Nor is a date known while it is still being forecast, as at horizon -1.
    np.maximum.at(first, targets, ranks + 1)
    return first[targets]


def _from_horizons(library: Library, time: Column, horizon: Column, report: Report) -> Ints | None:
    """A horizon has no unit, but only the right one gives forecasts for one target one label."""
    steps = horizon.numbers
    if steps is not None and np.isfinite(steps).all() and not horizon.has_fractions:
        moments, ranks = np.unique(read_moments(time), return_inverse=True)
        gaps = np.diff(moments)
        # Rounded, as months differ in length.
        made = np.cumsum([0, *(gaps / gaps.min(initial=np.inf)).round()])[ranks]
        tried = range(1, min(int(np.ptp(steps)), _MOST_STEPS) + 1)
        fitting = [n for n in tried if _have_one_label(library, made * n + steps)]
        if len(fitting) == 1:
            report.note(
                f"{horizon.name!r} says when each label became known. Judging by the labels, a "
                f"horizon of {fitting[0]} reaches from one cutoff to the next."
            )
            return _first_to_know(made * fitting[0], made * fitting[0] + steps)
    report.note(
        f"{horizon.name!r} was not used, because its unit could not be inferred from the labels. "
        "If forecasts reach past the next cutoff, give the time that each one is for, in the "
        "option `target_time_column` or the .npz key `target_time`."
    )
    return None


def _have_one_label(library: Library, due: Array) -> bool:
    """Whether rows of one series that are due together share a label, far beyond chance."""
    groups = np.zeros(library.rows) if library.groups is None else library.groups
    order = np.lexsort((due, groups))
    in_series, together = np.diff(groups[order]) == 0, np.diff(due[order]) == 0
    equal = np.diff(library.labels[order]) == 0
    pairs, others = equal[in_series & together], equal[in_series & ~together]
    if len(pairs) < _FEWEST_PAIRS or not len(others):
        return False
    return bool(1 - pairs.mean() < (1 - _AGREEMENT) * (1 - others.mean()))
