"""Observed values, which a table of their own holds once for all the forecasts of a date."""

import re
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.errors import InputError, listing
from qprune.formats.layouts.forecasts.frames import Frame, holds, is_blank
from qprune.formats.layouts.joining import chain, placed
from qprune.formats.layouts.long_tables import group_codes
from qprune.formats.layouts.roles import is_index, stated_roles
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, Role, text_cells
from qprune.formats.tables.times import read_moments, read_times
from qprune.formats.tables.vocabulary import is_label_header

_DAYS = {"day": 1, "wk": 7, "week": 7, "month": 30}

Placed = tuple[Column, Ints]
"""Cells, and the row that each is for."""


def find_labels(frame: Frame, options: Options, *, has_forecasts: bool) -> Column | None:
    """A frame's column of observed values."""
    if options.label_column is not None and (named := frame.column(options.label_column)):
        return named
    tool = frame.tool
    taken = {tool.target, *(tool.long or () if has_forecasts else ())}
    usual = [c.name for c in frame.table.columns if is_label_header(c.name)]
    return frame.column(*(name for name in (*tool.observed, *usual) if name.lower() not in taken))


def other_columns(frame: Frame, options: Options) -> list[Column]:
    """Those that are no keys, no saved index and not named by an option."""
    taken = [*frame.keys(options).values(), *stated_roles(frame.table, options).values()]
    return [c for c in frame.table.columns if c not in taken and not is_index(c)]


def look_up(
    frame: Frame, truths: list[Frame], options: Options, report: Report
) -> dict[Role, Column]:
    """The labels for a frame's lines, and what else the options name in the tables of labels."""
    own = frame.roles(options)
    found: dict[Role, list[Placed]] = {}
    if (inline := find_labels(frame, options, has_forecasts=True)) is not None:
        found["label"] = [(inline, np.arange(len(frame)))]
    for truth in truths:
        keys, theirs = frame.keys(options), truth.keys(options)
        if {"horizon", "cutoff"} <= keys.keys() and "date" in theirs:
            keys["date"] = dates_ahead(
                frame, keys["cutoff"], keys.pop("horizon"), theirs["date"], report
            )
            found["target_time"] = [(keys["date"], np.arange(len(frame)))]
        # What was observed does not depend on when it was forecast, or under which scenario.
        needed = [n for n, c in keys.items() if n != "cutoff" and "scenario" not in c.name.lower()]
        if lacking := [keys[n].name for n in needed if n not in theirs]:
            raise InputError(
                f"{truth.table.source} cannot be matched with the forecasts, as it has no column "
                f"for their {listing(lacking)}. Add it."
            )
        shared = [name for name in keys if name in theirs]
        names, codes = frame.joined(keys[name] for name in shared).distinct
        their_names, their_codes = truth.joined(theirs[name] for name in shared).distinct
        position = {name: i for i, name in enumerate(names)}
        places = np.array([position.get(name, -1) for name in their_names], np.int64)[their_codes]
        lines = _latest(truth, np.flatnonzero(places >= 0), places, report)
        stated = {r: c for r, c in stated_roles(truth.table, options).items() if r not in own}
        stated["label"] = _labels(truth, options)
        for role, column in stated.items():
            by_key = one_for_each_row(role, [(column.take(lines), places[lines])], names)
            found.setdefault(role, []).append((by_key.take(codes), np.arange(len(frame))))
        report.note(
            f"The labels are {stated['label'].name!r} in {truth.table.source}, matched "
            f"with the forecasts by {listing(theirs[name].name for name in shared)}."
        )
    names, codes = frame.joined(frame.keys(options).values()).distinct
    ids = np.array(names, object)[codes].tolist()
    roles = {role: one_for_each_row(role, columns, ids) for role, columns in found.items()}
    if options.missing not in ("keep", "drop_rows") and (gaps := roles["label"].spellings)[0].count(
        ""
    ):
        lines = np.flatnonzero(gaps[1] == gaps[0].index(""))
        raise InputError(
            f"{listing(truth.table.source for truth in truths)} has no observed value for "
            f"{len(set(codes[lines])):,} of the {len(names):,} forecasts in {frame.table.source}, "
            f"such as {ids[lines[0]]!r}. Write the series and dates alike in both or, if the "
            "values are not known yet, set the option `missing` to 'drop_rows'."
        )
    return roles


def one_for_each_row(role: Role, columns: list[Placed], ids: list[str]) -> Column:
    """A cell for each id, which is missing if no column has one. Those of one id must agree."""
    whole = columns[0][0] if len(columns) == 1 else chain([column for column, _ in columns])
    rows = np.concatenate([own for _, own in columns])
    # As a series, `NA` is Namibia or North America.
    lines = np.flatnonzero(~(holds(whole, "") if role == "group" else is_blank(whole)))
    known, first, inverse = np.unique(rows[lines], return_index=True, return_inverse=True)
    given = whole.take(lines)
    codes = group_codes([given])
    same = codes == codes[first][inverse]
    if not same.all() and (numbers := given.numbers) is not None:
        same |= np.isclose(numbers, numbers[first][inverse], rtol=1e-6, atol=0)
    if not same.all():
        line, (names, spelled) = int(same.argmin()), given.spellings
        raise InputError(
            f"{listing(dict.fromkeys(column.source for column, _ in columns))}: {whole.name!r} is "
            f"both {names[spelled[first[inverse[line]]]]} and {names[spelled[line]]} for "
            f"{ids[rows[lines[line]]]!r}. Keep one value for each series and date, or name the "
            "series in the option `group_column`."
        )
    return placed(replace(given.take(first), source=columns[0][0].source), known, len(ids))


def dates_ahead(
    frame: Frame, origin: Column, horizon: Column, observed: Column, report: Report
) -> Column:
    """Each line's date. A horizon counts the target's unit, or else the steps between labels."""
    if origin.numbers is not None or observed.numbers is not None or horizon.has_fractions:
        raise InputError(f"{frame.table.source} has no column 'target_end_date'. Add it.")
    made, known = (
        read_moments(c).astype("datetime64[s]").astype("datetime64[D]") for c in (origin, observed)
    )
    target, gaps = frame.column(frame.tool.target), np.diff(np.unique(known)).astype(int)
    unit = re.search(
        r"\b(wk|week|day|month)", target.distinct[0][0].replace("_", " ").lower() if target else ""
    )
    days = _DAYS[unit[1]] if unit else int(gaps.min()) if len(gaps) else 0
    if not days:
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


def _labels(truth: Frame, options: Options) -> Column:
    if (usual := find_labels(truth, options, has_forecasts=False)) is not None:
        return usual
    if len(rest := other_columns(truth, options)) != 1:
        raise InputError(
            f"{truth.table.source} has the columns {listing(c.name for c in truth.table.columns)}. "
            "Name the one with the labels in the option `label_column`."
        )
    return rest[0]


def _latest(truth: Frame, lines: Ints, places: Ints, report: Report) -> Ints:
    """Of these lines, each place's last version, if the table keeps its revisions."""
    if (versions := truth.column("as_of")) is None or not len(lines):
        return lines
    report.note(
        f"Where {truth.table.source} has several versions of a value, the one with the latest "
        "`as_of` was used."
    )
    ranks = read_times(versions.take(lines))
    last = np.zeros(places.max() + 1, np.int64)
    np.maximum.at(last, places[lines], ranks)
    return np.asarray(lines[ranks == last[places[lines]]])
