"""Forecasting tools' frames become plain tables, with a row for each series, date and cutoff."""

import re
from collections.abc import Sequence
from dataclasses import replace

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError, listing
from qprune.formats.layouts.columns import named, not_named, without
from qprune.formats.layouts.forecasts import hubs, pivot
from qprune.formats.layouts.forecasts.frames import Frame, with_keys_spelled_alike
from qprune.formats.layouts.forecasts.observed import look_up
from qprune.formats.layouts.model_names import file_names, find_owners
from qprune.formats.layouts.roles import find_id, is_index
from qprune.formats.layouts.tools import is_side_table
from qprune.formats.options import MISSING_ADVICE, Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.forecasters import POINT, Forecaster, find_forecaster, read_header
from qprune.formats.tables.table import Table

_ROLE_WORDS = {"group": "group", "time": "time", "target_time": "time that each forecast is for"}


def read_forecasts(
    tables: list[Table],
    label_tables: list[Table],
    options: Options,
    known_series: Sequence[str],
    report: Report,
    caps: Caps,
) -> tuple[list[Table], list[Table], Options]:
    """An upload's tables, its tables of labels and its options, as the general rules take them."""
    found = {table: frame for table in tables if (frame := _as_forecasts(table, options))}
    if not (frames := list(found.values())):
        return tables, label_tables, options
    tools = {frame.tool for frame in frames}
    if any(tool.long for tool in tools) and "missing" not in options.model_fields_set:
        options = options.changed(missing="keep")  # A hub's teams come and go.
        frames = [replace(frame, options=options) for frame in frames]
    sides = [table for table in (*label_tables, *tables) if table not in found]
    unsure = [_as_frame(table, frames[0].tool, options, has_forecasts=False) for table in sides]
    frames = hubs.with_task_ids(hubs.without_horizons(frames), unsure, known_series)
    observed = {t: own for t in sides if (own := _as_truth(t, frames, is_labels=t in label_tables))}
    tables = [table for table in tables if table not in found and table not in observed]
    label_tables = [table for table in label_tables if table not in observed]
    frames, truths, target = _prepared(frames, list(observed.values()), known_series, report)
    options = options.changed(hub_target=target) if target else options
    _note_roles(frames[0], report)
    others = [t for t in (*tables, *label_tables) if len(t.columns) > 1 and not is_side_table(t)]

    are_wide = all(tool.others_are_models for tool in tools)
    if not are_wide or options.task == "quantile" or any(map(_has_levels, frames)):
        names = file_names([frame.table for frame in frames])
        models = pivot.find_models(dict(zip(frames, names, strict=True)), report)
        models = {name: own for name, own in models.items() if name not in options.retire_models}
        options = options.changed(task=options.task or _task(models, report))
    if are_wide and options.task != "quantile":
        plain = [_of_points(f, truths, report, is_alone=not others) for f in frames]
        return [*plain, *tables], label_tables, options
    if others:
        raise InputError(
            f"{others[0].source} holds neither forecasts nor observed values by series and date. "
            f"Leave it out, or give it the same headers as {frames[0].source}."
        )
    rows = pivot.Rows(models := pivot.usable_models(models, options, report))
    if options.task == "quantile" and not options.quantiles:
        options = options.changed(quantiles=pivot.common_levels(models, options, report))
    roles = rows.roles(truths, report)
    choose = ", choose levels in the option `quantiles`" if options.quantiles else ""
    table = rows.table(models, options, caps, f"{choose}, {MISSING_ADVICE}")
    return [replace(table, roles=table.roles | roles), *tables], label_tables, options


def read_new_forecasts(
    tables: list[Table], members: list[str], options: Options, report: Report, caps: Caps
) -> list[Table]:
    """Tables of new rows, as the general rules take them. `options` have the recipe's task."""
    frames = [frame for table in tables if (frame := _as_forecasts(table, options))]
    # Members that are columns were named by the general rules at upload, so those read them now.
    # A Nixtla row then keeps `unique_id` alone as its id.
    are_columns = all(f.tool.others_are_models or f.column(*members) for f in frames)
    if not frames or (options.task != "quantile" and are_columns):
        return tables
    frames = _prepared(hubs.with_task_ids(hubs.without_horizons(frames), [], ()), [], (), report)[0]
    tables = [frame.table for frame in frames]
    names = dict(zip(tables, file_names(tables), strict=True))
    for member, own in find_owners(tables, members).items():
        names |= dict.fromkeys(own, member)
    models = pivot.find_models({frame: names[frame.table] for frame in frames}, report)
    wanted = set(map(normalise_name, members))
    if not (used := {name: own for name, own in models.items() if normalise_name(name) in wanted}):
        return []
    used = pivot.usable_models(used, options, report)
    # Where gaps are kept, a row that no member forecast is answered too, with null.
    rows = pivot.Rows(models if options.missing == "keep" else used)
    return [rows.table(used, options, caps, advice="")]


def _as_frame(table: Table, tool: Forecaster, options: Options, *, has_forecasts: bool) -> Frame:
    unused = [column for column in table.columns if re.fullmatch(tool.parameters, column.name)]
    unused = not_named(unused + named(table.columns, options.ignore_columns), options.keep_columns)
    table = replace(table, columns=without(table.columns, unused), keyed=False)
    if options.group_column is not None and not named(table.columns, tool.series):
        tool = replace(tool, series=(options.group_column,))  # Each hub chooses its own headers.
    return Frame(table, tool, options, has_forecasts)


def _as_forecasts(table: Table, options: Options) -> Frame | None:
    headers = (column.name for column in not_named(table.columns, options.ignore_columns))
    if (tool := find_forecaster(headers)) is None:
        return None
    frame = _as_frame(table, tool, options, has_forecasts=True)
    # With no quantiles, `mean` may be one model among others, as in a table of item ratings.
    unknown = [c for c in frame.others if not read_header(c.name, tool.values)]
    is_clear = tool.long or tool.others_are_models or _has_levels(frame)
    is_frame = is_clear or not any(column.has_fractions for column in unknown)
    return frame if is_frame and frame.others and len(frame) and frame.keys else None


def _as_truth(table: Table, frames: list[Frame], *, is_labels: bool) -> Frame | None:
    for tool in dict.fromkeys(frame.tool for frame in frames):
        truth = _as_frame(table, tool, frames[0].options, has_forecasts=False)
        if not is_labels and truth.labels is None:
            continue
        if tool.long:
            truth = hubs.headed_like(truth, [frame for frame in frames if frame.tool == tool])
        is_placed = "date" in truth.keys or {"horizon", "cutoff"} <= truth.keys.keys()
        # A hub may have one series, and no column for it.
        if is_placed and (truth.series or tool.long):
            return truth
    return None


def _prepared(
    frames: list[Frame], truths: list[Frame], known_series: Sequence[str], report: Report
) -> tuple[list[Frame], list[Frame], str | None]:
    """The frames and the tables of observed values on the lines that count, and their target."""
    for frame in frames:
        report.layout = frame.tool.name.removeprefix("a ")
        report.note(f"By its headers, the upload was read as an export of {frame.tool.name}.")
    frames = [hubs.of_usable_kinds(frame, report) for frame in frames]
    truths = [hubs.of_usable_kinds(truth, Report()) for truth in truths]
    if target := hubs.find_target(frames, frames[0].options.hub_target, report):
        frames = [frame.where(frame.target, target.lower()) for frame in frames]
        truths = [truth.where(truth.target, target.lower()) for truth in truths]
    if not (filled := list(filter(len, frames))):
        raise InputError(f"{frames[0].source} has no quantiles, means or medians. Add some.")
    if empty := [truth.source for truth in truths if not len(truth)]:
        raise InputError(f"{listing(empty)} has no observed values of {target!r}. Add them.")
    alike = with_keys_spelled_alike([*filled, *truths], known_series)
    return alike[: len(filled)], alike[len(filled) :], target


def _note_roles(frame: Frame, report: Report) -> None:
    for role, column in frame.roles.items():
        if role in _ROLE_WORDS and role not in frame.stated:
            name = column.name or " / ".join(own.name for own in frame.series)
            read = f"Column {name!r} was read as the {_ROLE_WORDS[role]}"
            report.note(f"{read}. Set `{role}_column` to change that.")
    if "cutoff" not in frame.keys:
        report.note(
            f"There is no column {frame.tool.cutoff[0]!r}, so every forecast was taken to look one "
            "step ahead. If some look further, add that column with the time each was made."
        )


def _has_levels(frame: Frame) -> bool:
    found = (read_header(column.name, frame.tool.values) for column in frame.columns)
    return any(level > 0 for _, level in filter(None, found))


def _task(models: dict[str, pivot.Levels], report: Report) -> str:
    with_intervals = [own for own in models.values() if own.keys() - pivot.AS_POINT]
    if any(min(levels) > 0 for levels in with_intervals):
        report.note("Some models have only quantiles, so the task was read as quantile.")
        return "quantile"
    if with_intervals:
        report.note(
            "There are both point forecasts and intervals, so the task was read as regression and "
            "the intervals were left out. Set `task` to 'quantile' to combine the intervals."
        )
    return "regression"


def _of_points(frame: Frame, truths: list[Frame], report: Report, *, is_alone: bool) -> Table:
    """A frame with a column for each model, among which the general rules may find others.

    If it is not alone, they also have to find what it shares with the other tables.
    """
    read = {c: read_header(c.name, frame.tool.values) or (c.name, POINT) for c in frame.columns}
    held = set(read.values())
    best = {model: next((q for q in pivot.AS_POINT if (model, q) in held), 0) for model, _ in held}
    spent = [column for column, (model, level) in read.items() if level != best[model]]
    if spent := not_named(spent, frame.options.keep_columns):
        report.note(
            "These columns were left out, because they are the bounds of prediction intervals or "
            f"a model's second point forecast: {listing(c.name for c in spent)}."
        )
    roles = frame.roles | (look_up(frame, truths, report) if truths else {})
    own_id = find_id(without(frame.columns, frame.keys.values()))
    if is_alone and (own_id is None or is_index(own_id)):
        roles.setdefault("id", frame.ids)
    spent += frame.keys.values() if is_alone else []
    columns = without(frame.columns, [*spent, frame.labels if truths else None])
    return replace(frame.table, columns=columns, roles=roles)
