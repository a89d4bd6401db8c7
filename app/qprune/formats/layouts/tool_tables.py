"""A tool's table rewritten, by its description in `tools.py`, as a plain table for each model."""

import re
from dataclasses import replace

from qprune.errors import InputError, listing
from qprune.formats.assembly.classes import Classes
from qprune.formats.layouts.class_columns import sums_to_one
from qprune.formats.layouts.long_tables import average_repeats, combinations, split_rows
from qprune.formats.layouts.roles import find_column, find_id, is_label_header, named_columns
from qprune.formats.layouts.tools import TOOLS, Tool
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.names import fold
from qprune.formats.tables.table import Column, Role, Table


def has_headers(table: Table, patterns: tuple[str, ...]) -> bool:
    """Whether each pattern matches some column."""
    return all(_matching(table.columns, pattern) for pattern in patterns)


def find_tool(table: Table) -> Tool | None:
    """The tool that wrote a table, if it has conventions of its own."""
    return next((tool for tool in TOOLS if has_headers(table, tool.signature)), None)


def rewrite(table: Table, tool: Tool, options: Options, report: Report, caps: Caps) -> list[Table]:
    """A table for each model, with its roles stated and one line for each row."""
    report.layout = tool.name
    report.note(f"By its headers, the upload was read as an export of {tool.name}.")
    if tool.decode:
        table = tool.decode(table, options, report)
    roles = dict(table.roles)
    for role, name in named_columns(options).items():
        if (column := find_column(table.columns, name)) is not None:
            roles[role] = column
    stated: dict[Role, str] = {"id": tool.id, "label": tool.label}
    for role, pattern in stated.items():
        if found := _matching(table.columns, pattern):
            roles.setdefault(role, found[0])
    rest = [c for c in table.columns if c not in roles.values()]
    used, values = _values(rest, roles.get("label"), tool, options)
    if not values:
        raise InputError(f"{table.source} has {tool.name}'s headers but no predictions. Add them.")
    chosen = find_column(rest, options.model_column) if options.model_column else None
    by = [chosen] if chosen else []
    by += [c for pattern in tool.model for c in _matching(rest, pattern) if c is not chosen]
    repeats = _matching(rest, tool.repeat) if "id" in roles else []
    idle = _matching(rest, "|".join((tool.unused, *tool.values)))
    rest = [c for c in rest if c not in {*used, *by, *repeats, *idle}]

    if "id" not in roles and (ids := find_id(rest)) is not None:
        lines = combinations([*by, ids]).max(initial=0) + 1
        if ids.is_unique or lines == len(ids) or not _matching([ids], tool.repeat):
            roles["id"] = ids
            rest.remove(ids)
    if "label" not in roles and (label := _outcome(rest, roles, values, tool)) is not None:
        roles["label"] = label
        rest.remove(label)
    for role in stated.keys() & roles.keys():
        what = "row id" if role == "id" else "labels"
        report.note(f"Column {roles[role].name!r} was read as the {what}.")
    if rest and not tool.tunes:
        report.note(f"These columns are no predictions: {listing(c.name for c in rest)}.")
    plain = replace(table, columns=values, roles=roles)
    headed = bool(by) and (by[0] is chosen or bool(_matching(by[:1], tool.model[0])))
    tuning = rest if tool.tunes else []
    return [
        average_repeats(own, own_repeats, report)
        for own, own_repeats in split_rows(plain, by, tuning, repeats, report, caps, headed=headed)
    ]


def _matching(columns: list[Column], pattern: str) -> list[Column]:
    compiled = re.compile(pattern, re.IGNORECASE)
    return [column for column in columns if compiled.fullmatch(column.name)]


def _values(
    columns: list[Column], label: Column | None, tool: Tool, options: Options
) -> tuple[list[Column], list[Column]]:
    """The columns with the predictions, and the same under the headers of a plain table."""
    if tool.class_headers and (found := _class_columns(columns, label, tool, options)):
        return found, [replace(c, name=f"prediction_{c.name}") for c in found]
    for pattern in tool.values:
        if found := _matching(columns, pattern):
            return found, [
                replace(c, name="_".join(["prediction", *match.groups()]))
                for c in found
                if (match := re.fullmatch(pattern, c.name, re.IGNORECASE))
            ]
    return [], []


def _class_columns(
    columns: list[Column], label: Column | None, tool: Tool, options: Options
) -> list[Column]:
    spelled = [*([label] if label else []), *_matching(columns, tool.values[-1])]
    names = [name for c in spelled if c.numbers is None for name in c.distinct[0]]
    names += [name for c in spelled[:1] if c.is_text and not names for name in c.distinct[0]]
    classes = Classes([*names, *(options.classes or ())])
    at = [i for i, column in enumerate(columns) if classes.find(column.name) is not None]
    if not at:
        return []
    # A class that no row has lies next to the others.
    for before, after in ((0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0)):
        if sums_to_one(run := columns[max(0, at[0] - before) : at[-1] + 1 + after]):
            return run
    return [columns[i] for i in at]


def _outcome(
    columns: list[Column], roles: dict[Role, Column], values: list[Column], tool: Tool
) -> Column | None:
    """The labels, if just one column can be them."""
    usual = [column for column in columns if is_label_header(column.name)]
    if usual or not tool.finds_outcome:
        return usual[0] if len(usual) == 1 else None
    found = [c for c in columns if c.width == 1 and combinations([c]).any()]
    if (ids := roles.get("id")) is not None:
        rows = combinations([ids]).max(initial=0)
        found = [c for c in found if combinations([ids, c]).max(initial=0) == rows]
    if len(found) > 1 and len(values) > 1:
        names = {fold(c.name.removeprefix("prediction_")) for c in values}
        found = [c for c in found if c.is_text and set(map(fold, c.cells.to_pylist())) <= names]
    return found[0] if len(found) == 1 else None
