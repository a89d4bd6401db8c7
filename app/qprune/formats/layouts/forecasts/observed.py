"""Observed values, which a table of their own holds once for all the forecasts of a date."""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.errors import InputError, listing
from qprune.formats.layouts.forecasts.frames import Frame, is_blank
from qprune.formats.layouts.joining import chain, placed
from qprune.formats.layouts.long_tables import group_codes
from qprune.formats.layouts.roles import is_index, stated_roles
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import Column, Role
from qprune.formats.tables.times import read_times
from qprune.formats.tables.vocabulary import is_label_header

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
    keys, own = frame.keys(options), frame.roles(options)
    found: dict[Role, list[Placed]] = {}
    if (inline := find_labels(frame, options, has_forecasts=True)) is not None:
        found["label"] = [(inline, np.arange(len(frame)))]
    for truth in truths:
        theirs = truth.keys(options)
        shared = [name for name in keys if name in theirs]
        if lacking := [keys[n].name for n in keys if n not in shared and n != "cutoff"]:
            raise InputError(
                f"{truth.table.source} cannot be matched with the forecasts, as it has no column "
                f"for their {listing(lacking)}. Add it."
            )
        names, codes = frame.joined(keys[name] for name in shared).distinct
        their_names, their_codes = truth.joined(theirs[name] for name in shared).distinct
        position = {name: i for i, name in enumerate(names)}
        places = np.array([position.get(name, -1) for name in their_names], np.int64)[their_codes]
        lines = _latest(truth, np.flatnonzero(places >= 0), places, report)
        stated = {r: c for r, c in stated_roles(truth.table, options).items() if r not in own}
        stated["label"] = _labels(truth, options)
        for role, column in stated.items():
            by_key = one_for_each_row([(column.take(lines), places[lines])], names)
            found.setdefault(role, []).append((by_key.take(codes), np.arange(len(frame))))
        report.note(
            f"The labels are {stated['label'].name!r} in {truth.table.source}, matched "
            f"with the forecasts by {listing(theirs[name].name for name in shared)}."
        )
    names, codes = frame.joined(keys.values()).distinct
    ids = np.array(names, object)[codes].tolist()
    roles = {role: one_for_each_row(columns, ids) for role, columns in found.items()}
    if options.missing != "drop_rows" and (gaps := roles["label"].spellings)[0].count(""):
        lines = np.flatnonzero(gaps[1] == gaps[0].index(""))
        raise InputError(
            f"{listing(truth.table.source for truth in truths)} has no observed value for "
            f"{len(set(codes[lines])):,} of the {len(names):,} forecasts in {frame.table.source}, "
            f"such as {ids[lines[0]]!r}. Write the series and dates alike in both or, if the "
            "values are not known yet, set the option `missing` to 'drop_rows'."
        )
    return roles


def one_for_each_row(columns: list[Placed], ids: list[str]) -> Column:
    """A cell for each id, which is missing if no column has one. Those of one id must agree."""
    whole = columns[0][0] if len(columns) == 1 else chain([column for column, _ in columns])
    rows = np.concatenate([own for _, own in columns])
    lines = np.flatnonzero(~is_blank(whole))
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
