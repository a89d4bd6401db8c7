"""A hub's frames: the lines that count, and keys that are found by their values, not by headers."""

import re
from collections.abc import Sequence
from dataclasses import replace

from qprune.errors import InputError, listing, unknown
from qprune.formats.layouts.cells import cells_where, join_cells, respelled
from qprune.formats.layouts.columns import replaced, without
from qprune.formats.layouts.forecasts.frames import Frame, plain_time
from qprune.formats.layouts.interpret import is_model_header
from qprune.formats.layouts.roles import is_time
from qprune.formats.report import Report
from qprune.formats.tables.forecasters import POINTS
from qprune.formats.tables.numerals import is_missing
from qprune.formats.tables.table import Column

_AHEAD = re.compile(r"^-?\d+ \w+ ahead ")
_KINDS = ("quantile", *POINTS)


def of_usable_kinds(frame: Frame, report: Report) -> Frame:
    """A frame without its lines of samples or probabilities."""
    if not frame.tool.long or (kinds := frame.column(frame.tool.long[0])) is None:
        return frame
    for name in (name for name in kinds.distinct[0] if name.lower() not in _KINDS):
        report.note(f"Lines whose {kinds.name!r} is {name!r} were left out.")
    return frame.where(kinds, *_KINDS)


def find_target(frames: list[Frame], chosen: str | None, report: Report) -> str | None:
    """The one quantity to combine, among those that the frames name."""
    dated: dict[str, bool] = {}
    for target, date in ((f.target, f.date) for f in frames if f.target is not None):
        names, codes = target.distinct
        with_date = codes if date is None else codes[~cells_where(date, is_missing)]
        dated |= {name: dated.get(name) or code in with_date for code, name in enumerate(names)}
    if not dated:
        return chosen
    if chosen is not None and chosen not in dated:
        raise unknown("options.hub_target", "target", chosen, dated)
    # A target with no date, such as a season's peak, is no series.
    choices = [chosen] if chosen else [name for name in dated if dated[name]] or list(dated)
    if len(choices) > 1:
        raise InputError(
            f"The forecasts are for {len(choices)} targets: {listing(choices)}. Each needs an "
            "ensemble of its own, so name one in the option `hub_target`."
        )
    if others := [name for name in dated if name not in choices]:
        report.note(f"The target is {choices[0]!r}. Lines for {listing(others)} were left out.")
    return choices[0]


def without_horizons(frames: list[Frame]) -> list[Frame]:
    """`1 wk ahead inc case` is the target `inc case`, unless `hub_target` names the horizon too.

    In such hubs each team dates its own file, so a round's cutoff is the last of those dates.
    """
    if _AHEAD.match(frames[0].options.hub_target or ""):
        return frames
    older: dict[Frame, tuple[Column, Column, Column]] = {}
    last: dict[str, str] = {}
    for frame in frames:
        target, date, cutoff = frame.target, frame.date, frame.keys.get("cutoff")
        if target and date and cutoff and any(map(_AHEAD.match, target.distinct[0])):
            older[frame] = target, join_cells(target, date), cutoff
            for line in join_cells(target, date, cutoff).distinct[0]:
                due, _, made = line.rpartition(" / ")
                last[due] = max(last.get(due, made), made, key=plain_time)
    plain = {}
    for frame, (target, rounds, cutoff) in older.items():
        short = respelled(target, lambda name: _AHEAD.sub("", name))
        latest = replace(respelled(rounds, lambda due: last[due]), name=cutoff.name)
        plain[frame] = frame.with_columns(replaced(frame.columns, {target: short, cutoff: latest}))
    return [plain.get(frame, frame) for frame in frames]


def with_task_ids(frames: list[Frame], truths: list[Frame], series: Sequence[str]) -> list[Frame]:
    """The frames, in whose series is each further column that tells forecasts or labels apart.

    `series` are those of a dataset that grows.
    """
    known = {part for name in series for part in name.split(" / ")[bool(frames[0].series) :]}
    for header in dict.fromkeys(c.name for f in frames if f.tool.long for c in _spare(f)):
        held = {f: c for f in frames if f.tool.long and (c := f.column(header)) is not None}
        values = {name for column in held.values() for name in column.spellings[0]}
        splits_labels = any(_splits(truth, header, values) for truth in truths)
        if values <= known or splits_labels or _tells_lines_apart(held):
            frames = [f.with_series(*f.tool.series, header) if f in held else f for f in frames]
    return frames


def _spare(frame: Frame) -> list[Column]:
    """The columns that could be task ids, as the one that is named as the group could."""
    taken = {*(frame.tool.long or ()), frame.tool.target, *frame.tool.observed, "horizon", "as_of"}
    group = None if frame.stated.get("group") in frame.keys.values() else frame.stated.get("group")
    return [
        column
        for column in frame.columns
        if (column in frame.others or column is group) and column.name.lower() not in taken
        if not is_model_header(column.name, frame.options)
        if column.width == 1 and all(column.spellings[0])
    ]


def _tells_lines_apart(columns: dict[Frame, Column]) -> bool:
    """Whether these columns differ on lines of one team that have the same known keys."""
    before: set[tuple[str, str]] = set()
    after: set[tuple[str, str]] = set()
    for frame, column in columns.items():
        team = re.sub(frame.tool.file_prefix, "", frame.source)
        usual = map(frame.column, (*(frame.tool.long or ())[:2], frame.tool.target, "as_of"))
        models = [c for c in frame.columns if is_model_header(c.name, frame.options)]
        keys = [*frame.keys.values(), *filter(None, usual), *models]
        for lines, own in ((before, keys), (after, [*keys, column])):
            lines |= {(team, line) for line in join_cells(*own, allow_missing=True).spellings[0]}
    return len(after) > len(before)


def _splits(truth: Frame, header: str, values: set[str]) -> bool:
    """Whether some observed values are for other values of this column than the forecasts'."""
    if (column := truth.column(header)) is None or truth.date is None:
        return False
    is_for_another = len(values) == 1 and values.isdisjoint(column.spellings[0])
    return is_for_another or _tells_lines_apart({truth: column})


def headed_like(truth: Frame, frames: list[Frame]) -> Frame:
    """A table of observed values, with the forecasts' header on each column that has their keys."""
    tool, date = frames[0].tool, frames[0].date
    truth = truth.with_series(*tool.series)
    if date is None and truth.column("horizon") and truth.column(*tool.cutoff):
        return truth.with_columns(c for c in truth.columns if c.name.lower() not in tool.date)
    dates = (*tool.date, date.name) if date else tool.date
    others = [(name,) for name in (*tool.series, tool.target) if "scenario" not in name]
    for headers in (dates, *others):
        usual, ours = truth.column(*headers), _values(*(f.column(*headers) for f in frames))
        if ours & _values(usual):
            continue
        spare = {c: _values(c) for c in _spare(truth) if not c.has_fractions}
        found = [c for c, own in spare.items() if 2 * len(ours & own) > min(len(ours), len(own))]
        if not ours and headers is dates and usual is None:
            found = list(filter(is_time, spare))
        if len(found) > 1:
            raise InputError(
                f"{truth.source}: any of {listing(c.name for c in found)} could be the forecasts' "
                f"{headers[0]!r}. Give the right one that header."
            )
        if found:
            renamed = replace(found[0], name=headers[0])
            truth = truth.with_columns([*without(truth.columns, [usual, *found]), renamed])
    return truth


def _values(*columns: Column | None) -> set[str]:
    names = {name for column in filter(None, columns) for name in column.spellings[0] if name}
    return {plain_time(name).lstrip("0") for name in names}
