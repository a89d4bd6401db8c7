"""Observed values, which a table of their own holds once for all the forecasts of a date."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.errors import InputError, listing
from qprune.formats.layouts.cells import cell, cells_where, count_distinct
from qprune.formats.layouts.forecasts.frames import Frame
from qprune.formats.layouts.joining import Placed, merge
from qprune.formats.layouts.roles import unclear_labels
from qprune.formats.report import Report
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column, Role, text_cells
from qprune.formats.tables.times import read_moments, read_times

_DAYS = {"day": 1, "wk": 7, "week": 7, "month": 30}
_ADVICE = "Keep one for each series and date, or name the series in the option `group_column`."


def look_up(frame: Frame, truths: list[Frame], report: Report) -> dict[Role, Column]:
    """The labels for a frame's lines, and what else the options name in the tables of labels."""
    lines = np.arange(len(frame))
    found: dict[Role, list[Placed]] = defaultdict(list)
    if frame.labels is not None:
        found["label"].append((frame.labels, lines))
    for truth in truths:
        for role, column in _matched(frame, truth, report).items():
            found[role].append((column, lines))
    roles = {role: merge_known(role, held, len(frame)) for role, held in found.items()}
    needs_all = truths and frame.options.missing not in ("keep", "drop_rows")
    if needs_all and len(gaps := frame.ids.take(lines[cells_where(roles["label"], is_missing)])):
        raise InputError(
            f"{listing(truth.source for truth in truths)} has no observed value for "
            f"{count_distinct(gaps):,} of the {count_distinct(frame.ids):,} forecasts in "
            f"{frame.source}, such as {cell(gaps, 0)!r}. Write the series and dates alike in "
            "both or, if the values are not known yet, set the option `missing` to 'drop_rows'."
        )
    return roles


def _matched(frame: Frame, truth: Frame, report: Report) -> dict[Role, Column]:
    """What one table of observed values says about each line of a frame."""
    if truth.labels is None and len(truth.others) != 1:
        raise unclear_labels(truth.source, truth.columns)
    keys = dict(frame.keys)
    found: dict[Role, Column] = {}
    if {"horizon", "cutoff"} <= keys.keys() and truth.date is not None:
        ahead = _dates_ahead(frame, keys["cutoff"], keys.pop("horizon"), truth.date, report)
        keys["date"] = found["target_time"] = ahead
    # What was observed does not depend on when it was forecast, or under which scenario.
    needed = [n for n, c in keys.items() if n != "cutoff" and "scenario" not in c.name.lower()]
    if lacking := [keys[name].name for name in needed if name not in truth.keys]:
        raise InputError(
            f"{truth.source} cannot be matched with the forecasts, as it has no column for their "
            f"{listing(lacking)}. Add it."
        )
    shared = {keys[name]: truth.keys[name] for name in keys if name in truth.keys}
    names, codes = frame.joined(*shared).distinct
    their_names, their_codes = truth.joined(*shared.values()).distinct
    position = {name: i for i, name in enumerate(names)}
    places = np.array([position.get(name, -1) for name in their_names], np.int64)[their_codes]
    lines = _latest(truth, np.flatnonzero(places >= 0), places, report)
    given = {r: c for r, c in truth.stated.items() if r != "id" and r not in frame.roles}
    given["label"] = truth.labels or truth.others[0]
    for role, column in given.items():
        by_key = merge_known(role, [(column.take(lines), places[lines])], len(names))
        found[role] = by_key.take(codes)
    report.note(
        f"The labels are {given['label'].name!r} in {truth.source}, matched with the forecasts by "
        f"{listing(column.name for column in shared.values())}."
    )
    return found


def merge_known(role: Role, held: list[Placed], rows: int) -> Column:
    """A cell for each row, from those that are not missing."""
    # As a series, `NA` is Namibia or North America.
    is_known = bool if role == "group" else lambda name: not is_missing(name)
    known = []
    for column, places in held:
        lines = np.flatnonzero(cells_where(column, is_known))
        known.append((column.take(lines), places[lines]))
    return merge(role, known, rows, _ADVICE)


def _dates_ahead(
    frame: Frame, origin: Column, horizon: Column, observed: Column, report: Report
) -> Column:
    """Each line's date. A horizon counts the target's unit, or else the steps between labels."""
    if origin.numbers is not None or observed.numbers is not None or horizon.has_fractions:
        raise InputError(f"{frame.source} has no column 'target_end_date'. Add it.")
    moments = (read_moments(column).astype("datetime64[s]") for column in (origin, observed))
    made, known = (own.astype("datetime64[D]") for own in moments)
    target = cell(frame.target, 0).replace("_", " ").lower() if frame.target else ""
    unit, gaps = re.search(r"\b(wk|week|day|month)", target), np.diff(np.unique(known)).astype(int)
    if not (days := _DAYS[unit[1]] if unit else int(min(gaps, default=0))):
        raise InputError(f"{horizon.place()} has no unit. Add the column 'target_end_date'.")
    steps = horizon.finite().astype(np.int64)
    if days < 28:
        due = made + steps * days
    else:  # Months differ in length, so count from their first days, or from their last.
        end = int(((made + 1).astype("datetime64[M]") > made.astype("datetime64[M]")).all())
        months = (made + end).astype("datetime64[M]")
        due = (months + steps * round(days / 30.4)).astype("datetime64[D]") + (made - months)
    # A week that starts at the origin is observed on its last day.
    if days > 1 and not np.isin(due, known).any():
        due -= 1
    report.note(
        f"One step of {horizon.name!r} was read as {days} days. To change that, add the column "
        "'target_end_date'."
    )
    return replace(origin, name=observed.name, cells=text_cells(due.astype(str).tolist()))


def _latest(truth: Frame, lines: Ints, places: Ints, report: Report) -> Ints:
    """Of these lines, each place's last version, if the table keeps its revisions."""
    if (versions := truth.column("as_of")) is None or not len(lines):
        return lines
    report.note(f"Of the versions of a value in {truth.source}, the latest `as_of` was used.")
    ranks = read_times(versions.take(lines))
    last = np.zeros(places.max() + 1, np.int64)
    np.maximum.at(last, places[lines], ranks)
    return np.asarray(lines[ranks == last[places[lines]]])
