"""Each tool's conventions, by which its tables become plain ones. Patterns match whole headers."""

import re
from dataclasses import dataclass, replace

from qprune.engine.recipe.inputs import Classes, normalise_name
from qprune.errors import InputError, listing
from qprune.formats.layouts import long_tables
from qprune.formats.layouts.cells import count_distinct
from qprune.formats.layouts.class_columns import are_probabilities
from qprune.formats.layouts.columns import matching, named, without
from qprune.formats.layouts.roles import find_id, stated_roles
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, Role, Table
from qprune.formats.tables.vocabulary import is_label_header

NOTHING = "(?!)"


@dataclass(frozen=True)
class Tool:
    """How to recognise a tool's table, and what its columns are."""

    name: str
    signature: tuple[str, ...]
    """Headers that must all be there."""
    values: tuple[str, ...]
    """The predictions, best first. A pattern's group is the column's class."""
    class_headers: bool = False
    """Whether probabilities stand under the bare names of classes. They come before `values`."""
    id: str = NOTHING
    label: str = NOTHING
    finds_outcome: bool = False
    """Whether the labels may have any header, as the one column that is fixed for each row."""
    model: tuple[str, ...] = ("model|model_name",)
    """Columns that name the model. A name from the first is used even if it is the only one."""
    tunes: bool = False
    """Whether all other columns are tuning values, and each combination is a model."""
    repeat: str = NOTHING
    """Columns that tell a row's repeats apart."""
    unused: str = NOTHING
    """Columns that would pass for an id or a tuning value."""


TOOLS = (
    Tool(
        "caret",
        signature=("pred|obs", "rowIndex|Resample", "pred|rowIndex", "obs|rowIndex"),
        values=("pred",),
        class_headers=True,
        id="rowIndex",
        label="obs",
        model=("model|model_name|method",),
        tunes=True,
        repeat="Resample",
        unused=r"|X|\.\.\.1|Unnamed: 0|weights",
    ),
    Tool(
        "tidymodels",
        signature=(r"\.pred(_.+)?",),
        values=(r"\.pred", r"\.pred_(?!class$)(.+)", r"\.pred_class"),
        id=r"\.row",
        finds_outcome=True,
        model=("wflow_id", "model|model_name", r"\.config"),
        repeat=r"id\d?",
        unused=r"|\.iter|preproc|\.case_weights",
    ),
    Tool("Weka", ("inst#", "predicted"), values=("distribution", "predicted"), label="actual"),
    Tool(
        "mlr3",
        signature=("row_ids?", "response"),
        values=(r"prob\.(.+)", "response"),
        id="row_ids?",
        label="truth",
        model=("learner_id|learner|model",),
        repeat="iteration",
    ),
    Tool(
        "PyCaret",
        signature=("prediction_label",),
        values=(r"prediction_score_(.+)", r"prediction_(label|confidence)"),
        finds_outcome=True,
    ),
    Tool(
        "LENS or datasink",
        signature=("prediction", "bag", "classifier"),
        values=("prediction",),
        label="label",
        model=("classifier", "bag"),
    ),
    Tool(
        "Spark",
        signature=("prediction|probability", "features|rawPrediction"),
        values=("probability", "prediction"),
        label="label",
    ),
    Tool("H2O", ("predict", r"p-?\d+"), values=(r"p(-?\d+)",), model=("model(_name|_id)?",)),
)
"""Tables that match none are read by the general rules, as AutoGluon's and eipy's are."""

SIDE_TABLES = (
    ("name", "model_type", "metric_value"),  # mljar's leaderboard
    ("model", "score_val"),  # AutoGluon's
    ("model_id", "rmse", "mse"),  # H2O's
    ("feature", ".*importance"),
    (r"\.metric", r"\.estimator"),  # tidymodels' metrics
)
"""Signatures of tables that are saved beside predictions and hold none."""


def is_side_table(table: Table) -> bool:
    """Whether a table describes models, and holds no predictions."""
    return any(all(matching(table.columns, header) for header in own) for own in SIDE_TABLES)


def find_tool(table: Table) -> Tool | None:
    """The tool that wrote a table, if it has conventions of its own."""
    return next((t for t in TOOLS if all(matching(table.columns, h) for h in t.signature)), None)


def to_plain_tables(
    table: Table, tool: Tool, options: Options, report: Report, caps: Caps
) -> list[Table]:
    """A table for each model, with its roles stated and one line for each row."""
    report.layout = tool.name
    report.note(f"By its headers, the upload was read as an export of {tool.name}.")
    usual: dict[Role, str] = {"id": tool.id, "label": tool.label}
    roles = {role: c for role, own in usual.items() for c in matching(table.columns, own)[:1]}
    roles |= stated_roles(table, options)
    rest = without(table.columns, roles.values())
    if not (values := _values(rest, roles.get("label"), tool, options)):
        raise InputError(f"{table.source} has {tool.name}'s headers but no predictions. Add them.")
    heads = named(rest, filter(None, [options.model_column])) + matching(rest, tool.model[0])
    by = list(dict.fromkeys(heads + [c for own in tool.model for c in matching(rest, own)]))
    repeats = matching(rest, tool.repeat) if "id" in roles else []
    idle = matching(rest, "|".join((tool.unused, *tool.values)))
    rest = without(rest, [*values, *by, *repeats, *idle])

    if "id" not in roles and (ids := find_id(rest)) is not None:
        names_folds = matching([ids], tool.repeat) and count_distinct(*by, ids) < len(ids)
        if not names_folds:
            roles["id"] = rest.pop(rest.index(ids))
    if "label" not in roles and len(found := _outcomes(rest, roles.get("id"), values, tool)) == 1:
        roles["label"] = rest.pop(rest.index(found[0]))
    for role in sorted(usual.keys() & roles.keys()):
        what = "row id" if role == "id" else "labels"
        report.note(f"Column {roles[role].name!r} was read as the {what}.")
    if rest and not tool.tunes:
        names = listing(column.name for column in rest)
        report.note(f"These columns were left out, because they are not predictions: {names}.")
    plain = replace(table, columns=[*values.values(), *repeats], roles=roles, headed=bool(heads))
    tables = []
    for own in long_tables.split(plain, by, rest if tool.tunes else [], report, caps):
        columns, repeats = own.columns[: len(values)], own.columns[len(values) :]
        tables.append(long_tables.average_repeats(replace(own, columns=columns), repeats, report))
    return tables


def _values(
    columns: list[Column], label: Column | None, tool: Tool, options: Options
) -> dict[Column, Column]:
    """The columns with the predictions, and the same under the headers of a plain table."""
    if tool.class_headers and (found := _class_columns(columns, label, tool, options)):
        return {c: replace(c, name=f"prediction_{c.name}") for c in found}
    for pattern in tool.values:
        if not (found := matching(columns, pattern)):
            continue
        match = re.compile(pattern, re.IGNORECASE).fullmatch
        group = {column: own.groups() for column in found if (own := match(column.name))}
        if len(found) == 1 and group[found[0]] and found[0].has_fractions:
            return {found[0]: replace(found[0], name="prediction", classes=group[found[0]])}
        return {c: replace(c, name="_".join(["prediction", *group[c]])) for c in found}
    return {}


def _class_columns(
    columns: list[Column], label: Column | None, tool: Tool, options: Options
) -> list[Column]:
    spelled = [*([label] if label else []), *matching(columns, tool.values[-1])]
    names = [name for c in spelled if c.numbers is None for name in c.distinct[0]]
    names += [name for c in spelled[:1] if c.is_text and not names for name in c.distinct[0]]
    classes = Classes([*names, *(options.classes or ())])
    at = [i for i, column in enumerate(columns) if classes.find(column.name) is not None]
    if not at:
        return []
    # A class that no row has lies next to the others.
    for before, after in ((0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0)):
        if are_probabilities(run := columns[max(0, at[0] - before) : at[-1] + 1 + after]):
            return run
    return [columns[i] for i in at]


def _outcomes(
    columns: list[Column], ids: Column | None, values: dict[Column, Column], tool: Tool
) -> list[Column]:
    """The columns that could be the labels."""
    if (usual := [c for c in columns if is_label_header(c.name)]) or not tool.finds_outcome:
        return usual
    found = [c for c in columns if c.width == 1 and count_distinct(c) > 1]
    found = [c for c in found if ids is None or count_distinct(ids, c) == count_distinct(ids)]
    if len(found) > 1 and len(values) > 1:
        names = {normalise_name(c.name.removeprefix("prediction_")) for c in values.values()}
        return [c for c in found if c.is_text and set(map(normalise_name, c.spellings[0])) <= names]
    return found
