"""Each model's forecasts in a frame, and their places in one array of rows and levels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.errors import InputError, listing
from qprune.formats.layouts.forecasts.frames import Frame, holds
from qprune.formats.layouts.forecasts.observed import find_labels, other_columns
from qprune.formats.layouts.interpret import is_model_header
from qprune.formats.layouts.joining import MISSING_ADVICE
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.forecasters import (
    MEAN,
    MEDIAN,
    POINT,
    POINTS,
    read_header,
    round_level,
)
from qprune.formats.tables.table import Column
from qprune.formats.tables.vocabulary import is_bookkeeping, is_id_header

AS_POINT = (MEAN, POINT, MEDIAN, 0.5)
AS_MEDIAN = (0.5, MEDIAN, POINT)
"""What serves as a model's point forecast and as its median, best first."""


@dataclass(frozen=True)
class Forecasts:
    """One model's values at one level, on some lines of a frame."""

    model: str
    level: float
    frame: Frame
    column: Column
    lines: Ints


def find_forecasts(frame: Frame, name: str, options: Options, report: Report) -> list[Forecasts]:
    """All that a frame holds. `name` is for a model that neither a header nor a cell names."""
    labels = find_labels(frame, options, has_forecasts=True)
    rest = [column for column in other_columns(frame, options) if column is not labels]
    by = next((column for column in rest if is_model_header(column.name, options)), None)
    names, models = by.distinct if by else ([""], np.zeros(len(frame), np.int64))
    name = re.sub(f"^{frame.tool.file_prefix}", "", name)
    rest = [c for c in rest if c is not by and not is_bookkeeping(c.name)]
    found = []
    for column, header, levels in _values(frame, rest, report):
        kinds, codes = np.unique(levels, return_inverse=True)
        pairs = models * len(kinds) + codes
        order = np.argsort(pairs, kind="stable")
        for lines in np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1):
            model = names[models[lines[0]]] or header or name
            level = round_level(float(levels[lines[0]]))
            found.append(Forecasts(model, level, frame, column, lines))
    return [own for own in found if own.level not in (0, 1)]


def _values(
    frame: Frame, columns: list[Column], report: Report
) -> Iterator[tuple[Column, str, Floats]]:
    """Each column of values, the model that its header names, and each line's level."""
    tool = frame.tool
    if tool.long:
        kinds, levels, values = (frame.column(header) for header in tool.long)
        assert levels is not None
        assert values is not None
        yield values, "", _line_levels(kinds, levels, report)
        return
    for column in columns:
        read = read_header(column.name, tool.values)
        if read is None and (is_id_header(column.name) or column.name.lower() == "horizon"):
            continue
        if read is None and not tool.others_are_models:
            tell = partial(report.warn, "left_out") if column.has_fractions else report.note
            tell(f"Column {column.name!r} was left out: it is neither `mean` nor a quantile.")
            continue
        model, level = read or (column.name, POINT)
        yield column, model, np.full(len(frame), level)


def _line_levels(kinds: Column | None, ids: Column, report: Report) -> Floats:
    levels = np.zeros(len(ids))
    if kinds is not None:
        for kind, code in POINTS.items():
            levels[holds(kinds, kind)] = code
    if len(lines := np.flatnonzero(levels == 0)):
        levels[lines] = given = ids.take(lines).finite()
        if np.isin(given, (0, 1)).any():
            report.note("The levels 0 and 1 were left out, because they cannot be scored.")
        if (outside := (given < 0) | (given > 1)).any():
            raise InputError(
                f"{ids.place(int(lines[outside.argmax()]))}: {given[outside][0]:g} is not a "
                "quantile level. Give a number between 0 and 1, such as 0.975."
            )
    return levels


def to_array(
    forecasts: list[Forecasts], levels: list[float], rows: dict[Frame, Ints], ids: list[str]
) -> Floats:
    """One model's [rows, levels], with NaN where it has no value. `rows` places a frame's lines."""
    values = np.full((len(ids), len(levels)), np.nan)
    filled = np.zeros(values.shape, bool)
    for own in forecasts:
        if own.level not in levels:
            continue
        if own.column.width > 1:
            raise InputError(
                f"{own.column.place()} has several values per line. Give each line one value."
            )
        column = own.column if len(own.lines) == len(own.column) else own.column.take(own.lines)
        at, level = rows[own.frame][own.lines], levels.index(own.level)
        repeated = np.ones(len(at), bool)
        repeated[np.unique(at, return_index=True)[1]] = False
        if (repeated := repeated | filled[at, level]).any():
            line = int(repeated.argmax())
            raise InputError(
                f"{column.place(line)}: {own.model!r} has a second forecast for {ids[at[line]]!r}. "
                "Keep one of them. If they differ in their cutoff, model or series, add a column "
                f"that says so, such as {own.frame.tool.cutoff[0]!r} or 'model'."
            )
        values[at, level] = column.finite() if column.numbers is None else column.numbers
        filled[at, level] = True
    return values


def refuse_gaps(model: Column, levels: list[float], ids: list[str], *, is_new: bool) -> None:
    """Refuse a model that skips levels or rows which others have."""
    gaps = np.isnan(model.cells).reshape(len(ids), -1)
    advice = "" if is_new else f", {MISSING_ADVICE}"
    if levels and (lacking := [f"{q:g}" for q in np.array(levels)[gaps.all(0)]]):
        choose = "" if is_new else ", choose levels in the option `quantiles`"
        raise InputError(
            f"{model.place()} lacks the levels {listing(lacking)}. Add them{choose}{advice}."
        )
    if len(rows := np.flatnonzero(gaps.any(1))):
        level = f" at the level {levels[gaps[rows[0]].argmax()]:g}" if levels else ""
        raise InputError(
            f"{model.place()} lacks {len(rows):,} of the {len(ids):,} forecasts, such as "
            f"{ids[rows[0]]!r}{level}. Add them{advice}."
        )


def surplus_columns(frame: Frame) -> list[Column]:
    """In a frame with a column for each model: all of a model's but its best point forecast."""
    columns = frame.table.columns
    read = {c: read_header(c.name, frame.tool.values) or (c.name, POINT) for c in columns}
    held = set(read.values())
    return [
        column
        for column, (model, level) in read.items()
        if level != next((kind for kind in AS_POINT if (model, kind) in held), None)
    ]


def with_stand_in(forecasts: list[Forecasts], choices: tuple[float, ...]) -> list[Forecasts]:
    """One model's forecasts, with the first of these kinds that it has at the level 0.5."""
    held = {own.level for own in forecasts}
    best = next((kind for kind in choices if kind in held), None)
    others = [own for own in forecasts if own.level > 0 and own.level != 0.5]
    return others + [replace(own, level=0.5) for own in forecasts if own.level == best]
