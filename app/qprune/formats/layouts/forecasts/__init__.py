"""Forecasting tools' frames become plain tables, with a row for each series, date and cutoff."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError, listing
from qprune.formats.layouts.forecasts.frames import (
    Frame,
    find_target,
    of_target,
    of_usable_kinds,
    with_keys_spelled_alike,
)
from qprune.formats.layouts.forecasts.hubs import headed_like, with_task_ids, without_horizons
from qprune.formats.layouts.forecasts.observed import find_labels, look_up, other_columns
from qprune.formats.layouts.forecasts.pivot import to_table
from qprune.formats.layouts.forecasts.values import Forecasts, find_forecasts, surplus_columns
from qprune.formats.layouts.model_names import (
    candidate_names,
    distinct_names,
    find_owners,
    without_fold,
)
from qprune.formats.layouts.roles import find_id, is_index, named_columns
from qprune.formats.layouts.tools import is_side_table
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import Forecaster, find_forecaster, read_header
from qprune.formats.tables.table import Column, Role, Table


@dataclass(frozen=True)
class Earlier:
    """What a dataset that grows has settled already."""

    series: Sequence[str] = ()
    retired: Collection[str] = ()


def read_forecasts(
    tables: list[Table],
    label_tables: list[Table],
    options: Options,
    earlier: Earlier,
    report: Report,
    caps: Caps,
) -> tuple[list[Table], list[Table], Options]:
    """An upload's tables, its tables of labels and its options, as the general rules take them."""
    found = {table: _as_forecasts(table, options) for table in tables}
    if not (frames := [frame for frame in found.values() if frame is not None]):
        return tables, label_tables, options
    tools = list(dict.fromkeys(frame.tool for frame in frames))
    if any(tool.long for tool in tools) and "missing" not in options.model_fields_set:
        options = options.model_copy(update={"missing": "keep"})  # A hub's teams come and go.
    tables = [table for table in tables if found[table] is None]
    frames = without_horizons(frames, options)
    sides = [_as_frame(table, tools[0], options) for table in [*label_tables, *tables]]
    frames = with_task_ids(frames, sides, options, earlier.series)
    truths = {
        table: truth
        for table in [*label_tables, *tables]
        if (truth := _as_truth(table, frames, options, is_labels=table in label_tables)) is not None
    }
    tables, label_tables = ([t for t in own if t not in truths] for own in (tables, label_tables))
    frames, observed, options = _prepared(frames, list(truths.values()), options, earlier, report)
    looked_up = {f: look_up(f, observed, options, report) if observed else {} for f in frames}
    _note_roles(frames[0], options, report)
    others = [t for t in [*tables, *label_tables] if len(t.columns) > 1 and not is_side_table(t)]

    are_wide = all(tool.others_are_models for tool in tools)
    if not are_wide or options.task == "quantile" or any(map(_has_levels, frames)):
        models = _by_model(frames, _file_names(frames), options, report)
        models = {name: own for name, own in models.items() if name not in earlier.retired}
        options = _with_task(models, options, report)
        if not are_wide or options.task == "quantile":
            if others:
                raise InputError(
                    f"{others[0].source} holds neither forecasts nor observed values by series and "
                    f"date. Leave it out, or give it the same headers as {frames[0].table.source}."
                )
            table, options = to_table(models, looked_up, options, report, caps, is_new=False)
            return [table, *tables], label_tables, options
    plain = [_of_points(f, looked_up[f], options, report, is_alone=not others) for f in frames]
    return [*plain, *tables], label_tables, options


def read_new_forecasts(
    tables: list[Table], members: list[str], options: Options, report: Report, caps: Caps
) -> list[Table]:
    """Tables of new rows, as the general rules take them. `options` have the recipe's task."""
    frames = [frame for table in tables if (frame := _as_forecasts(table, options)) is not None]
    # Members that are columns were named by the general rules at upload, so those read them now.
    # A Nixtla row then keeps `unique_id` alone as its id.
    are_columns = all(f.tool.others_are_models or f.column(*members) for f in frames)
    if not frames or (options.task != "quantile" and are_columns):
        return tables
    frames = with_task_ids(without_horizons(frames, options), [], options, ())
    frames, _, options = _prepared(frames, [], options, Earlier(), report)
    owners = find_owners([frame.table for frame in frames], members)
    owned = {table: member for member, own in owners.items() for table in own}
    names = [owned.get(f.table, name) for f, name in zip(frames, _file_names(frames), strict=True)]
    wanted = set(map(normalise_name, members))
    models = _by_model(frames, names, options, report)
    used = {name: own for name, own in models.items() if normalise_name(name) in wanted}
    if not used:
        return []
    # Where gaps are kept, a row that no member forecast is answered too, with null.
    placing = [f for own in models.values() for f in own] if options.missing == "keep" else None
    return [to_table(used, {}, options, report, caps, is_new=True, placing=placing)[0]]


def _as_frame(table: Table, tool: Forecaster, options: Options) -> Frame:
    ignored = set(map(normalise_name, options.ignore_columns))
    ignored |= {
        normalise_name(c.name) for c in table.columns if re.fullmatch(tool.parameters, c.name)
    }
    ignored -= set(map(normalise_name, options.keep_columns))
    columns = [column for column in table.columns if normalise_name(column.name) not in ignored]
    frame = Frame(replace(table, columns=columns, keyed=False), tool)
    if not frame.series and options.group_column is not None:
        # Each hub chooses the headers of its series.
        return replace(frame, tool=replace(tool, series=(options.group_column,)))
    return frame


def _as_forecasts(table: Table, options: Options) -> Frame | None:
    ignored = set(map(normalise_name, options.ignore_columns))
    tool = find_forecaster(c.name for c in table.columns if normalise_name(c.name) not in ignored)
    if tool is None:
        return None
    frame = _as_frame(table, tool, options)
    labels = find_labels(frame, options, has_forecasts=True)
    rest = [column for column in other_columns(frame, options) if column is not labels]
    if not (rest and len(frame) and frame.keys(options)):
        return None
    if tool.long or tool.others_are_models or _has_levels(frame):
        return frame
    # With no quantiles, `mean` may be one model among others, as in a table of item ratings.
    is_table = any(c.has_fractions and not read_header(c.name, tool.values) for c in rest)
    return None if is_table else frame


def _as_truth(
    table: Table, frames: list[Frame], options: Options, *, is_labels: bool
) -> Frame | None:
    for tool in dict.fromkeys(frame.tool for frame in frames):
        truth = _as_frame(table, tool, options)
        if not is_labels and find_labels(truth, options, has_forecasts=False) is None:
            continue
        if tool.long:
            truth = headed_like(truth, [frame for frame in frames if frame.tool == tool], options)
        keys = truth.keys(options)
        is_placed = "date" in keys or {"horizon", "cutoff"} <= keys.keys()
        # A hub may have one series, and no column for it.
        if is_placed and (truth.series or tool.long):
            return truth
    return None


def _prepared(
    frames: list[Frame], truths: list[Frame], options: Options, earlier: Earlier, report: Report
) -> tuple[list[Frame], list[Frame], Options]:
    """The frames and the tables of observed values, on the lines that count."""
    for frame in frames:
        report.layout = frame.tool.name.removeprefix("a ")
        report.note(f"By its headers, the upload was read as an export of {frame.tool.name}.")
    source = frames[0].table.source
    frames = [of_usable_kinds(frame, report) for frame in frames]
    target = find_target(frames, options, report)
    if not (frames := [own for frame in frames if len(own := of_target(frame, target))]):
        raise InputError(f"{source} has no lines of quantiles, means or medians. Add some.")
    truths = [of_target(of_usable_kinds(truth, Report()), target) for truth in truths]
    if empty := [truth.table.source for truth in truths if not len(truth)]:
        raise InputError(f"{listing(empty)} has no observed values of {target!r}. Add them.")
    alike = with_keys_spelled_alike([*frames, *truths], earlier.series)
    if target is not None:
        options = options.model_copy(update={"hub_target": target})
    return alike[: len(frames)], alike[len(frames) :], options


def _note_roles(frame: Frame, options: Options, report: Report) -> None:
    roles, named = frame.roles(options), named_columns(options)
    meanings: dict[Role, str] = {
        "group": "group",
        "time": "time",
        "target_time": "time that each forecast is for",
    }
    for role, meaning in meanings.items():
        if role in roles and role not in named:
            name = roles[role].name or " / ".join(column.name for column in frame.series)
            report.note(
                f"Column {name!r} was read as the {meaning}. Set `{role}_column` to change that."
            )
    if "cutoff" not in frame.keys(options):
        report.note(
            f"There is no column {frame.tool.cutoff[0]!r}, so every forecast was taken to look one "
            "step ahead. If they look further, add that column with the time at which each was "
            "made."
        )


def _has_levels(frame: Frame) -> bool:
    found = (read_header(column.name, frame.tool.values) for column in frame.table.columns)
    return any(level > 0 for _, level in filter(None, found))


def _file_names(frames: list[Frame]) -> list[str]:
    choices = [candidate_names(frame.table) for frame in frames]
    return [without_fold(name) or "model" for name in distinct_names(choices)]


def _by_model(
    frames: list[Frame], names: list[str], options: Options, report: Report
) -> dict[str, list[Forecasts]]:
    models = defaultdict(list)
    for frame, name in zip(frames, names, strict=True):
        for forecasts in find_forecasts(frame, name, options, report):
            models[forecasts.model].append(forecasts)
    return models


def _with_task(models: dict[str, list[Forecasts]], options: Options, report: Report) -> Options:
    if options.task is not None:
        return options
    held = [[forecasts.level for forecasts in own] for own in models.values()]
    if any(min(levels) > 0 and set(levels) != {0.5} for levels in held):
        report.note("Some models have only quantiles, so the task was read as quantile.")
        return options.model_copy(update={"task": "quantile"})
    if any(level > 0 and level != 0.5 for levels in held for level in levels):
        report.note(
            "There are both point forecasts and intervals, so the task was read as regression and "
            "the intervals were left out. Set `task` to 'quantile' to combine the intervals."
        )
    return options.model_copy(update={"task": "regression"})


def _of_points(
    frame: Frame, found: dict[Role, Column], options: Options, report: Report, *, is_alone: bool
) -> Table:
    """A frame with a column for each model, among which the general rules may find others.

    If it is not alone, they also have to find what it shares with the other tables.
    """
    roles, keys = frame.roles(options) | found, frame.keys(options).values()
    vouched = set(map(normalise_name, options.keep_columns))
    bounds = [c for c in surplus_columns(frame) if normalise_name(c.name) not in vouched]
    if bounds:
        report.note(
            "These columns were left out, because they are the bounds of prediction intervals or "
            f"a model's second point forecast: {listing(c.name for c in bounds)}."
        )
    spent = {*bounds, *(keys if is_alone else ())}
    if "label" in found and (inline := find_labels(frame, options, has_forecasts=True)):
        spent.add(inline)
    own_id = find_id([column for column in frame.table.columns if column not in keys])
    if not roles["id"].name and (not is_alone or (own_id and not is_index(own_id))):
        del roles["id"]
    columns = [column for column in frame.table.columns if column not in spent]
    return replace(frame.table, columns=columns, roles=roles)
