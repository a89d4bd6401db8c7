"""Read the weight, group and time of each row."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.library import Library
from qprune.errors import InputError
from qprune.formats.assembly.known_at import read_known_at
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, Role
from qprune.formats.tables.times import read_times


def read_weights(column: Column, library: Library) -> Floats:
    """Weights that leave something to score."""
    weights = np.array(column.finite(), np.float64)
    if weights.ndim > 1:
        raise InputError(f"{column.place()} has several values per row. Give each row one weight.")
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"{column.place(row)}: the weight {weights[row]:g} is negative. Use 0 or more."
        )
    if not weights.any():
        raise InputError(f"{column.place()}: every weight is 0. Give some rows a positive weight.")
    if library.classes and len(np.unique(library.labels[weights > 0])) < 2:
        raise InputError(
            f"{column.place()}: the rows with a positive weight are of a single class. "
            "Give weight to rows of two or more classes."
        )
    return weights


def read_groups(column: Column) -> Ints:
    """Codes from 0, in the sorted order of the groups' names."""
    names, codes = column.distinct
    return np.unique(np.array(names, object), return_inverse=True)[1].astype(np.int64)[codes]


def with_row_facts(
    library: Library, roles: Mapping[Role, Column], options: Options, report: Report
) -> Library:
    """The library with what these columns say about its rows."""
    if "weight" in roles:
        library = replace(library, weights=read_weights(roles["weight"], library))
    if "group" in roles:
        names = tuple(sorted(set(roles["group"].distinct[0])))
        library = replace(library, groups=read_groups(roles["group"]), group_names=names)
    if "time" in roles:
        library = replace(library, times=read_times(roles["time"]))
    return replace(library, known_at=read_known_at(library, roles, options, report))
