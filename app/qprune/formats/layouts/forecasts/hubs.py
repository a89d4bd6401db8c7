"""Each hub chooses its own headers, so its keys are found by their values."""

import re
from collections.abc import Sequence
from dataclasses import replace

from qprune.errors import InputError, listing
from qprune.formats.layouts.forecasts.frames import Frame, join_cells, plain_time
from qprune.formats.layouts.forecasts.observed import find_labels, other_columns
from qprune.formats.layouts.interpret import is_model_header
from qprune.formats.layouts.long_tables import group_codes
from qprune.formats.layouts.roles import is_time
from qprune.formats.options import Options
from qprune.formats.tables.table import Column, text_cells

_AHEAD = re.compile(r"^-?\d+ \w+ ahead ")


def without_horizons(frames: list[Frame], options: Options) -> list[Frame]:
    """`1 wk ahead inc case` is the target `inc case`.

    In such hubs each team dates its own file, so a round's cutoff is the last of those dates.
    """
    rounds: dict[Frame, tuple[Column, Column, Column]] = {}
    last: dict[str, str] = {}
    for frame in [] if _AHEAD.match(options.hub_target or "") else frames:
        target, keys = frame.column(frame.tool.target), frame.keys(options)
        if (
            target
            and {"date", "cutoff"} <= keys.keys()
            and any(map(_AHEAD.match, target.distinct[0]))
        ):
            rounds[frame] = target, frame.joined([target, keys["date"]]), keys["cutoff"]
            for line in frame.joined([target, keys["date"], keys["cutoff"]]).distinct[0]:
                due, _, made = line.rpartition(" / ")
                last[due] = max(last.get(due, made), made, key=plain_time)

    def plain(frame: Frame) -> Frame:
        target, due, cutoff = rounds[frame]
        cells = {
            target: text_cells([_AHEAD.sub("", n) for n in target.distinct[0]]).take(
                target.distinct[1]
            ),
            cutoff: text_cells([last[name] for name in due.distinct[0]]).take(due.distinct[1]),
        }
        return frame.with_columns(
            replace(c, cells=cells[c]) if c in cells else c for c in frame.table.columns
        )

    return [plain(frame) if frame in rounds else frame for frame in frames]


def with_task_ids(
    frames: list[Frame], truths: list[Frame], options: Options, known_series: Sequence[str]
) -> list[Frame]:
    """The frames, in whose series is each further column that tells forecasts or labels apart."""
    known = {part for name in known_series for part in name.split(" / ")[bool(frames[0].series) :]}
    hubs = {frame: frame for frame in frames if frame.tool.long}
    for header in dict.fromkeys(c.name for frame in hubs for c in _spare(frame, options)):
        own = {old: (f, c) for old, f in hubs.items() if (c := f.column(header)) is not None}
        lines = [(_lines(f, options), f, c) for f, c in own.values()]
        without, within = (
            {
                (re.sub(f.tool.file_prefix, "", f.table.source), name)
                for keys, f, c in lines
                for name in join_cells([*keys, c][: len(keys) + more], whole=False).spellings[0]
            }
            for more in (0, 1)
        )
        values = {name for _, column in own.values() for name in column.spellings[0]}
        if (
            len(within) > len(without)
            or values <= known
            or any(_splits(t, header, values, options) for t in truths)
        ):
            for old, (frame, _) in own.items():
                series = (*frame.tool.series, header)
                hubs[old] = replace(frame, tool=replace(frame.tool, series=series))
    return [hubs.get(frame, frame) for frame in frames]


def _spare(frame: Frame, options: Options) -> list[Column]:
    taken = {*(frame.tool.long or ()), frame.tool.target, *frame.tool.observed, "horizon", "as_of"}
    labels = find_labels(frame, options, has_forecasts=True)
    return [
        column
        for column in other_columns(frame, options.model_copy(update={"group_column": None}))
        if column.name.lower() not in taken and column is not labels and column.width == 1
        if not is_model_header(column.name, options) and "" not in column.spellings[0]
    ]


def _lines(frame: Frame, options: Options) -> list[Column]:
    """The columns that are known to tell a frame's lines apart."""
    usual = map(frame.column, (*(frame.tool.long or ())[:2], frame.tool.target, "as_of"))
    models = [c for c in frame.table.columns if is_model_header(c.name, options)]
    return [*frame.keys(options).values(), *filter(None, usual), *models]


def _splits(truth: Frame, header: str, values: set[str], options: Options) -> bool:
    """Whether some observed values are for other values of this column than the forecasts'."""
    if (column := truth.column(header)) is None or "date" not in truth.keys(options):
        return False
    if len(values) == 1 and values.isdisjoint(column.spellings[0]):
        return True
    keys = _lines(truth, options)
    return bool(group_codes([*keys, column]).max(initial=0) > group_codes(keys).max(initial=0))


def headed_like(truth: Frame, frames: list[Frame], options: Options) -> Frame:
    """A table of observed values, with the forecasts' header on each column that has their keys."""
    tool, keys = frames[0].tool, frames[0].keys(options)
    truth = replace(truth, tool=tool)
    if "date" not in keys and truth.column("horizon") and truth.column(*tool.cutoff):
        return truth.with_columns(c for c in truth.table.columns if c.name.lower() not in tool.date)
    date = (*tool.date, *([keys["date"].name] if "date" in keys else []))
    for headers in [
        date,
        *((name,) for name in (*tool.series, tool.target) if "scenario" not in name),
    ]:
        usual = truth.column(*headers)
        ours = {v for f in frames if (c := f.column(*headers)) for v in _values(c)}
        spare = [c for c in _spare(truth, options) if not c.has_fractions]
        if not ours and headers is date and usual is None:
            found = list(filter(is_time, spare))
        elif usual is None or not ours & _values(usual):
            found = [
                c for c in spare if 2 * len(ours & (own := _values(c))) > min(len(ours), len(own))
            ]
        else:
            continue
        if len(found) > 1:
            raise InputError(
                f"{truth.table.source}: any of {listing(c.name for c in found)} could be the "
                f"forecasts' {headers[0]!r}. Give the right one that header."
            )
        if found:
            others = [c for c in truth.table.columns if c not in (usual, found[0])]
            truth = truth.with_columns([*others, replace(found[0], name=headers[0])])
    return truth


def _values(column: Column) -> set[str]:
    return {plain_time(name).lstrip("0") for name in column.spellings[0] if name}
