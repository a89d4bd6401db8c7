"""Forecasts from any number of frames, as one table with a column for each model."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Ints
from qprune.errors import InputError, listing
from qprune.formats.layouts.forecasts.frames import Frame
from qprune.formats.layouts.forecasts.observed import Placed, find_labels, one_for_each_row
from qprune.formats.layouts.forecasts.values import (
    AS_MEDIAN,
    AS_POINT,
    Forecasts,
    refuse_gaps,
    to_array,
    with_stand_in,
)
from qprune.formats.layouts.roles import named_columns
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import POINT
from qprune.formats.tables.table import Column, Role, Table, text_cells


def to_table(
    models: dict[str, list[Forecasts]],
    looked_up: dict[Frame, dict[Role, Column]],
    options: Options,
    report: Report,
    caps: Caps,
    *,
    is_new: bool,
    placing: list[Forecasts] | None = None,
) -> tuple[Table, Options]:
    """Every model on every row that any has, in the order in which the rows first appear.

    `placing` are the forecasts that make the rows, if not only those of `models`.
    """
    has_levels = options.task == "quantile"
    models = _usable(models, report, has_levels=has_levels)
    counts = Counter(level for own in models.values() for level in {f.level for f in own})
    held = sorted(counts)
    if has_levels and options.missing == "keep" and not (is_new or options.quantiles):
        # Otherwise one model's extra level would leave all the others without a whole forecast.
        held = [level for level in held if counts[level] > max(counts.values()) / 2]
        if rare := [f"{level:g}" for level in sorted(counts.keys() - held)]:
            report.note(f"Few models have the levels {listing(rare)}, so those were left out.")
    levels = sorted(options.quantiles or held) if has_levels else [0.5]
    placing = placing or [forecasts for own in models.values() for forecasts in own]
    ids, rows = _number_rows(placing, options)
    source = next(iter(rows)).table.source if len(rows) == 1 else "predictions"
    caps.check("models", len(models), source)
    caps.check("cells", len(models) * len(ids) * len(levels), source)
    columns = []
    for name, own in models.items():
        values = to_array(own, levels, rows, ids)
        column = Column(source, name, values if len(levels) > 1 else values[:, 0])
        columns.append(replace(column, classes=tuple(map(str, levels))) if has_levels else column)
        if options.missing == "refuse":
            refuse_gaps(column, levels if has_levels else [], ids, is_new=is_new)
    roles: dict[Role, Column] = {"id": Column(source, "", text_cells(ids))}
    if not is_new:
        roles |= _row_roles(rows, looked_up, ids, options)
    if has_levels and not options.quantiles:
        options = options.model_copy(update={"quantiles": levels})
    return Table(source, columns, keyed=True, roles=roles), options


def _usable(
    models: dict[str, list[Forecasts]], report: Report, *, has_levels: bool
) -> dict[str, list[Forecasts]]:
    """The models that have what the task needs, with their median or point forecast at 0.5."""
    held = {name: {forecasts.level for forecasts in own} for name, own in models.items()}
    needed = "intervals or quantiles" if has_levels else "point forecasts"
    kept = [
        n for n, own in held.items() if (own - {*AS_POINT} if has_levels else own & {*AS_POINT})
    ]
    kept = kept or [name for name, own in held.items() if 0.5 in own]
    if not kept:
        raise InputError(f"There are no {needed} from {listing(models)}. Add them.")
    if left := [name for name in models if name not in kept]:
        report.warn(
            "left_out",
            f"These models were left out, because they have no {needed}: {listing(left)}.",
            left,
        )
    if has_levels and any(held[name] & {*AS_MEDIAN} == {POINT} for name in kept):
        report.note("Where a model has no median, its point forecast was used as the 0.5 quantile.")
    if not has_levels and any(min(held[name]) > 0 for name in kept):
        report.note("Where a model has no point forecast, its 0.5 quantile was used as one.")
    return {n: with_stand_in(models[n], AS_MEDIAN if has_levels else AS_POINT) for n in kept}


def _number_rows(
    forecasts: list[Forecasts], options: Options
) -> tuple[list[str], dict[Frame, Ints]]:
    """The rows' ids, and the row of each line of each frame, or -1 for a line that is not used."""
    used: dict[Frame, list[Ints]] = defaultdict(list)
    for own in forecasts:
        used[own.frame].append(own.lines)
    numbers: dict[str, int] = {}
    rows = {}
    for frame, parts in used.items():
        lines = np.flatnonzero(np.bincount(np.concatenate(parts)))
        names, codes = frame.joined(frame.keys(options).values()).take(lines).distinct
        rows[frame] = np.full(len(frame), -1)
        rows[frame][lines] = np.array([numbers.setdefault(n, len(numbers)) for n in names])[codes]
    return list(numbers), rows


def _row_roles(
    rows: dict[Frame, Ints],
    looked_up: dict[Frame, dict[Role, Column]],
    ids: list[str],
    options: Options,
) -> dict[Role, Column]:
    held: dict[Role, list[Placed]] = defaultdict(list)
    seen, named = 0, named_columns(options)
    for frame, own in rows.items():
        roles = {role: column for role, column in frame.roles(options).items() if role != "id"}
        if (labels := find_labels(frame, options, has_forecasts=True)) is not None:
            roles.setdefault("label", labels)
        for role, column in (roles | looked_up[frame]).items():
            # What follows from a row's keys need not be compared among the frames.
            is_key = role != "label" and role not in named and role in held
            if not len(lines := np.flatnonzero(own >= (seen if is_key else 0))):
                continue
            # A row has many lines, which as a rule all say the same.
            codes = column.take(lines).spellings[1]
            lines = lines[np.unique(own[lines] * len(own) + codes, return_index=True)[1]]
            held[role].append((column.take(lines), own[lines]))
        seen = max(seen, own.max() + 1)
    return {role: one_for_each_row(role, columns, ids) for role, columns in held.items()}
